"""Our searcher and scheduler have none of the defects of the stock ones that docs/search.md lists."""

import math

import numpy as np
import pytest
from ray.tune.search.bohb import TuneBOHB
from scipy import stats
from statsmodels.nonparametric.kernel_density import KDEMultivariate

from mmt_ray.search import runtime
from mmt_ray.search.bohb import BohbSearcher, estimate_density, sample_candidates
from mmt_ray.search.brackets import Brackets
from tests.search import toy
from tests.search.toy import DIES_ONCE, DIVERGES, LADDER, RAISES

pytestmark = pytest.mark.filterwarnings("ignore")
PLAN = [(0, 9), (1, 5), (2, 3)]


@pytest.fixture(scope="module")
def ray_session():
    with runtime.session(None):
        yield


@pytest.fixture(scope="module")
def mended(ray_session):
    return toy.run_search([{"x": DIVERGES}, {"x": RAISES}, {"x": DIES_ONCE}], PLAN, slots=1)


def reached(outcome, epochs):
    return sorted(x for x, last in outcome.epochs.items() if last >= epochs and x != DIVERGES)


def heard(outcome, *budgets):
    return sorted(x for x, budget, loss in outcome.heard if budget in budgets and math.isfinite(loss))


def test_the_model_hears_once_of_every_rung_that_a_trial_crosses(mended):
    assert [heard(mended, 3**rung) for rung in range(3)] == [reached(mended, epochs) for epochs in LADDER.epochs]
    assert "model" in [origin for _, origin in mended.searcher.suggestions.values()]


def test_the_model_hears_of_the_result_that_ends_a_trial(mended):
    assert len(heard(mended, 9)) == len(reached(mended, 10)) == 1 + 1 + 3


def test_a_failed_trial_counts_as_the_worst(mended):
    assert mended.heard[:2] == [(DIVERGES, 1, math.inf), (RAISES, 1, math.inf)]


def test_brackets_do_not_reopen_when_trials_run_one_at_a_time(mended):
    assert sorted(list(mended.epochs.values())[8:13]) == [3, 3, 3, 3, 10]


def test_a_trial_that_diverges_is_not_promoted(mended):
    assert mended.epochs[DIVERGES] == 1


def test_winners_train_in_full_when_the_epochs_are_no_power_of_three(mended):
    assert set(mended.epochs.values()) == {1, 3, 10}


def test_a_retried_trial_stays_in_its_bracket(mended):
    assert [trial.config["trial"] for trial in mended.analysis.trials].count(2) == 3 + 1  # 3 rungs, and 1 retry
    standing = mended.scheduler.brackets.trials[2]
    assert (standing.bracket, standing.state, standing.epoch) == (0, "complete", 10)


def test_configs_are_drawn_only_as_slots_come_free(mended):
    assert mended.drawn_blind == 1


def test_only_full_trainings_can_win(mended):
    """A study's winner is the best of its `complete` trials."""
    assert {trial.epoch for trial in mended.scheduler.brackets.trials if trial.state == "complete"} == {10}


def test_the_default_is_a_tunebohb_and_the_gp_runs_under_the_same_scheduler(mended):
    assert isinstance(mended.searcher, TuneBOHB)
    outcome = toy.run_search([{"x": RAISES}], [(1, 7)], slots=1, name="gp")
    assert [origin for _, origin in outcome.searcher.suggestions.values()] == [
        "first",
        *["random"] * 4,
        "model",
        "model",
    ]
    assert sorted(outcome.epochs.values()) == [3, 3, 3, 3, 10, 10]


def test_model_based_picks_follow_from_the_seed_alone():
    seen = [{"x": (n + 0.5) / 8} for n in range(8)]

    def mended_pick():
        brackets = Brackets(LADDER, [(0, 9)])
        for n, point in enumerate(seen):
            brackets.record(n, 10, 1, point["x"])
        picks = {n: (point, "first") for n, point in enumerate(seen)}
        searcher = BohbSearcher(toy.toy_space(), 0, brackets, None, picks)
        searcher.bohber.random_fraction = 0
        return searcher.suggest_configs([8])[0]["x"], searcher.suggestions[8][1]

    def under(global_seed, pick):
        np.random.seed(global_seed)
        return pick()

    assert under(1, mended_pick) == under(2, mended_pick) == (pytest.approx(0.9, abs=0.1), "model")
    assert np.random.random() == np.random.RandomState(2).random()  # the caller's own draws are untouched


@pytest.mark.parametrize("choice_counts", [[0, 0, 0], [0, 3, 0, 2], [4]])
def test_the_density_equals_that_of_statsmodels(choice_counts):
    rng, counts = np.random.default_rng(0), np.array(choice_counts)
    points, candidates = (rng.random((row_count, len(counts))) for row_count in (40, 25))
    points, candidates = (np.where(counts, np.floor(rows * counts), rows) for rows in (points, candidates))
    bandwidths = rng.uniform(0.05, 0.45, len(counts))
    model = KDEMultivariate(points, "".join("u" if count else "c" for count in counts), bandwidths)
    expected = [float(model.pdf(candidate)) for candidate in candidates]
    assert estimate_density(points, bandwidths, counts, candidates) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("center", "bandwidth"), [(0.5, 0.05), (0.02, 0.1), (1.0, 0.001), (0.7, 2.0)])
def test_numeric_candidates_follow_a_truncated_normal_distribution(center, bandwidth):
    model = np.array([[center]]), np.array([bandwidth]), np.array([0])
    samples, scale = sample_candidates(*model, 3, 5000, np.random.default_rng(0))[:, 0], 3 * bandwidth
    expected = stats.truncnorm(-center / scale, (1 - center) / scale, center, scale)
    assert stats.kstest(samples, expected.cdf).pvalue > 0.01


def test_categorical_candidates_are_resampled_with_the_probability_of_the_bandwidth():
    samples = sample_candidates(np.array([[2.0]]), np.array([0.4]), np.array([4]), 3, 5000, np.random.default_rng(0))
    assert np.bincount(samples[:, 0].astype(int)) / 5000 == pytest.approx([0.1, 0.1, 0.7, 0.1], abs=0.02)
