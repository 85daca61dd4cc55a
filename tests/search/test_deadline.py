import itertools

import pytest

from mmt_ray.search.auto import divide
from mmt_ray.search.brackets import Brackets
from mmt_ray.search.deadline import TimeLimit
from mmt_ray.search.groups import GroupPlanner
from mmt_ray.search.ladder import Ladder

LADDER = Ladder((3, 9), 3, restarts=False)


def run_study(minutes, group_size=1, ladder=LADDER):
    """Return the brackets and the groups of one worker, on a clock that advances one second for each epoch."""
    brackets, groups = Brackets(ladder, ladder.plan(900)), []
    planner = GroupPlanner(brackets, group_size, TimeLimit(brackets, 0, minutes, lambda: brackets.spent))
    while not brackets.finished:
        if group := planner.start_group(lambda numbers: [{} for _ in numbers]):
            for epoch, number in itertools.product(range(group.start, group.stop), group.numbers):
                brackets.record(number, group.length, epoch + 1, number / 100)
            planner.end_group(group)
            groups.append(group)
    return brackets, groups


@pytest.mark.parametrize(("minutes", "epochs"), [(0.01, 15), (0.54, 15), (0.55, 33), (1, 48), (60, 900)])
def test_a_search_takes_the_brackets_that_fit_its_time_and_at_least_one(minutes, epochs):
    brackets = run_study(minutes)[0]  # the brackets cost 15 and 18 epochs in turn
    assert brackets.spent == epochs == sum(LADDER.cost(*bracket) for bracket in brackets.plan)
    assert {trial.state for trial in brackets.trials} <= {"complete", "stopped"}


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("group_size", [2, 7, 64])
@pytest.mark.parametrize("seconds", [40, 100, 333, 700])
def test_groups_start_every_bracket_that_ends_in_time_and_no_other(seconds, group_size, restarts):
    ladder = Ladder((3, 9), 3, restarts)
    brackets, _ = run_study(seconds / 60, group_size, ladder)
    end_times = itertools.accumulate(ladder.cost(*bracket) for bracket in ladder.plan(900))
    assert brackets.spent == max(end_time for end_time in end_times if end_time <= seconds)
    assert {trial.state for trial in brackets.trials} <= {"complete", "stopped"}


def test_groups_grow_from_one_bracket_to_their_full_size():
    sizes = [len(group.numbers) for group in run_study(60, 32)[1] if group.start == 0]
    ramp = sizes[: sizes.index(32) + 1]
    assert ramp[0] == 3
    assert 3 < len(ramp) < 10


def test_a_budget_is_divided_whole_and_no_child_loses_when_it_grows():
    shares = [0.5, 0.3, 0.2]
    assert [divide(budget, shares, [0] * 3) for budget in (1, 2, 3, 10)] == [[1, 0, 0], [1, 1, 0], [1, 1, 1], [5, 3, 2]]
    assert divide(130, shares, [60, 60, 4]) == [60, 60, 10]
    for budget in range(1, 60):
        before, after = divide(budget, shares, [0] * 3), divide(budget + 1, shares, [0] * 3)
        assert sum(before) == budget
        assert all(a <= b for a, b in zip(before, after, strict=True))
