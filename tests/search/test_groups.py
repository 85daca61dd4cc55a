"""How trials are partitioned into groups. No Ray is started."""

import itertools
import math
import random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mmt_ray.search.brackets import Brackets, replay
from mmt_ray.search.groups import GroupPlanner, balance_group_size
from mmt_ray.search.ladder import Ladder
from tests.search.test_ladder import ladders

budgets, group_sizes, width_counts = st.integers(1, 12), st.integers(1, 20), st.integers(1, 3)


def create_suggester(width_count):
    """`model.width` is a static key, and `train.learning_rate` is not."""
    return lambda numbers: [
        {"model.width": random.Random(number).randrange(width_count), "train.learning_rate": number}
        for number in numbers
    ]


def run_study(brackets, group_size, width_count=1, worker_count=1, seed=0):
    """Yield (group, results) for each epoch of a random active group. A reward follows from its trial and epoch."""
    planner, rng, epochs = GroupPlanner(brackets, group_size), random.Random(seed), {}
    while not brackets.finished:
        while len(epochs) < worker_count and (group := planner.start_group(create_suggester(width_count))):
            assert {brackets.position(number) for number in group.numbers} == {(group.length, group.start)}
            epochs[group.numbers[0]] = group.start
        active_numbers = [number for group in planner.active_groups.values() for number in group.numbers]
        assert len(active_numbers) == len(set(active_numbers))
        group = planner.active_groups[first := rng.choice(list(epochs))]
        epoch = epochs[first] = epochs[first] + 1
        results = [(n, group.length, epoch, random.Random(f"{n} {epoch}").random()) for n in group.numbers]
        for result in results:
            assert brackets.trials[result[0]].state == "running"
            brackets.record(*result)
        if epoch == group.stop:
            planner.end_group(group)
            del epochs[first]
        yield group, results


@settings(derandomize=True, deadline=None)
@given(ladders, budgets, group_sizes, width_counts, st.integers(1, 4), st.integers())
def test_groups_train_exactly_the_planned_epochs_in_any_order(ladder, budget, size, width_count, worker_count, seed):
    plan = ladder.plan(budget * ladder.epochs[-1])
    steps = list(run_study(Brackets(ladder, plan), size, width_count, worker_count, seed))
    results = sorted(result for _, results in steps for result in results)
    assert len(results) == sum(ladder.cost(*bracket) for bracket in plan)
    assert results == sorted(result for _, [result] in run_study(Brackets(ladder, plan), 1))
    for group, _ in steps:
        assert len(group.numbers) <= size
        assert len({config["model.width"] for config in group.configs}) == 1
        assert [config["train.learning_rate"] for config in group.configs] == group.numbers


@pytest.mark.parametrize("width_count", [1, 2])
@settings(derandomize=True, deadline=None, max_examples=60)
@given(ladder=ladders, budget=budgets, size=group_sizes)
@example(ladder=Ladder((1, 3, 9), 3, restarts=False), budget=9, size=3)
def test_with_one_worker_a_study_rebuilt_after_any_epoch_forms_the_same_groups(ladder, budget, size, width_count):
    plan = ladder.plan(budget * ladder.epochs[-1])
    steps, stored = list(run_study(Brackets(ladder, plan), size, width_count)), []
    for group, results in steps:
        replay(rebuilt := Brackets(ladder, plan), sorted(stored), {})
        next_group, next_results = next(run_study(rebuilt, size, width_count))
        assert (next_results, next_group.stop) == (results, group.stop)
        stored += results


def test_a_group_spans_brackets_and_stops_at_the_nearest_rung():
    brackets = Brackets(Ladder((3, 9), 3, restarts=False), [(0, 3), (1, 2), (0, 3)])
    group = GroupPlanner(brackets, 7).start_group(create_suggester(1))
    assert (group.numbers, group.length, group.start, group.stop) == ([0, 1, 2, 3, 4, 5, 6], 9, 0, 3)


@pytest.mark.parametrize("culprit", range(11))
def test_splitting_isolates_the_trial_that_breaks_its_group(culprit):
    brackets = Brackets(Ladder((1,), 3, restarts=False), [(0, 11)])
    planner, broken_sizes = GroupPlanner(brackets, 11), []
    while group := planner.start_group(create_suggester(1)):
        if is_broken := culprit in group.numbers:
            broken_sizes.append(len(group.numbers))
        if group.numbers == [culprit]:
            brackets.fail(culprit, "raised")
        elif not is_broken:
            for number in group.numbers:
                brackets.record(number, 1, 1, 0.5)
        planner.end_group(group, split=is_broken and len(group.numbers) > 1)
    assert [trial.state for trial in brackets.trials] == ["failed" if n == culprit else "complete" for n in range(11)]
    assert all(later <= earlier // 2 for earlier, later in itertools.pairwise(broken_sizes))


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 128), st.integers(1, 2000), st.integers(1, 32), st.integers(1, 4))
def test_a_balanced_size_is_the_smallest_that_needs_no_extra_round(max_size, run_count, worker_count, min_rounds):
    def count_rounds(size):
        return math.ceil(math.ceil(run_count / size) / worker_count)

    allowed_rounds = max(min_rounds, count_rounds(max_size))
    expected = next(size for size in range(1, max_size + 1) if count_rounds(size) <= allowed_rounds)
    assert balance_group_size(max_size, run_count, worker_count, min_rounds) == expected
