"""Successive halving as a function of the results alone, so that the store's results rebuild it. No Ray here."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mmt_ray.search.ladder import Ladder
from mmt_ray.store.records import TrialState


@dataclass
class Standing:
    """Where one trial stands."""

    bracket: int
    rung: int
    """The rung that it is heading for, or stopped at."""
    state: TrialState = "running"
    """`running` means that it is due to train, whether or not it has a slot yet."""
    length: int = 0
    epoch: int = 0
    """Its latest result was this epoch of a run of that length."""
    rewards: dict[int, float] = field(default_factory=dict)
    """At each rung that it crossed. The rung that it failed to reach has −∞."""
    error: str | None = None


class Brackets:
    """A trial's number decides its bracket, so a retried trial stays in its own and no bracket reopens."""

    def __init__(self, ladder: Ladder, plan: Sequence[tuple[int, int]]) -> None:
        self.ladder, self.plan, self.spent = ladder, list(plan), 0
        self.trials: list[Standing] = []
        self.last_trained_number = -1
        self._contenders: dict[int, list[int]] = {}  # of each open bracket, at its current rung
        self._changes: dict[int, TrialState] = {}
        for bracket, (first, count) in enumerate(plan):
            self._contenders[bracket] = list(range(len(self.trials), len(self.trials) + count))
            self.trials += [Standing(bracket, first) for _ in range(count)]

    @property
    def finished(self) -> bool:
        return not self._contenders

    def runnable(self) -> Iterator[int]:
        """The trials that are due to train. Older brackets come first, so their results guide later picks."""
        return (n for numbers in self._contenders.values() for n in numbers if self.trials[n].state == "running")

    def position(self, number: int) -> tuple[int, int]:
        """The length of the run that a trial is due to train, and the epochs done of it."""
        trial = self.trials[number]
        length = self.ladder.length(trial.rung)
        return length, trial.epoch if trial.length == length else 0

    def record(self, number: int, length: int, epoch: int, reward: float) -> None:
        if not math.isfinite(reward):
            self.fail(number, "The validation reward is not a finite number.")
            return
        trial = self.trials[number]
        trial.length, trial.epoch = length, epoch
        self.spent, self.last_trained_number = self.spent + 1, max(self.last_trained_number, number)
        if (rung := self.ladder.rung_at(length, epoch)) is not None:
            trial.rewards[rung] = reward
            self._settle(trial.bracket)

    def fail(self, number: int, error: str) -> None:
        trial = self.trials[number]
        trial.error = error
        trial.rewards[trial.rung] = -math.inf
        self._settle(trial.bracket)

    def close(self, bracket: int) -> None:
        """Give up this bracket and the later ones, none of which has begun."""
        del self.plan[bracket:]
        self.trials[:] = [trial for trial in self.trials if trial.bracket < bracket]
        self._contenders = {number: trials for number, trials in self._contenders.items() if number < bracket}

    def take_changes(self) -> dict[int, TrialState]:
        """The states that changed since the last call."""
        changes, self._changes = self._changes, {}
        return changes

    def _settle(self, bracket: int) -> None:
        """Once all of a bracket's contenders have reached their rung, promote the best and stop the rest."""
        contenders = self._contenders[bracket]
        rung = self.trials[contenders[0]].rung
        arrived = [n for n in contenders if rung in self.trials[n].rewards]
        ranked = sorted(arrived, key=lambda n: -self.trials[n].rewards[rung])
        sound = [n for n in ranked if self.trials[n].error is None]
        for number in arrived:
            self._move(
                number, "failed" if self.trials[number].error else "complete" if rung == self.ladder.top else "paused"
            )
        if len(arrived) < len(contenders):
            return
        if rung == self.ladder.top or not sound:
            del self._contenders[bracket]
            return
        promoted = self._contenders[bracket] = sorted(sound[: self.ladder.survivors(len(contenders))])
        for number in sound:
            self._move(number, "running" if number in promoted else "stopped")
            self.trials[number].rung += number in promoted

    def _move(self, number: int, state: TrialState) -> None:
        if self.trials[number].state != state:
            self.trials[number].state = self._changes[number] = state


def replay(brackets: Brackets, results: Sequence[tuple[int, int, int, float]], errors: dict[int, str]) -> None:
    """Enter stored (trial, length, epoch, reward) results and errors, rung by rung as they must have come."""
    ladder = brackets.ladder
    for rung, epochs in enumerate(ladder.epochs):
        done = 0 if ladder.restarts or not rung else ladder.epochs[rung - 1]
        for number, length, epoch, reward in results:
            if length == ladder.length(rung) and done < epoch <= epochs:
                brackets.record(number, length, epoch, reward)
        due = [n for n in errors if brackets.trials[n].rung == rung and rung not in brackets.trials[n].rewards]
        for number in due:
            brackets.fail(number, errors[number])
