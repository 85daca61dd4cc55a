"""Work outside Tune, on Ray actors in the slots that trials have."""

import itertools
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import ray

from mmt_ray.errors import GpuError, GpuMemoryError, MmtRayError, WorkerLostError, first_line
from mmt_ray.search.cluster import Slots
from mmt_ray.search.resources import MAX_ATTEMPTS, TrialResources
from mmt_ray.training.runs import translate_gpu_errors

IDLE_TIMEOUT_SECONDS = 10
"""An idle worker then gives up its slot, for which another worker may be waiting."""


class _Worker:
    def apply(self, function: Callable[[Any], Any], item: Any) -> Any:
        with translate_gpu_errors():
            return function(item)


class RayExecutor:
    """A `map` whose workers live until the `with` block ends.

    They are actors, so that a process keeps one GPU for its whole life, and frees it by exiting. `check` raises when
    the work should stop. With `return_lost`, an item that keeps killing its worker yields its `WorkerLostError`.
    """

    def __init__(
        self,
        resources: TrialResources,
        check: Callable[[], None] = lambda: None,
        max_workers: int | None = None,
        return_lost: bool = False,
    ) -> None:
        self._resources, self._check, self._return_lost = resources, check, return_lost
        self._slots = Slots(resources, max_workers)
        self._idle_workers: list[Any] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._kill_idle_workers()

    def __call__[T](self, function: Callable[[Any], T], items: Iterable[Any]) -> Iterator[T]:
        """The function goes to the object store once, with all that it holds."""
        function_ref, pending_items = None, enumerate(items)
        queue = deque(itertools.islice(pending_items, 1))
        running: dict[Any, tuple[Any, int, Any]] = {}
        attempt_counts: Counter[int] = Counter()
        results: dict[int, Any] = {}
        next_index, last_submitted = 0, time.monotonic()
        try:
            while queue or running:
                while queue and len(running) < self._slots():
                    (index, item), worker = queue.popleft(), self._get_worker()
                    function_ref, last_submitted = function_ref or ray.put(function), time.monotonic()
                    running[worker.apply.remote(function_ref, item)] = worker, index, item
                    if not queue:  # load the next item while the workers are busy
                        queue.extend(itertools.islice(pending_items, 1))
                self._check()
                if error := self._slots.error:
                    raise error
                if time.monotonic() - last_submitted > IDLE_TIMEOUT_SECONDS:
                    self._kill_idle_workers()
                for result_ref in ray.wait([*running], timeout=0.2)[0]:
                    worker, index, item = running.pop(result_ref)
                    try:
                        results[index] = ray.get(result_ref)
                        self._idle_workers.append(worker)
                    except ray.exceptions.RayError as ray_error:
                        ray.kill(worker)
                        attempt_counts[index] += 1
                        if lost_error := self._handle_error(ray_error, attempt_counts[index]):
                            results[index] = lost_error
                        else:
                            queue.appendleft((index, item))
                while next_index in results:
                    yield results.pop(next_index)
                    next_index += 1
        finally:
            for worker, _, _ in running.values():
                ray.kill(worker)

    def _get_worker(self) -> Any:
        if self._idle_workers:
            return self._idle_workers.pop()
        actor_class: Any = ray.remote(num_cpus=self._resources.cpu, num_gpus=self._resources.gpu)(_Worker)
        return actor_class.remote()

    def _kill_idle_workers(self) -> None:
        while self._idle_workers:
            ray.kill(self._idle_workers.pop())

    def _handle_error(self, error: ray.exceptions.RayError, attempt_count: int) -> WorkerLostError | None:
        """Return None to retry the item, or the error to yield in its place, or raise."""
        cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
        has_died = isinstance(cause, ray.exceptions.RayActorError | ray.exceptions.OutOfMemoryError)
        if attempt_count < MAX_ATTEMPTS and (has_died or isinstance(cause, GpuError | GpuMemoryError)):
            return None
        if has_died or (isinstance(cause, GpuMemoryError) and not isinstance(cause, GpuError)):
            lost_error = WorkerLostError.from_attempts(attempt_count) if has_died else WorkerLostError(str(cause))
            if self._return_lost:
                return lost_error
            raise lost_error
        raise (
            cause if isinstance(cause, MmtRayError) else MmtRayError(f"A worker failed: {first_line(cause)}")
        ) from None
