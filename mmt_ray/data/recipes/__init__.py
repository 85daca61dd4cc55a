"""Recipes: each turns a public data set into a table and an experiment file."""
