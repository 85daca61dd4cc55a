"""Thin Ray Tune Trainables, one for each method."""

from .trainable import BaselineTrainable, MmclTrainable, MwoTrainable, StagedTrainable

__all__ = ["BaselineTrainable", "MmclTrainable", "MwoTrainable", "StagedTrainable"]
