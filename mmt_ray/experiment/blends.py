"""An experiment whose `blend` lists several models, and the plain experiments of those."""

from collections.abc import Iterator, Mapping
from typing import Any

from mmt_ray.errors import InputError
from mmt_ray.experiment.loading import with_settings
from mmt_ray.experiment.schema import Experiment, Scalar


def members_of(experiment: Experiment) -> list[Experiment]:
    if not experiment.blend:
        raise InputError("With `method: auto` there is nothing to train yet. Run mmt-ray auto, and then mmt-ray best.")
    steps, weights = len(experiment.data.steps), [member.weights for member in experiment.blend]
    if any(len(own) != steps for own in weights) or not all(map(any, zip(*weights, strict=True))):
        raise InputError(f"blend: give each member {steps} weights, one for each step, and each step one above 0.")
    plain = with_settings(experiment, {"blend": [], "method": "baseline", "search.trainable": None})
    return [with_settings(plain, member.settings) for member in experiment.blend]


def differences(base: Experiment, member: Experiment) -> dict[str, Scalar]:
    """The settings that make `member` of `base`. A model of another kind is given whole."""
    sections: Any = {"method": True, "model": True, "train": True, "mwo": True, "mmcl": True, "search": {"trainable"}}
    before, after = (dict(_flat(e.model_dump(include=sections, exclude_none=True))) for e in (base, member))
    always = ("model.name" if type(member.model) is type(base.model) else "model.", "search.")
    return {key: value for key, value in after.items() if key.startswith(always) or before.get(key) != value}


def _flat(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
