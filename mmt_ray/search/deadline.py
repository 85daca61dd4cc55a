"""A time limit for a search. It ends between two brackets, so it is a complete study of a smaller budget."""

import itertools
import time
from collections.abc import Callable, Sequence

from mmt_ray.search.brackets import Brackets


class TimeLimit:
    """`last_stored_number` is the highest trial number that the store already has, or 0."""

    def __init__(
        self, brackets: Brackets, last_stored_number: int, minutes: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._brackets, self._seconds, self._clock = brackets, 60 * minutes, clock
        self._started, self._initial_epochs = clock(), brackets.spent
        self._last_started_bracket = brackets.trials[last_stored_number].bracket
        self._cumulative_epochs = list(itertools.accumulate(itertools.starmap(brackets.ladder.cost, brackets.plan)))

    def admit_trials(self, numbers: Sequence[int]) -> list[int]:
        """Return a prefix of the ascending `numbers` that starts no bracket that would end too late at the pace so far.

        A group adds brackets only up to the epochs that this pace was measured on, so groups grow from small ones.
        """
        completed_epochs = self._brackets.spent - self._initial_epochs
        max_epochs = self._cumulative_epochs[self._last_started_bracket] + completed_epochs
        for index, number in enumerate(numbers):
            if (bracket := self._brackets.trials[number].bracket) <= self._last_started_bracket:
                continue
            if index and self._cumulative_epochs[bracket] > max_epochs:
                return list(numbers[:index])
            required_epochs = self._cumulative_epochs[bracket] - self._initial_epochs
            if (
                completed_epochs
                and (self._clock() - self._started) * required_epochs > self._seconds * completed_epochs
            ):
                self._brackets.close(bracket)
                return list(numbers[:index])
            self._last_started_bracket = bracket
        return list(numbers)
