"""Partitions the runnable trials into groups, each of which one worker trains as a batch. No Ray here."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from mmt_ray.search.brackets import Brackets
from mmt_ray.search.deadline import TimeLimit
from mmt_ray.store.records import Config
from mmt_ray.training.grouping import get_static_config

MIN_SEARCH_ROUNDS = 4
"""Each worker gets at least this many groups of new trials, so that the searcher learns from the earlier ones."""

type SuggestConfigs = Callable[[Sequence[int]], list[Config]]
"""Returns the configs of these trial numbers, and suggests those that do not exist yet."""


@dataclass(frozen=True)
class Group:
    """Trials with equal static keys, which train from epoch `start` to epoch `stop` of a run of `length` epochs."""

    numbers: list[int]
    configs: list[Config]
    length: int
    start: int
    stop: int


def balance_group_size(max_size: int, run_count: int, worker_count: int, min_rounds: int = 1) -> int:
    """Return the size, at most `max_size`, that gives every worker the same number of groups."""
    round_count = max(min_rounds, math.ceil(run_count / (worker_count * max_size)))
    return max(1, math.ceil(run_count / (worker_count * round_count)))


class GroupPlanner:
    """A group depends only on the brackets and on the active groups, so a resumed study forms the same ones."""

    def __init__(self, brackets: Brackets, group_size: int, time_limit: TimeLimit | None = None) -> None:
        self.brackets, self._group_size, self._time_limit = brackets, group_size, time_limit
        self.active_groups: dict[int, Group] = {}
        """By the number of their first trial."""
        self._size_limits: dict[tuple[int, tuple[int, int]], int] = {}
        """By trial number and position, so that a limit ends when its trial advances."""

    def start_group(self, suggest_configs: SuggestConfigs) -> Group | None:
        """Return the first idle trial with others at the same epoch, up to the nearest rung that one is heading for."""
        brackets, idle = self.brackets, self._iterate_idle_trials()
        if (first := next(idle, None)) is None:
            return None
        length, start = position = brackets.position(first)
        peers = (number for number in idle if brackets.position(number) == position)
        if start:  # these configs exist already, so other static keys need not take up the group
            static_config = get_static_config(suggest_configs([first])[0])
            trained = itertools.takewhile(lambda number: number <= brackets.last_trained_number, idle)
            peers = (
                number
                for number in trained
                if brackets.position(number) == position
                and get_static_config(suggest_configs([number])[0]) == static_config
            )
        numbers = [first, *itertools.islice(peers, self._size_limits.get((first, position), self._group_size) - 1)]
        if self._time_limit and not (numbers := self._time_limit.admit_trials(numbers)):
            return None
        configs = dict(zip(numbers, suggest_configs(numbers), strict=True))
        numbers = [n for n in numbers if get_static_config(configs[n]) == get_static_config(configs[first])]
        stop = min(brackets.ladder.epochs[brackets.trials[number].rung] for number in numbers)
        group = self.active_groups[first] = Group(numbers, [configs[n] for n in numbers], length, start, stop)
        return group

    def is_draining(self, worker_count: int) -> bool:
        """Return whether fewer than `worker_count` groups are active, and no trial waits for a worker."""
        return len(self.active_groups) < worker_count and next(self._iterate_idle_trials(), None) is None

    def _iterate_idle_trials(self) -> Iterator[int]:
        active = {number for group in self.active_groups.values() for number in group.numbers}
        return (number for number in self.brackets.runnable() if number not in active)

    def end_group(self, group: Group, split: bool = False) -> None:
        """With `split`, its trials continue in groups of half the size, which isolates one that breaks its group."""
        del self.active_groups[group.numbers[0]]
        if split:
            self._size_limits |= {(n, self.brackets.position(n)): len(group.numbers) // 2 for n in group.numbers}
