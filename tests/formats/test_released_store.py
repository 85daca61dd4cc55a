"""A store that the release wrote (schema 0001) can be read and resumed, on SQLite and on PostgreSQL."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd
import psycopg
import pytest

from mmt_ray import api
from mmt_ray.search import runtime
from mmt_ray.store.store import Store
from tests.formats.archives import FIXTURE_DIRECTORY, extract_archive

EXPECTED = json.loads((FIXTURE_DIRECTORY / "store-0001.json").read_text())
STUDIES = EXPECTED["studies"]
FINISHED_STUDIES = ["mwo", "baseline", "auto"]
INTERRUPTED_STUDIES = ["interrupted-mwo", "interrupted-mmcl", "interrupted-trees"]
COMPARED_STUDIES = ["baseline", "mwo"]
# Checkpoints do not depend on the database, and each resume starts a worker, so PostgreSQL resumes one study.
RESUME_CASES = [*(("sqlite", study) for study in INTERRUPTED_STUDIES), ("postgresql", "interrupted-mwo")]
TRAINING_TOLERANCE = 1e-3


@dataclass(frozen=True)
class StoreCopy:
    location: str
    directory: Path

    @property
    def table(self):
        """The stored studies name a placeholder path, so callers pass this one as `data`."""
        return self.directory / "table.csv"


@dataclass(frozen=True)
class ResumedStudy:
    name: str
    location: str
    results_before: dict


def copy_store(backend, request, tmp_path_factory):
    directory = extract_archive("store-0001.tar.xz", tmp_path_factory.mktemp("store"))
    if backend == "sqlite":
        return StoreCopy(str(directory), directory)
    url = request.getfixturevalue("postgres").new_database()
    with psycopg.connect(url) as connection:  # plain SQL on the release's schema, before any migration
        connection.execute((directory / "postgresql.sql").read_text())
        connection.execute("UPDATE public.studies SET artifacts = %s", [str(directory / "artifacts")])
    return StoreCopy(url, directory)


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def store(backend, request, tmp_path_factory):
    """Shared by the tests that do not write."""
    return copy_store(backend, request, tmp_path_factory)


@pytest.fixture
def writable_store(backend, request, tmp_path_factory):
    return copy_store(backend, request, tmp_path_factory)


@pytest.fixture(scope="module")
def ray_session():
    with runtime.session(None):
        yield


@pytest.fixture(scope="module", params=RESUME_CASES, ids="-".join)
def resumed(request, ray_session, tmp_path_factory):
    backend, study = request.param
    copy = copy_store(backend, request, tmp_path_factory)
    results_before = read_results(study, copy.location)
    api.resume(study, store=copy.location, data=copy.table)
    return ResumedStudy(study, copy.location, results_before)


def assert_matches(actual, expected, tolerance=1e-9, path="value"):
    """Compare JSON values, floats within the relative `tolerance`. `actual` may have keys that were added later."""
    if isinstance(expected, dict):
        assert expected.keys() <= actual.keys(), path
        for key, value in expected.items():
            assert_matches(actual[key], value, tolerance, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_matches(actual[index], value, tolerance, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=tolerance), path
    else:
        assert actual == expected, path


def read_results(study, location):
    """The results of a study's search, by (trial, length, epoch)."""
    return {(r.trial, r.length, r.epoch): asdict(r) for r in api.history(study, store=location).results}


def index_results(results):
    return {(result["trial"], result["length"], result["epoch"]): result for result in results}


def test_list_has_every_study_in_order(store):
    listed = [(status.study, status.state) for status in api.list_studies(store=store.location)]
    assert listed == [(name, study["status"]["state"]) for name, study in STUDIES.items()]


@pytest.mark.parametrize("study", STUDIES)
def test_status_equals_the_released_one(store, study):
    assert_matches(asdict(api.status(study, store=store.location)), STUDIES[study]["status"])


@pytest.mark.parametrize("study", STUDIES)
def test_trials_equal_the_released_ones(store, study):
    assert_matches([asdict(trial) for trial in api.trials(study, store=store.location)], STUDIES[study]["trials"])


@pytest.mark.parametrize("study", STUDIES)
def test_results_equal_the_released_ones(store, study):
    actual = [result for _, result in sorted(read_results(study, store.location).items())]
    assert_matches(actual, STUDIES[study]["results"])


@pytest.mark.parametrize("study", FINISHED_STUDIES)
def test_best_experiment_keeps_the_released_settings(store, study):
    assert_matches(api.best(study, store=store.location).model_dump(mode="json"), STUDIES[study]["best"])


@pytest.mark.parametrize("study", FINISHED_STUDIES)
def test_exported_winner_gives_the_released_predictions(store, study, tmp_path):
    model = api.export(study, tmp_path / "model", store=store.location)

    actual, expected = api.predict(model, store.directory / "input.csv"), pd.DataFrame(STUDIES[study]["predictions"])

    actual = pd.DataFrame(actual[expected.columns].to_dict("list"))  # the dtypes that JSON gives
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-5, atol=1e-4)


def test_report_names_finished_and_interrupted_studies(store, tmp_path):
    studies = [*COMPARED_STUDIES, "auto", *INTERRUPTED_STUDIES]
    page = api.report(studies, out=tmp_path / "report.html", store=store.location).read_text()
    assert [study for study in [*studies, "auto.extra-trees"] if study not in page] == []


def test_stored_comparison_equals_the_released_one(store):
    with Store(store.location) as opened:  # the API reads it only to render a report
        comparisons = opened.comparisons(COMPARED_STUDIES)
    assert_matches([asdict(comparison) for comparison in comparisons], EXPECTED["comparisons"])


def test_compare_reuses_the_stored_runs(writable_store, monkeypatch):
    monkeypatch.setattr(runtime, "session", lambda *_, **__: pytest.fail("compare started Ray to train again"))

    comparisons = api.compare(COMPARED_STUDIES, seeds=2, store=writable_store.location, data=writable_store.table)

    expected = [{key: stored[key] for key in ("study", "test_reward", "gain")} for stored in EXPECTED["comparisons"]]
    assert_matches([asdict(comparison) for comparison in comparisons], expected, tolerance=1e-6)


def test_resume_finishes_without_failed_trials(resumed):
    status = api.status(resumed.name, store=resumed.location)
    assert (status.state, status.trial_states.get("failed", 0)) == ("finished", 0)


def test_resume_keeps_the_stored_configs(resumed):
    expected = [trial["config"] for trial in STUDIES[resumed.name]["trials"]]
    assert [trial.config for trial in api.trials(resumed.name, store=resumed.location)][: len(expected)] == expected


def test_resume_keeps_the_stored_results(resumed):
    results = read_results(resumed.name, resumed.location)
    assert {key: results.get(key) for key in resumed.results_before} == resumed.results_before


def test_resume_continues_from_checkpoints_as_the_release_does(resumed):
    expected = index_results(STUDIES[resumed.name]["resumed_results"])
    assert_matches(read_results(resumed.name, resumed.location), expected, TRAINING_TOLERANCE)
