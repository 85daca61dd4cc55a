"""The right to run a study. One driver holds it at a time, and each of its writes proves that it still does."""

import contextlib
import functools
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa
import tenacity

from mmt_ray.errors import InputError, MmtRayError, StudyInterrupted
from mmt_ray.experiment import Experiment
from mmt_ray.store import database
from mmt_ray.store.records import Choice, Config, Origin, Result, Run, Study, StudyState, TrialState
from mmt_ray.store.runs import add_run, add_search_results, run_id
from mmt_ray.store.store import HANDOVER_SECONDS, Store, experiment_columns
from mmt_ray.store.tables import IS_LIVE, NOW, comparisons, members, studies, trials

LEASE_SECONDS = 15
RENEW_SECONDS = 1.0
OUTAGE_SECONDS = 300

log = logging.getLogger(__name__)


class LeaseLost(MmtRayError):
    """Another driver took the study over, or it was deleted."""


def patiently[T](work: Callable[[], T]) -> T:
    """Do some work on the database, waiting out a short outage. The work must be safe to repeat."""

    def announce(attempt: tenacity.RetryCallState) -> None:
        if attempt.attempt_number == 1:
            log.warning("The store does not answer. Waiting up to %d seconds for it.", OUTAGE_SECONDS)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(database.is_outage),
        wait=tenacity.wait_exponential(0.1, max=2),
        stop=tenacity.stop_after_delay(OUTAGE_SECONDS),
        before_sleep=announce,
    )
    try:
        return retrying(work)
    except tenacity.RetryError as error:
        raise MmtRayError("The store stopped answering. When it is back, resume the study.") from error
    except sa.exc.DBAPIError as error:
        raise MmtRayError(f"The store refused a request: {database.reason(error)}.") from error


class Lease:
    def __init__(self, store: Store, study: Study, stop_requested: threading.Event | None = None) -> None:
        self.store, self.study = store, study
        self.stop_requested = stop_requested or threading.Event()
        self._driver = uuid.uuid4().hex
        self._insert = functools.partial(database.insert, store.engine)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Take the lease, keep it alive, and record how the block ended if it did not release it itself."""
        self._acquire()
        self._refresh()
        done = threading.Event()
        renewer = threading.Thread(target=self._renew_until, args=(done,), name="lease", daemon=True)
        renewer.start()
        try:
            yield
        except BaseException as error:
            stopped = isinstance(error, StudyInterrupted) or not isinstance(error, Exception)
            state: StudyState = "interrupted" if stopped or isinstance(error, InputError) else "failed"
            self._leave(state, None if stopped else database.storable(str(error) or repr(error)))
            raise
        else:
            self._leave("interrupted", None)
        finally:
            done.set()
            renewer.join()

    def _leave(self, state: StudyState, error: str | None) -> None:
        """Release a study that is not finished. If the store does not answer, the lease lapses by itself."""
        with contextlib.suppress(LeaseLost, sa.exc.DBAPIError), self._transaction() as connection:
            if connection.scalar(sa.select(studies.c.state).where(studies.c.id == self.study.id)) == "running":
                self._release(connection, state=state, error=error)

    def _acquire(self) -> None:
        """Wait for a dead driver's lease to lapse. One that is being renewed has a living driver."""
        this = studies.c.id == self.study.id
        free = sa.or_(studies.c.driver.is_(None), studies.c.driver == self._driver, ~IS_LIVE)
        take = studies.update().where(this, free)
        take = take.values(
            driver=self._driver,
            lease_until=NOW + LEASE_SECONDS,
            state="running",
            error=None,
            stop_requested=sa.and_(studies.c.stop_requested, IS_LIVE),
        )

        def attempt() -> tuple[bool, float]:
            with self._begin() as connection:
                taken = connection.execute(take).rowcount == 1
                until = connection.scalar(sa.select(studies.c.lease_until).where(this))
            if until is None:
                raise InputError(f"The study {self.study.name!r} was deleted.")
            return taken, until

        taken, first_seen = patiently(attempt)
        while not taken:
            time.sleep(RENEW_SECONDS / 2)
            taken, until = patiently(attempt)
            if not taken and until != first_seen:
                name = self.study.name
                raise InputError(f"Another driver is running {name!r}. Watch it with: mmt-ray status {name} --watch")

    def _renew_until(self, done: threading.Event) -> None:
        while not done.wait(RENEW_SECONDS):
            try:
                with self._transaction():
                    pass
            except LeaseLost:
                self.stop_requested.set()
                return
            except sa.exc.DBAPIError:
                continue  # the driver's own next write decides how long to wait

    @contextlib.contextmanager
    def _begin(self) -> Iterator[sa.Connection]:
        """A transaction that PostgreSQL ends if this driver freezes inside it, so that its locks outlast no lease."""
        with self.store.engine.begin() as connection:
            if self.store.engine.name == "postgresql":
                connection.exec_driver_sql(f"SET LOCAL idle_in_transaction_session_timeout = '{LEASE_SECONDS}s'")
            yield connection

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sa.Connection]:
        """A transaction that starts by renewing the lease, which also locks the study's row."""
        renew = studies.update().where(studies.c.id == self.study.id, studies.c.driver == self._driver)
        with self._begin() as connection:
            stop = connection.scalar(renew.values(lease_until=NOW + LEASE_SECONDS).returning(studies.c.stop_requested))
            if stop is None:
                raise LeaseLost(f"Another driver has taken over {self.study.name!r}, or it was deleted.")
            if stop:
                self.stop_requested.set()
            yield connection

    def _write(self, work: Callable[[sa.Connection], object]) -> None:
        def attempt() -> None:
            with self._transaction() as connection:
                work(connection)

        patiently(attempt)

    def _update(self, connection: sa.Connection, **values: Any) -> None:
        connection.execute(studies.update().where(studies.c.id == self.study.id).values(**values))

    def _release(self, connection: sa.Connection, **values: Any) -> None:
        self._update(connection, lease_until=0, stop_requested=False, **values)

    def revise(self, experiment: Experiment, brackets: Sequence[tuple[int, int]]) -> None:
        """Store a larger budget or a new place for the table. The study has no winner until it finishes again."""

        def work(connection: sa.Connection) -> None:
            self._update(connection, brackets=list(brackets), evaluation=sa.null(), **experiment_columns(experiment))
            self._forget_winner(connection)

        self._write(work)
        self._refresh()

    @contextlib.contextmanager
    def undone_unless_launched(self) -> Iterator[None]:
        """If the block fails before a cluster is found fit, put back the budget, table, address and winner."""
        this, own = studies.c.id == self.study.id, members.c.study_id == self.study.id
        kept = studies.c["experiment", "data_path", "brackets", "evaluation", "address", "job", "launched"]
        before: dict[str, Any] = {}

        def remember(connection: sa.Connection) -> None:
            before.setdefault("study", dict(connection.execute(sa.select(*kept).where(this)).mappings().one()))
            before.setdefault("members", list(map(dict, connection.execute(members.select().where(own)).mappings())))
            self._update(connection, launched=False)

        self._write(remember)
        try:
            yield
        except BaseException:
            with contextlib.suppress(LeaseLost, sa.exc.DBAPIError), self._transaction() as connection:
                if not connection.scalar(sa.select(studies.c.launched).where(this)):
                    self._update(connection, **before["study"])
                    self._forget_winner(connection)
                    if before["members"]:
                        connection.execute(members.insert(), before["members"])
                        self._release(connection, state="finished")
            raise

    def _refresh(self) -> None:
        self.study = patiently(lambda: self.store.study(self.study.name))

    def hand_over(self, address: str, job: str) -> None:
        """Leave the study for a job to take."""
        values = {"driver": None, "launched": False, "lease_until": NOW + HANDOVER_SECONDS}
        self._write(lambda connection: self._update(connection, address=address, job=job, **values))

    def hold_for_job(self) -> None:
        """Keep a study that was handed over `running`, while its job is still starting."""
        waiting = studies.update().where(studies.c.id == self.study.id, studies.c.driver.is_(None))
        with contextlib.suppress(sa.exc.DBAPIError), self._begin() as connection:
            connection.execute(waiting.values(lease_until=NOW + HANDOVER_SECONDS))

    def take_back(self) -> None:
        """Hold the lease again after a job that did not start."""
        self._acquire()

    def launch(self, address: str | None, job: str | None) -> None:
        """Record where the study runs, once that cluster has been found fit."""
        self._write(lambda connection: self._update(connection, launched=True, address=address, job=job))

    def add_trials(self, suggestions: Mapping[int, tuple[Config, Origin]]) -> None:
        initial = {"study_id": self.study.id, "state": "running", "epochs": 0, "spent": 0}
        rows = [
            initial | {"number": n, "config": config, "origin": origin} for n, (config, origin) in suggestions.items()
        ]
        self._write(lambda connection: connection.execute(self._insert(trials).on_conflict_do_nothing(), rows))

    def add_results(
        self, epochs: Sequence[Result], errors: Mapping[int, str], states: Mapping[int, TrialState]
    ) -> None:
        """Record a group's epochs and errors, and the trial states that follow. A repeated epoch counts once."""
        is_longest = trials.c.epochs <= sa.bindparam("epoch")
        progress = {
            "spent": trials.c.spent + 1,
            "epochs": sa.case((is_longest, sa.bindparam("epoch")), else_=trials.c.epochs),
            "val_reward": sa.case((is_longest, sa.bindparam("reward", type_=sa.Double)), else_=trials.c.val_reward),
        }
        update = trials.update().where(trials.c.study_id == self.study.id, trials.c.number == sa.bindparam("trial"))

        def work(connection: sa.Connection) -> None:
            new_epochs = add_search_results(connection, self.study, epochs)
            for statement, rows in (
                (
                    update.values(progress),
                    [{"trial": e.trial, "epoch": e.epoch, "reward": e.val_reward} for e in new_epochs],
                ),
                (update, [{"trial": number, "error": database.storable(error)} for number, error in errors.items()]),
                (update, [{"trial": number, "state": state} for number, state in states.items()]),
            ):
                if rows:
                    connection.execute(statement, rows)

        self._write(work)

    def forget_failures(self) -> None:
        """Let failed trials run again, for a study that gave up before any trial had worked."""
        failed = trials.update().where(trials.c.study_id == self.study.id, trials.c.state == "failed")
        self._write(lambda connection: connection.execute(failed.values(state="running", error=None)))

    def add_run(self, run: Run, epochs: Sequence[Result], error: str | None) -> None:
        """Record a whole training on a fresh seed. It is not charged to the budget."""
        self._write(lambda connection: add_run(connection, self.study, run, epochs, error))

    def finish(self, winner: Sequence[Choice], evaluation: Mapping[str, Any]) -> None:
        def work(connection: sa.Connection) -> None:
            self._forget_winner(connection)
            for choice in winner:
                values = {"run_id": run_id(choice.study, choice.run), "weights": choice.weights}
                connection.execute(members.insert().values(study_id=self.study.id, **values))
            outdated = sa.or_(comparisons.c.study_id == self.study.id, comparisons.c.against_id == self.study.id)
            connection.execute(comparisons.delete().where(outdated))
            self._release(connection, state="finished", evaluation=dict(evaluation))

        self._write(work)

    def _forget_winner(self, connection: sa.Connection) -> None:
        connection.execute(members.delete().where(members.c.study_id == self.study.id))
