"""Learners and predictors, the one neural loop, its objectives, the metrics and the reward."""
