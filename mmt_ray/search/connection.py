"""A driver's use of Ray: started or joined when it is first needed, and found fit for the study."""

import contextlib
import importlib
import logging
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from mmt_ray.data.dataset import Dataset, with_features
from mmt_ray.data.media.encoder import Workshop
from mmt_ray.errors import StudyInterrupted
from mmt_ray.search import runtime
from mmt_ray.search.launch import Launch
from mmt_ray.search.resources import resolve_trial_resources
from mmt_ray.store.lease import Lease

log = logging.getLogger(__name__)


class Connection(contextlib.ExitStack):
    """One serves a study and all its children."""

    def __init__(self, dataset: Dataset, lease: Lease, launch: Launch) -> None:
        super().__init__()
        self.dataset, self.lease, self.launch, self._open = dataset, lease, launch, False

    def check(self) -> None:
        if self.lease.stop_requested.is_set():
            raise StudyInterrupted.of(self.lease.study.name)

    def open(self) -> None:
        """From here on Ray can be used, and the data set has its features."""
        if self._open:
            return
        lease, launch, study = self.lease, self.launch, self.lease.study
        self.enter_context(_stopping_on_signals(lease.stop_requested))
        with ThreadPoolExecutor(1) as pool:
            if study.experiment.search.searcher == "bohb" and study.experiment.method != "auto":
                pool.submit(importlib.import_module, "statsmodels.api")  # takes a second, while Ray's processes start
            dashboard = self.enter_context(runtime.session(launch.address, launch.dashboard))
        if dashboard:
            log.info("%s", runtime.dashboard_note(dashboard))
        self.enter_context(_stopping_on_signals(lease.stop_requested))  # again: Ray has put in a handler of its own
        from mmt_ray.search import cluster
        from mmt_ray.search.encoding import encode_media
        from mmt_ray.search.workers import require_usable_gpus

        request = resolve_trial_resources(study.experiment, cluster.node_resources())
        cluster.require_shared(study.files.folder, request)
        require_usable_gpus(request, self.check)
        if launch.job:  # whose submitter waits for this, and should not wait for the encoding
            lease.launch(study.address, launch.job)
        self.dataset = encode_media(self.dataset, request, self.check)
        if not launch.job:
            lease.launch(runtime.lasting_address(), None)
        self._open = True

    def conclude(self) -> Dataset:
        """The data set for the final scores. A study that had nothing left to train counts as launched from here."""
        if not self._open:
            self.lease.launch(self.lease.study.address, self.lease.study.job)
            allow_gpu = self.lease.study.experiment.train.device != "cpu"
            self.dataset = with_features(self.dataset, Workshop(allow_gpu=allow_gpu))
        return self.dataset


@contextlib.contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    """Turn Ctrl-C and SIGTERM into a request to stop. A second Ctrl-C does not wait."""

    def handle(number: int, _: object) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, handle))
        yield
