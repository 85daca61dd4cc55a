from hypothesis import given, settings
from hypothesis import strategies as st

from mmt_ray.experiment import validate, with_settings
from mmt_ray.search.ladder import Ladder
from tests.builders import EXPERIMENT


def ladder(epochs=9, rungs=2, reduction=3, restarts=False):
    values = {"train.epochs": epochs, "search.rungs": rungs, "search.reduction": reduction}
    return Ladder.of(with_settings(validate(EXPERIMENT), values | {"method": "mmcl" if restarts else "mwo"}))


ladders = st.builds(ladder, st.integers(1, 40), st.integers(1, 4), st.integers(2, 4), st.booleans())


def test_the_short_rung_is_a_third_of_the_full_training_whatever_its_length():
    assert ladder(9).epochs == (3, 9)
    assert ladder(10, rungs=3).epochs == (1, 3, 10)
    assert ladder(1, rungs=3).epochs == (1,)


def test_a_large_budget_buys_the_brackets_of_the_hyperband_paper():
    """R = 81 and η = 3 start 81, 34, 15, 8 and 5 trials."""
    assert [trials for _, trials in ladder(81, rungs=5).plan(81 * 100)[:5]] == [81, 34, 15, 8, 5]


def test_a_promoted_trial_pays_for_the_rest_of_its_run_or_for_a_new_one():
    assert ladder().cost(0, 3) == 3 * 3 + 6
    assert ladder(restarts=True).cost(0, 3) == 3 * 3 + 9


@settings(derandomize=True, deadline=None)
@given(ladders, st.integers(1, 30))
def test_a_plan_never_overspends_and_leaves_less_than_one_full_training(ladder, budget):
    full = ladder.epochs[-1]
    plan = ladder.plan(budget * full)
    assert (budget - 1) * full < sum(ladder.cost(*bracket) for bracket in plan) <= budget * full
