"""Making and reading studies, trials, results and winners, on both databases."""

import math

import pytest

from mmt_ray.errors import InputError
from mmt_ray.store.lease import Lease
from mmt_ray.store.records import Result, Trial
from mmt_ray.store.statuses import LEADERS
from mmt_ray.store.store import Store, check_name
from tests.store.steps import (
    BRACKETS,
    CONFIG,
    EPOCHS,
    EVALUATION,
    FINGERPRINT,
    experiment,
    finish,
    new_study,
    rows,
    train,
)

ODD_TEXT = """Robert'); DROP TABLE trials;-- "100%" %s %(name)s :name ? a/b\\c λ 患者 🩺"""


def test_another_client_reads_a_study_as_it_was_made(store, store_url, study):
    with Store(store_url) as other:
        found, status = other.study("first"), other.status("first")
    assert (found.id, found.experiment, found.brackets) == (study.id, experiment(), BRACKETS)
    assert found.files.folder.location == study.files.folder.location
    assert (status.state, status.trials, status.epochs, status.val_reward) == ("running", 0, 0, None)
    assert (status.budget, status.budget_epochs, status.fingerprint) == (3, 9, FINGERPRINT)
    assert {"mmt-ray", "torch", "ray"} <= status.versions.keys()


def test_a_taken_name_is_refused_and_its_study_is_untouched(store, study):
    before = rows(store)
    with pytest.raises(InputError, match="mmt-ray resume first"):
        new_study(store, "first", {"search.budget": 50})
    assert rows(store) == before


def test_unnamed_studies_are_numbered_and_listed_oldest_first(store):
    new_study(store, "zebra")
    for name in ("my trial/2", "my trial/2", "///"):
        new_study(store, None, {"name": name, "method": "mwo"})
    names = [status.study for status in store.statuses()]
    assert names == ["zebra", "my-trial-2-mwo", "my-trial-2-mwo-2", "study-mwo"]


def test_an_unknown_name_suggests_the_nearest(store, study):
    for read in (store.study, store.status):
        with pytest.raises(InputError, match="Did you mean 'first'"):
            read("frist")


def test_a_name_is_never_a_pattern_or_a_query(store, study):
    for name in ("%", "f_rst", "FIRST", "' OR '1'='1", "first\0", "caf\udce9"):
        for read in (store.study, store.status):
            with pytest.raises(InputError, match="has no study"):
                read(name)


@pytest.mark.parametrize("name", ["", "../up", "a/b", "a b", "-flag", ".hidden", "x" * 101, "line\n"])
def test_a_name_that_would_not_do_as_a_folder_or_an_argument_is_refused(name):
    with pytest.raises(InputError, match="cannot name a study"):
        check_name(name)


def test_results_come_back_whole_and_in_order(store, lease):
    written = [
        Result(trial, EPOCHS, epoch, 0.1 * epoch + 1 / 3, [{"reward": 0.5, "metrics": {"a": None}}], 1.25, 0.5, "node")
        for trial in (0, 1)
        for epoch in (1, 2)
    ]
    for result in sorted(written, key=lambda result: (result.epoch, -result.trial)):
        lease.add_trials({result.trial: (CONFIG, "random")})
        lease.add_results([result], {}, {})
    assert store.results(lease.study.id) == written


def test_a_config_keeps_its_types_and_every_digit(store, lease):
    config = {"z": 1, "a": 1.0, "rate": 0.1 + 0.2, "tiny": 5e-324, "flag": True, "word": "1", "big": 2**62}
    lease.add_trials({0: (config, "model")})
    [trial] = store.trials(lease.study.id)
    assert trial == Trial(0, "running", 0, None, config, "model")
    assert repr(trial.config) == repr(config)


def test_each_length_of_a_trial_is_a_run_and_all_are_paid_for(store, lease):
    lease.add_trials({0: (CONFIG, "first")})
    for length, epoch, reward in [(2, 1, 0.3), (2, 2, 0.6), (3, 1, 0.1)]:
        lease.add_results([Result(0, length, epoch, reward)], {}, {})
    [trial] = store.trials(lease.study.id)
    assert (trial.epochs, trial.val_reward, store.status("first").epochs) == (2, 0.6, 3)
    assert [(run.role, run.seed, run.length) for run in rows(store)["runs"]] == [("search", 0, 2), ("search", 0, 3)]


def test_a_write_that_is_repeated_counts_once(store, lease):
    train(lease, 0, 0.5)
    before = rows(store)
    lease.add_trials({0: ({"other": 1}, "model")})
    train(lease, 0, 0.9)
    after = rows(store)
    assert [after[name] for name in ("trials", "runs", "results")] == [before[n] for n in ("trials", "runs", "results")]
    assert store.status("first").epochs == EPOCHS


def test_the_winner_is_the_earliest_best_of_those_trained_in_full(store, lease):
    train(lease, 0, 0.99, epochs=1)
    with pytest.raises(InputError, match="trained in full yet"):
        store.winner(lease.study)
    for trial, reward in [(1, -2.0), (2, -1.0), (3, -1.0)]:
        train(lease, trial, reward)
    assert store.winner(lease.study)[0].trial.trial == 2
    assert store.status("first").val_reward == -1.0


def test_the_leaders_are_the_best_few_with_full_trainings_first_and_failures_last(store, lease):
    for trial, (reward, epochs) in enumerate([(0.9, 1), (0.2, 3), (0.5, 2), (0.3, 3), (0.8, 1), (1.0, 2)]):
        train(lease, trial, reward, epochs)
    lease.add_results([], {5: "It diverged."}, {5: "failed"})
    status = store.status("first")
    assert [trial.trial for trial in status.leaders] == [3, 1, 2, 0, 4][:LEADERS]
    assert (status.trials, status.epochs) == (6, 12)
    assert status.trial_states == {"complete": 2, "stopped": 3, "failed": 1}


def test_failed_trials_can_be_given_another_chance(store, lease):
    lease.add_trials({0: (CONFIG, "first")})
    lease.add_results([], {0: "No memory."}, {0: "failed"})
    assert [(t.state, t.error) for t in store.trials(lease.study.id)] == [("failed", "No memory.")]
    lease.forget_failures()
    assert [(t.state, t.error) for t in store.trials(lease.study.id)] == [("running", None)]


def test_a_finished_study_shows_its_winners_scores(store, study):
    finish(store, study)
    status = store.status("first")
    assert status.state == "finished"
    assert {key: getattr(status, key) for key in EVALUATION} == EVALUATION


def test_finishing_again_leaves_one_winner(store, lease):
    train(lease, 0, 0.5)
    train(lease, 1, 0.75)
    better, worse = store.leaders(lease.study, 2)
    for winner in (worse, better, better):
        lease.finish([winner], EVALUATION)
    stored = rows(store)
    [run] = [run for run in stored["runs"] if run.trial == 1]
    assert [(member.run_id, member.weights) for member in stored["members"]] == [(run.id, None)]


def test_an_extended_study_keeps_its_results_and_gives_up_its_winner(store, study):
    lease = Lease(store, finish(store, study))
    with lease.held():
        lease.revise(experiment({"search.budget": 6}), BRACKETS * 2)
        status = store.status("first")
    assert (status.state, status.budget, status.epochs, status.test_reward) == ("running", 6, 6, None)
    assert lease.study.brackets == store.study("first").brackets == BRACKETS * 2
    assert rows(store)["members"] == []


def test_a_score_that_is_not_finite_is_stored_as_none(store, lease):
    lease.add_trials({0: (CONFIG, "first")})
    validations = [{"reward": math.nan, "metrics": {"NaN": -math.inf}}]
    lease.add_results([Result(0, EPOCHS, EPOCHS, 0.5, validations)], {}, {0: "complete"})
    lease.finish(store.winner(lease.study), EVALUATION | {"test_reward": math.inf})
    assert store.results(lease.study.id)[0].validations == [{"reward": None, "metrics": {"NaN": None}}]
    assert store.status("first").test_reward is None


def test_a_users_text_stays_text(store):
    settings = {"name": ODD_TEXT, "data.table": f"/{ODD_TEXT}.csv", "data.label": ODD_TEXT}
    lease = Lease(store, new_study(store, "étude_1.患者", settings))
    with lease.held():
        lease.add_trials({0: ({ODD_TEXT: ODD_TEXT}, "first")})
        lease.add_results([], {0: ODD_TEXT}, {0: "failed"})
    assert store.study("étude_1.患者").experiment == experiment(settings)
    assert [(t.config, t.error) for t in store.trials(lease.study.id)] == [({ODD_TEXT: ODD_TEXT}, ODD_TEXT)]


def test_an_error_that_quotes_binary_data_is_recorded(store, study):
    lease, message = Lease(store, study), "bad cell a\0b in caf\udce9"
    with pytest.raises(ValueError, match="bad cell"), lease.held():  # noqa: PT012
        lease.add_trials({0: (CONFIG, "first")})
        lease.add_results([], {0: message}, {0: "failed"})
        raise ValueError(message)
    status = store.status("first")
    assert status.state == "failed"
    assert status.error == status.leaders[0].error == r"bad cell a\x00b in caf\udce9"
