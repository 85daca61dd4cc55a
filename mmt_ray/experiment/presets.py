"""Named sets of settings. Loading writes one out, so a stored experiment never depends on what a name means."""

from typing import Any

from mmt_ray.errors import InputError, suggest
from mmt_ray.experiment.models import OmniNetSettings, RecurrentSettings
from mmt_ray.experiment.schema import Experiment

_PRESETS: dict[str, dict[type, dict[str, Any]]] = {
    "paper": {
        OmniNetSettings: {
            **{"model.summed_query": False, "model.bins": 0, "model.dropout": 0.1, "model.members": 1},
            **{"train.averaging": 0, "train.batch_size": 128, "train.learning_rate": 0.002, "train.precision": "fp32"},
        },
        RecurrentSettings: {
            **{"model.reconstruction": 0, "model.skip": False, "model.members": 1},
            **{"train.averaging": 0, "train.batch_size": 32},
        },
    }
}


def preset_settings(name: object, experiment: Experiment) -> dict[str, Any]:
    if (preset := _PRESETS.get(str(name))) is None:
        raise InputError(f"preset: there is none called {name!r}. {suggest(str(name), _PRESETS)}")
    if type(experiment.model) not in preset:
        raise InputError(f"preset: {name} has no settings for the model {experiment.model.name}. Remove it.")
    return preset[type(experiment.model)]
