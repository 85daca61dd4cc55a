import numpy as np
import pytest
import torch
from torch import nn

from examples import own_loop
from mmt_ray import downstream
from mmt_ray.errors import InputError
from mmt_ray.experiment import load_experiment, validate, with_settings
from mmt_ray.training.ewc import FISHER_TOTAL
from mmt_ray.training.reward import Reward
from mmt_ray.training.sharing import WeightSharing
from tests.builders import EXPERIMENT
from tests.services import ROOT
from tests.training.support import data_of, one_thread, split_of  # noqa: F401

X = torch.tensor([[1.0, 2], [3, 0]])


def experiment_for(method, **settings):
    return with_settings(validate(EXPERIMENT), {"method": method, method: settings})


def test_weights_by_step_have_a_mean_of_one():
    experiment = experiment_for("mwo", groups={"late": ["labs", "2"]}, weights={"late": 0.25})
    assert downstream.mwo_weights(experiment, torch.ones(2, 3)).tolist() == [[2, 0.5, 0.5]] * 2


def test_weights_by_type_are_those_that_the_study_trained_with():
    split = split_of(["111"] * 3 + ["101"] * 3 + ["011", "000"])
    weights = {"1": 0.9, "pairs": 0.2, "111": 0.5, "other": 0.1}
    experiment = experiment_for("mwo", share="type", groups={"pairs": ["110", "101"]}, weights=weights)
    reward = Reward(experiment.reward.model_copy(update={"min_samples": 3}), data_of(split))
    trained = WeightSharing(experiment.mwo, reward, data_of(split)).sample_weights(weights, split)
    np.testing.assert_allclose(downstream.mwo_weights(experiment, split.present), trained / trained.mean(), rtol=1e-6)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="a column for each of: intake, labs, scan"):
        downstream.mwo_weights(experiment_for("mwo"), np.ones((5, 2)))
    with pytest.raises(InputError, match="method is mwo"):
        downstream.MmclSchedule(experiment_for("mwo"), nn.Linear(1, 1))
    with pytest.raises(InputError, match="Call anchor"):
        list(downstream.MmclSchedule(experiment_for("mmcl"), nn.Linear(1, 1)))


@pytest.mark.parametrize("window", [0, 1, 2])
def test_the_penalty_is_the_papers_sum(window):
    """The loss is linear, so its Fisher is the mean of x²: 5 and 2. Each phase moves the first weight on by 1."""
    model = nn.Linear(2, 1)
    model.bias.requires_grad_(False)
    settings = {"passes": 2, "alpha": 0.6, "beta": 0.8, "gamma": 0.5, "lambda0": 10, "window": window}
    mmcl, steps = downstream.MmclSchedule(experiment_for("mmcl", **settings), model), []
    for phase, step in enumerate(mmcl):
        model.weight.data[0, 0] = phase
        lambdas = {old: 10 * 0.6 ** (old % 3) / 0.8**step / 0.5 ** (phase // 3) for old in range(phase)}
        held = sum(weight * (phase - old) ** 2 for old, weight in lambdas.items() if phase - old <= window)
        assert mmcl.penalty().item() == pytest.approx(FISHER_TOTAL * 5 / 7 * held, rel=1e-5)
        mmcl.anchor(lambda rows: model(X[rows]), len(X))
        steps.append(step)
    assert steps == [0, 1, 2, 0, 1, 2]
    assert (model.training, model.weight.grad) == (True, None)


@pytest.mark.parametrize("method", ["mwo", "mmcl"])
def test_the_example_learns(method):
    settings = {"method": method, "mwo.weights": {"departure": 0.5}, "mmcl.fisher_samples": 16, "mmcl.lambda0": 0.01}
    *early, last = own_loop.main(load_experiment(ROOT / "mmt_ray/data/demo/flights.yaml", settings)).values()
    assert last < 0.4 < min(early) <= max(early) < 0.65
