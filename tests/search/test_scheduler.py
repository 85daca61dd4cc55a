"""How the scheduler handles errors, with stub Tune trials."""

from types import SimpleNamespace

import pytest
from ray import cloudpickle
from ray.exceptions import RayTaskError

from mmt_ray.errors import GpuContentionError, GpuError, GpuMemoryError
from mmt_ray.search.brackets import Brackets
from mmt_ray.search.groups import GroupPlanner
from mmt_ray.search.ladder import Ladder
from mmt_ray.search.scheduler import BohbScheduler
from mmt_ray.store.records import Result


class StubTune:
    """One worker, and one bracket of `trial_count` trials of 9 epochs that fit into one group."""

    def __init__(self, directory, trial_count):
        self.brackets = Brackets(Ladder((9,), 3, restarts=False), [(0, trial_count)])
        self.scheduler = BohbScheduler(GroupPlanner(self.brackets, trial_count), lambda: 1)
        self._error_path = directory / "error.pkl"

    def start_group(self):
        self.group = self.scheduler.get_next_group(lambda numbers: [{} for _ in numbers])
        return self.group and self.group.numbers

    def report_result(self, **result):
        return self.scheduler.on_trial_result(None, SimpleNamespace(config={"trial": self.group.numbers[0]}), result)

    def report_epoch(self, epoch, failures=()):
        epochs = [Result(number, 9, epoch, 0.5) for number in self.group.numbers if number not in dict(failures)]
        return self.report_result(training_iteration=epoch, epochs=epochs, failures=failures)

    def report_error(self, cause):
        """Without a `cause` the worker has died, and Tune writes no pickle."""
        if cause:
            self._error_path.write_bytes(cloudpickle.dumps(RayTaskError("train", "", cause).as_instanceof_cause()))
        trial = SimpleNamespace(config={"trial": self.group.numbers[0]}, pickled_error_file=cause and self._error_path)
        self.scheduler.on_trial_error(None, trial)

    def fail_groups(self, cause, count):
        """Return the trial numbers of `count` groups, each of which ends with `cause`."""
        attempts = []
        for _ in range(count):
            attempts.append(self.start_group())
            self.report_error(cause)
        return attempts

    def get_errors(self):
        return [trial.error for trial in self.brackets.trials]


@pytest.mark.parametrize(("cause", "message"), [(GpuMemoryError("No memory."), "No memory."), (None, "died 5 times")])
def test_a_group_is_retried_and_split_and_a_single_trial_fails_after_five_attempts(tmp_path, cause, message):
    tune = StubTune(tmp_path, 4)
    assert tune.fail_groups(cause, 8) == [[0, 1, 2, 3]] * 2 + [[0, 1]] * 2 + [[0]] * 4
    assert tune.get_errors() == [None] * 4
    assert tune.fail_groups(cause, 1) == [[0]]
    error, *others = tune.get_errors()
    assert message in error
    assert (others, tune.scheduler.error, tune.start_group()) == ([None] * 3, None, [1])


def test_an_epoch_resets_the_count_of_attempts(tmp_path):
    tune = StubTune(tmp_path, 1)
    for epoch in (1, 2):
        tune.fail_groups(GpuMemoryError("No memory."), 3)
        tune.start_group()
        tune.report_epoch(epoch)
        tune.report_error(None)
    assert (tune.get_errors(), tune.start_group(), tune.group.start) == ([None], [0], 2)


@pytest.mark.parametrize("cause", [GpuError("uncorrectable ECC error"), OSError("the bucket is gone")])
def test_a_gpu_or_storage_error_stops_the_study_resumably_and_fails_no_trial(tmp_path, cause):
    tune = StubTune(tmp_path, 4)
    assert tune.fail_groups(cause, 5) == [[0, 1, 2, 3]] * 5
    assert str(cause) in str(tune.scheduler.error)
    assert "resume" in str(tune.scheduler.error)
    assert (tune.start_group(), list(tune.brackets.runnable())) == (None, [0, 1, 2, 3])


def test_a_gpu_that_other_processes_fill_splits_the_group_and_then_stops_the_study_without_failing_a_trial(tmp_path):
    tune = StubTune(tmp_path, 2)
    assert tune.fail_groups(GpuContentionError("other processes hold 9 GiB"), 7) == [[0, 1]] * 2 + [[0]] * 5
    assert "other processes hold 9 GiB" in str(tune.scheduler.error)
    assert tune.get_errors() == [None, None]


def test_an_error_of_a_whole_group_splits_it_at_once_and_fails_only_a_single_trial(tmp_path):
    tune = StubTune(tmp_path, 2)
    for numbers, errors in ([0, 1], [None, None]), ([0], ["invalid", None]):
        assert tune.start_group() == numbers
        assert tune.report_result(error="invalid") == BohbScheduler.STOP
        assert tune.get_errors() == errors


def test_a_group_continues_without_a_trial_that_diverged(tmp_path):
    tune = StubTune(tmp_path, 3)
    tune.start_group()
    assert tune.report_epoch(1, [(1, "diverged")]) == BohbScheduler.CONTINUE
    assert tune.get_errors() == [None, "diverged", None]
