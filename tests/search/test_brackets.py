import math
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from mmt_ray.search.brackets import Brackets, replay
from tests.search.test_ladder import ladder, ladders


def play(brackets, seed, steps=math.inf, failing=0.0):
    """Train runnable trials in a random order. A trial's rewards follow from its number alone."""
    order, results = random.Random(seed), []
    while not brackets.finished and len(results) < steps:
        number = order.choice(list(brackets.runnable()))
        length, done = brackets.position(number)
        own = random.Random(f"{number} {length} {done}")
        if own.random() < failing:
            brackets.fail(number, "raised")
        else:
            results.append((number, length, done + 1, own.random()))
            brackets.record(*results[-1])
    return results


def states(brackets):
    return [trial.state for trial in brackets.trials]


def test_a_bracket_waits_for_all_its_trials_and_then_promotes_the_best():
    brackets = Brackets(ladder(), [(0, 3)])
    brackets.record(0, 9, 3, 0.2)
    brackets.record(1, 9, 3, 0.7)
    assert states(brackets) == ["paused", "paused", "running"]
    brackets.record(2, 9, 3, 0.5)
    assert states(brackets) == ["stopped", "running", "stopped"]
    assert brackets.position(1) == (9, 3)


def test_where_rungs_are_whole_runs_a_promoted_trial_starts_again():
    brackets = Brackets(ladder(restarts=True), [(0, 2)])
    assert brackets.position(0) == (3, 0)
    brackets.record(0, 3, 3, 0.9)
    brackets.record(1, 3, 3, 0.1)
    assert brackets.position(0) == (9, 0)


def test_a_bracket_whose_trials_all_fail_ends():
    brackets = Brackets(ladder(), [(0, 2)])
    brackets.fail(0, "raised")
    brackets.record(1, 9, 1, math.nan)
    assert brackets.finished
    assert states(brackets) == ["failed", "failed"]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(ladders, st.integers(1, 6), st.integers())
def test_in_any_order_the_brackets_spend_what_was_planned_and_choose_the_same_trials(ladder, budget, seed):
    plan = ladder.plan(budget * ladder.epochs[-1])
    one, other = Brackets(ladder, plan), Brackets(ladder, plan)
    results = play(one, seed)
    assert sorted(results) == sorted(play(other, seed + 1))
    assert len(results) == sum(ladder.cost(*bracket) for bracket in plan)
    assert {trial.bracket for trial in one.trials if trial.state == "complete"} == set(range(len(plan)))


@settings(derandomize=True, deadline=None)
@given(ladders, st.integers(1, 6), st.integers(), st.integers(0, 120), st.sampled_from([0, 0.1]))
def test_stored_results_rebuild_the_brackets_as_they_stood(ladder, budget, seed, steps, failing):
    plan = ladder.plan(budget * ladder.epochs[-1])
    live, rebuilt = Brackets(ladder, plan), Brackets(ladder, plan)
    results = play(live, seed, steps, failing)
    replay(rebuilt, sorted(results), {n: trial.error for n, trial in enumerate(live.trials) if trial.error})
    assert rebuilt.trials == live.trials
    assert list(rebuilt.runnable()) == list(live.runnable())
