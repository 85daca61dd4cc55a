"""The experiment file: typed, validated, with defaults."""

from mmt_ray.experiment.loading import load_experiment, parse_settings, to_yaml, validate, value_at, with_settings
from mmt_ray.experiment.schema import Experiment

__all__ = ["Experiment", "load_experiment", "parse_settings", "to_yaml", "validate", "value_at", "with_settings"]
