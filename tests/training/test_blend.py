import json
from dataclasses import replace

import numpy as np
import pytest

from mmt_ray.data.target import Target
from mmt_ray.errors import InputError
from mmt_ray.experiment import with_settings
from mmt_ray.experiment.reward import RewardSettings
from mmt_ray.model_folder import DESCRIPTION
from mmt_ray.training.blend import Blend, blended
from mmt_ray.training.blend_weights import choose_weights, contributions
from mmt_ray.training.model_files import from_files, to_files
from mmt_ray.training.reward import Reward
from mmt_ray.training.runs import build_trainer
from tests.training.support import BINARY, build_test_trainer, data_of, split_of

WEIGHTS = np.array([[3.0, 1, 0], [1, 0, 2]])


@pytest.fixture(scope="module")
def members():
    """A network and trees, and the validation arrivals."""
    network = build_test_trainer()
    trees = build_trainer(
        [with_settings(network.experiments[0], {"model.name": "trees", "model.rounds": 20})], network.data
    )
    for trainer in (network, trees):
        trainer.train_epoch()
    return [network.get_predictor(0), trees.get_predictor(0)], network.data.val.arrivals


def test_a_stored_blend_predicts_the_weighted_mean_at_each_step(members):
    predictors, arrivals = members
    network, trees = (predictor.predict(arrivals) for predictor in predictors)
    expected = np.stack([0.75 * network[:, 0] + 0.25 * trees[:, 0], network[:, 1], trees[:, 2]], 1)
    blend = from_files(to_files(Blend([Blend(predictors, WEIGHTS)], np.ones((1, 3)))).__getitem__)
    np.testing.assert_allclose(blend.predict(arrivals), expected, atol=1e-6)
    np.testing.assert_allclose(blend.predict(arrivals[:2]), expected[:, :2], atol=1e-6)
    np.testing.assert_allclose(blended([network, trees], WEIGHTS), expected)


def test_a_member_without_weight_is_not_stored(members):
    predictors, _ = members
    parts = Blend(predictors, np.array([[0, 0, 0], [1, 1, 1]])).parts()
    assert [member["kind"] for member in parts.description["members"]] == ["trees"]
    assert len(parts.arrays) == len(predictors[1].parts().arrays)


@pytest.mark.parametrize("weights", [[[1, 1, 1]], [[1, 0, 1], [1, 0, 1]], [[1, -1, 1], [1, 2, 1]], [[1, 1], [1, 1]]])
def test_damaged_weights_are_refused(members, weights):
    files = to_files(Blend(members[0], WEIGHTS))
    description = json.loads(files[DESCRIPTION])
    description["predictor"]["weights"] = weights
    with pytest.raises(InputError, match="damaged"):
        from_files((files | {DESCRIPTION: json.dumps(description).encode()}).__getitem__)


def judged(labels, target=BINARY, metric=None, **split):
    val = split_of(["11"] * len(labels), labels, **split)
    return Reward(RewardSettings(metric=metric, decay=0.5, exponent=1), data_of(val, target)), val


def chances(*by_step):
    yes = np.stack(by_step, 1)
    return np.stack([1 - yes, yes], -1)


def test_each_step_takes_the_member_that_knows_it():
    labels = np.arange(200) % 2
    knowing, guessing = 0.1 + 0.8 * labels, np.full(200, 0.5)
    predictions = [chances(knowing, guessing), chances(guessing, knowing), chances(guessing, guessing)]
    reward, val = judged(labels)
    weights = choose_weights(predictions, reward, val)
    np.testing.assert_array_equal(weights, [[1, 0], [0, 1], [0, 0]])
    assert contributions(predictions, weights, reward, val) == [0.5, 0.25, 0]
    assert contributions(predictions[:1], np.ones((1, 2)), reward, val) == [1.25]


@pytest.mark.parametrize("metric", ["mae", "mse"])
def test_independent_errors_are_weighed_by_their_precision(metric):
    random = np.random.default_rng(0)
    labels = random.normal(size=2000)
    predictions = [labels[:, None, None] + spread * random.normal(size=(2000, 2, 1)) for spread in (1, 3**0.5, 20)]
    weights = choose_weights(predictions, *judged(labels, Target(), metric))
    np.testing.assert_allclose(weights, [[0.75, 0.75], [0.25, 0.25], [0, 0]], atol=0.05)


def test_a_member_that_clearly_earns_more_than_the_blend_replaces_it():
    """The timid member is always right. The bold one has the lower loss, and is wrong once in ten times."""
    labels = np.arange(400) % 2
    timid = 0.49 + 0.02 * labels
    bold = 0.1 + 0.8 * np.where(np.arange(400) < 40, 1 - labels, labels)
    weights = choose_weights([chances(bold, bold), chances(timid, timid)], *judged(labels))
    np.testing.assert_array_equal(weights, [[0, 0], [1, 1]])


def test_rows_without_weight_unknown_classes_and_unreached_steps_do_not_mislead():
    labels = np.arange(100) % 2
    right = 0.1 + 0.8 * np.where(np.arange(100) < 20, labels, 1 - labels)
    reward, val = judged(labels, weights=[1] * 20 + [0] * 80, last_step=[0] * 100)
    val = replace(val, labels=np.where(np.arange(100) == 0, 2, val.labels))
    weights = choose_weights([chances(1 - right, 1 - right), chances(right, right)], reward, val)
    np.testing.assert_array_equal(weights, [[0, 0], [1, 1]])
