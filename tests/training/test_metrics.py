import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from mmt_ray.data.target import Target
from mmt_ray.errors import InputError
from mmt_ray.experiment.reward import METRICS
from mmt_ray.training.metrics import choose_metric
from tests.training.support import BINARY

THREE = Target(classes=["a", "b", "c"])
NUMBER = Target(mean=10, scale=4, deviation=2)

OF_TWO = {
    "accuracy": lambda y, p: metrics.accuracy_score(y, p.argmax(1)),
    "balanced_accuracy": lambda y, p: metrics.balanced_accuracy_score(y, p.argmax(1)),
    "f1": lambda y, p: metrics.f1_score(y, p.argmax(1)),
    "auroc": lambda y, p: stats.mannwhitneyu(p[y == 1, 1], p[y == 0, 1]).statistic / (y.sum() * (1 - y).sum()),
    "average_precision": lambda y, p: metrics.average_precision_score(y, p[:, 1]),
}
OF_THREE = OF_TWO | {
    "f1": lambda y, p: metrics.f1_score(y, p.argmax(1), average="macro"),
    "auroc": lambda y, p: metrics.roc_auc_score(y, p, multi_class="ovr"),
    "average_precision": lambda y, p: metrics.average_precision_score(np.eye(3)[y], p),
}
OF_NUMBERS = {
    "mae": metrics.mean_absolute_error,
    "mse": metrics.mean_squared_error,
    "r": lambda y, p: stats.pearsonr(y, p[:, 0]).statistic,
}
CASES = [
    pytest.param(name, target, truth, id=f"{name} with {target.outputs} outputs")
    for target, truths in ((BINARY, OF_TWO), (THREE, OF_THREE), (NUMBER, OF_NUMBERS))
    for name, truth in truths.items()
]


def measure(name, labels, predictions, target):
    metric = choose_metric(name, target)
    return metric.measure(np.array(labels, float), np.array(predictions), np.ones(len(labels)), target)


def test_every_metric_has_an_independent_check():
    assert set(METRICS) == {*OF_TWO, *OF_NUMBERS}


@pytest.mark.parametrize(("name", "target", "truth"), CASES)
@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 1000))
def test_a_weighted_metric_equals_scikit_learn_or_scipy_on_repeated_rows(name, target, truth, seed):
    random = np.random.default_rng(seed)
    if target.classes:
        labels, predictions = np.arange(31) % target.outputs, random.dirichlet(np.ones(target.outputs), 31)
    else:
        labels, predictions = random.normal(size=31), random.normal(size=(31, 1))
    weights = random.integers(1, 4, 31)
    value = choose_metric(name, target).measure(labels.astype(float), predictions, weights.astype(float), target)
    assert value == pytest.approx(truth(labels.repeat(weights), predictions.repeat(weights, 0)))


@pytest.mark.parametrize(("positive", "f1"), [(0, 4 / 5), (1, 2 / 3)])
def test_f1_looks_for_the_positive_class(positive, f1):
    target = Target(classes=["no", "yes"], positive=positive)
    assert measure("f1", [0, 0, 0, 1], np.eye(2)[[0, 0, 1, 1]], target) == pytest.approx(f1)


@pytest.mark.parametrize("name", OF_THREE)
def test_a_class_that_the_samples_lack_does_not_lower_a_perfect_score(name):
    assert measure(name, [0, 2, 2], np.eye(3)[[0, 2, 2]], THREE) == 1


def test_a_class_that_the_model_never_saw_counts_as_wrong():
    assert measure("accuracy", [0, 1, 2, 3], np.eye(3)[[0, 1, 2, 2]], THREE) == 0.75


def test_a_constant_answer_has_no_correlation():
    assert measure("r", [1, 2, 4], [[7.0]] * 3, NUMBER) == 0


def test_rounding_never_takes_a_correlation_past_one():
    pairs = np.random.default_rng(0).normal(size=(200, 2, 2))
    assert max(abs(measure("r", labels, answers[:, None], NUMBER)) for labels, answers in pairs) == 1


@pytest.mark.parametrize(
    ("name", "scores"),
    [
        ("mae", {0: 1, 2: 0.5, 6: 0.25}),
        ("mse", {0: 1, 16: 0.5, 48: 0.25}),
        ("r", {1: 1, 0: 0.5, -1: 0}),
        ("auroc", {0.8: 0.8}),
    ],
)
def test_a_metric_becomes_a_score_that_rises_to_one(name, scores):
    target = NUMBER if name in OF_NUMBERS else BINARY
    assert {value: choose_metric(name, target).score(value, target) for value in scores} == scores


def test_the_default_metric_follows_the_label():
    assert [choose_metric(None, target).name for target in (BINARY, THREE, NUMBER)] == ["accuracy", "accuracy", "mae"]


@pytest.mark.parametrize(("name", "target", "cure"), [("mae", BINARY, "accuracy"), ("auroc", NUMBER, "mae, mse, r")])
def test_a_metric_for_the_other_kind_of_label_is_refused(name, target, cure):
    with pytest.raises(InputError, match=f"reward.metric is {name}.*Choose from {cure}"):
        choose_metric(name, target)


@pytest.mark.parametrize(("name", "truth"), OF_TWO.items())
def test_tied_predictions_are_scored_as_scikit_learn_or_scipy_does(name, truth):
    random = np.random.default_rng(0)
    labels, positive = random.integers(2, size=60), random.integers(5, size=60) / 4
    predictions = np.stack([1 - positive, positive], 1)
    assert measure(name, labels, predictions, BINARY) == pytest.approx(truth(labels, predictions))
