"""Which runs can train as one batch, and how many gain from it. This module does not import torch."""

from collections.abc import Mapping

from mmt_ray.data.dataset import TrainingData
from mmt_ray.experiment import Experiment
from mmt_ray.experiment.models import OmniNetSettings
from mmt_ray.experiment.schema import Scalar
from mmt_ray.training.sampler import choose_batch_size

PER_RUN_KEYS = frozenset({
    "train.seed", "train.learning_rate", "train.warmup", "train.averaging", "model.dropout",
    "mmcl.lambda0", "mmcl.alpha", "mmcl.beta", "mmcl.gamma", "mmcl.max_lambda", "mmcl.schedule",
})  # fmt: skip
"""With the MWO weights, the keys in which the runs of a group may differ. All other keys are static."""
MAX_GROUP_SIZE = 128
CPU_ACTIVATION_SIZE, GPU_ACTIVATION_SIZE = 2**17, 2**23
"""The values in one layer's output, over all runs, at which arithmetic outweighs the dispatch of operators."""
MAX_SAMPLE_VALUES = 2**26
"""Bounds the sample weights and the validation predictions of all runs, which grow with the table."""


def is_per_run_key(key: str) -> bool:
    return key in PER_RUN_KEYS or key.startswith("mwo.weights.")


def get_static_config(config: Mapping[str, Scalar]) -> frozenset[tuple[str, Scalar]]:
    """Return the part of a config that all runs of a group must share."""
    return frozenset((key, value) for key, value in config.items() if not is_per_run_key(key))


def is_batchable(experiment: Experiment) -> bool:
    return isinstance(experiment.model, OmniNetSettings)


def estimate_group_size(experiment: Experiment, data: TrainingData, on_gpu: bool) -> int:
    """Return the number of runs that saturates the device. It depends on the config and the data, never on a timing."""
    model, schema = experiment.model, data.schema
    if not isinstance(model, OmniNetSettings):
        return 1
    locations = [getattr(encoder, "locations", 1) for encoder in schema.arrivals] or [1] * len(schema.steps)
    frames = [int(arrival.frames.max(initial=1)) for arrival in data.train.arrivals]
    token_count = sum(count * max(1, location_count) for count, location_count in zip(frames, locations, strict=True))
    batch_size = min(choose_batch_size(experiment, data), len(data.train))
    mean_width = (2 * model.width + model.feed_forward) / 4
    # The optimizer's passes over the parameters cost about as much as `width` more tokens.
    activation_size = model.members * mean_width * (batch_size * token_count + model.width)
    sample_values = len(schema.steps) * (len(data.train) + len(data.val) * schema.target.outputs)
    saturating_size = (GPU_ACTIVATION_SIZE if on_gpu else CPU_ACTIVATION_SIZE) / activation_size
    return max(1, int(min(saturating_size, MAX_SAMPLE_VALUES / sample_values, MAX_GROUP_SIZE)))
