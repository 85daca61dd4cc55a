"""The training methods. Their code is only named here, so that reading a file needs no torch or Ray."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Training:
    objective: str
    """A subclass of `training.objectives.Baseline`."""
    trainable: str = "mmt_ray.trainables:StagedTrainable"
    restarts: bool = False
    """Whether each rung is a complete, shorter run, and not the beginning of the full one."""


METHODS = {
    "baseline": Training("mmt_ray.training.objectives:Baseline", "mmt_ray.trainables:BaselineTrainable"),
    "mwo": Training("mmt_ray.training.objectives:Mwo", "mmt_ray.trainables:MwoTrainable"),
    # α and β need anchors and γ a second pass, so a run's first third cannot rank trials.
    "mmcl": Training("mmt_ray.training.ewc:Mmcl", "mmt_ray.trainables:MmclTrainable", restarts=True),
}
