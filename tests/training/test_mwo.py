import numpy as np
import pytest
import torch

from mmt_ray.errors import InputError
from mmt_ray.experiment.reward import RewardSettings
from mmt_ray.experiment.training import MwoSettings
from mmt_ray.training.reward import Reward
from mmt_ray.training.sharing import WeightSharing
from tests.builders import staged_table
from tests.training.support import (
    build_test_trainer,
    copy_current_network,
    data_of,
    predict_validation,
    split_of,
    train_to_end,
)

SPLIT = split_of(["111", "101", "100"])


def sharing_for(reward=None, split=SPLIT, **settings):
    data = data_of(split)
    return WeightSharing(
        MwoSettings(**settings), Reward(RewardSettings(**{"min_samples": 1} | (reward or {})), data), data
    )


def test_weights_are_shared_by_step_and_one_that_is_not_given_is_one():
    sharing = sharing_for()
    assert sharing.names == ["a", "b", "c"]
    assert sharing.sample_weights({"a": 0.2, "c": 0.5}, SPLIT).tolist() == [[0.2, 1, 0.5]] * 3


@pytest.mark.parametrize("settings", [{"share": "type"}, {"reward": {"by": "type"}}])
def test_weights_are_shared_by_type_and_a_missing_arrival_keeps_the_type_before_it(settings):
    sharing = sharing_for(**settings)
    weights = {"1": 0.1, "11": 0.2, "101": 0.3, "111": 0.4}
    assert sharing.names == list(weights)
    assert sharing.sample_weights(weights, SPLIT).tolist() == [[0.1, 0.2, 0.4], [0.1, 0.1, 0.3], [0.1, 0.1, 0.1]]


def test_rare_types_share_one_weight():
    sharing = sharing_for({"min_samples": 2}, share="type")
    assert sharing.sample_weights({"1": 2, "other": 3}, SPLIT).tolist() == [[2, 3, 3], [2, 2, 3], [2, 2, 2]]


def test_a_group_of_steps_shares_one_weight():
    sharing = sharing_for(groups={"late": ["b", "2"]})
    assert sharing.names == ["a", "late"]
    assert sharing.sample_weights({"late": 0.5}, SPLIT).tolist() == [[1, 0.5, 0.5]] * 3


def test_a_group_of_types_shares_one_weight():
    sharing = sharing_for(share="type", groups={"pairs": ["110", "101"]})
    assert sharing.names == ["1", "pairs", "111"]
    assert sharing.sample_weights({"pairs": 2, "111": 3}, SPLIT).tolist() == [[1, 2, 3], [1, 1, 2], [1, 1, 1]]


def test_a_step_that_no_case_reaches_has_no_weight_to_search():
    assert sharing_for(split=split_of(["111", "111"], last_step=[0, 1])).names == ["a", "b"]


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, {"a": 1, "b": 0.7, "c": 0.49}),
        ({"groups": {"late": ["b", "c"]}}, {"a": 1, "late": 0.595}),
        ({"reward": {"coefficients": {"c": 2}}}, {"a": 0.5, "b": 0.35, "c": 1}),
        ({"reward": {"by": "type"}}, {"1": 1, "11": 2 / 3, "101": 2 / 3, "111": 1 / 3}),
        ({"reward": {"by": "type", "min_samples": 2, "coefficients": {"other": 0.1}}}, {"1": 1, "other": 0.1}),
    ],
)
def test_proportional_weights_follow_the_coefficients_of_the_reward(settings, weights):
    assert sharing_for(**settings).proportional() == pytest.approx(weights)


@pytest.mark.parametrize(
    ("groups", "weights", "message"),
    [
        ({"x": ["a"], "y": ["0"]}, {}, "is in both 'x' and 'y'"),
        ({"x": ["z"]}, {}, "mwo.groups.x: there is no step 'z'"),
        ({"a": ["b", "c"]}, {}, "'a' is the name of a step or type that is not in it"),
        ({"late": ["b", "c"]}, {"lat": 1}, "Did you mean 'late'"),
        ({}, {"a": 0, "b": 0, "c": 0}, "are all 0"),
    ],
)
def test_groups_and_weights_that_make_no_sense_are_refused(groups, weights, message):
    with pytest.raises(InputError, match=message):
        sharing_for(groups=groups).sample_weights(weights, SPLIT)


def test_the_loss_weights_are_scaled_to_a_mean_of_one():
    trainer = build_test_trainer({"mwo.weights": {"intake": 0.3, "labs": 0.2, "scan": 0.1}})
    np.testing.assert_allclose(trainer.sample_weights_KNT[0], [[1.5, 1, 0.5]] * 240, rtol=1e-6)


def test_the_loss_weights_take_in_instance_weights_and_leave_out_steps_never_reached():
    table = staged_table().assign(exposure=np.resize([1, 3], 400), reached=np.resize([2, 0], 400))
    settings = {"data.weight": "exposure", "data.last_step": "reached", "mwo.weights": {"intake": 2}}
    expected = np.array([[2, 1, 1], [6, 0, 0]]) / 2.5
    np.testing.assert_allclose(build_test_trainer(settings, table).sample_weights_KNT[0, :2], expected, rtol=1e-6)


def test_equal_weights_of_any_size_train_as_the_baseline_does():
    baseline = build_test_trainer({"method": "baseline", "mwo.weights": {"intake": 9}})
    mwo = build_test_trainer({"mwo.weights": {"intake": 0.25, "labs": 0.25, "scan": 0.25}})
    assert train_to_end(mwo) == train_to_end(baseline)
    assert np.array_equal(predict_validation(mwo), predict_validation(baseline))


def test_a_step_of_weight_zero_teaches_nothing():
    trainer = build_test_trainer({"mwo.weights": {"scan": 0}, "train.epochs": 1})
    train_to_end(trainer)
    before, after = (network.networks[0].peripherals for network in (trainer.network, copy_current_network(trainer)))
    is_unchanged = [torch.equal(old.numbers.weight, new.numbers.weight) for old, new in zip(before, after, strict=True)]
    assert is_unchanged == [False, False, True]
