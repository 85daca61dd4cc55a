"""Generate the fixtures of store schema 0001 and model format 1 with the released code, commit d34fd0b.

Run it from a checkout of that commit, with that checkout's interpreter. It needs PostgreSQL and the `media` extra:

    PYTHONPATH=. .ci/loopback .venv/bin/python CURRENT_CHECKOUT/tests/formats/generate.py

It writes three files to `fixtures/`, next to this script:

    store-0001.tar.xz   store.db, postgresql.sql (the same rows), artifacts/, table.csv and input.csv
    store-0001.json     what the release reads from that store, and the results with which it resumes
    models-1.tar.xz     for each model: model/, input.csv and the release's predictions.csv

Never regenerate them to make a test pass: users have files like these. A new format gets fixtures of its own.
"""

import json
import re
import shutil
import signal
import sqlite3
import subprocess
import tarfile
import tempfile
import wave
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from unittest import mock

import numpy as np
import safetensors.numpy
import sqlalchemy as sa
from ray.tune import Callback

import mmt_ray
from mmt_ray import api
from mmt_ray.search import runtime
from mmt_ray.store import tables
from mmt_ray.store.store import Store
from tests import builders, services, stream_builders

RELEASE_COMMIT = "d34fd0b"
OUTPUT_DIRECTORY = Path(__file__).resolve().parent / "fixtures"
PLACEHOLDER_DIRECTORY = "/fixtures"
"""Replaces the temporary directory in every stored path."""

FP32 = {"train.precision": "fp32"}
STUDY_SETTINGS = FP32 | {"model.dropout": 0, "search.concurrency": 1}
REGRESSION = {"data.label": "cost", "reward.metric": "mae"}
TREES = {"model.name": "trees", "method": "baseline", "model.rounds": 10}
STREAM_MODELS = ["eflstm", "grud", "mfn", "mfn_grud", "cmfn"]
INTERRUPTED_STUDIES = {
    # name: (settings, the trial and epoch after which the driver receives SIGTERM)
    "interrupted-mwo": ({"method": "mwo", "train.epochs": 9, "search.budget": 3}, (3, 1)),
    "interrupted-mmcl": ({"method": "mmcl", "train.epochs": 9, "search.budget": 1}, (0, 4)),
    "interrupted-trees": (TREES | {"train.epochs": 4, "search.budget": 1}, (0, 1)),
}


class Interrupter(Callback):
    """Sends SIGTERM to this process once `trial` has reported `epoch`."""

    def __init__(self, trial, epoch):
        self.position = (trial, epoch)

    def on_trial_result(self, iteration, trials, trial, result, **info):
        if (trial.config["trial"], result["training_iteration"]) == self.position:
            signal.raise_signal(signal.SIGTERM)


def run_studies(experiment, store):
    """Run every study of the fixture in `store`."""
    classification = STUDY_SETTINGS | {"reward.metric": "auroc"}
    api.search(experiment, study="mwo", store=store, settings=classification | {"search.confirm": 2})
    baseline = classification | {"train.learning_rate": 0.002}  # so that the comparison's gain is not 0
    api.search(experiment, study="baseline", method="baseline", budget=1, store=store, settings=baseline)
    api.compare(["baseline", "mwo"], seeds=2, store=store)
    api.auto(experiment, study="auto", budget=4, store=store, settings=classification)
    for name, (settings, position) in INTERRUPTED_STUDIES.items():
        common = FP32 | REGRESSION | {"search.concurrency": 1}
        with suppress(api.StudyInterrupted):
            api.search(
                experiment, study=name, store=store, settings=common | settings, callbacks=[Interrupter(*position)]
            )
        assert api.status(name, store=store).state == "interrupted", f"{name} was not interrupted at {position}"


def anonymize_store(directory):
    """Replace the absolute paths and the node ids in `directory`/store.db."""
    with closing(sqlite3.connect(directory / "store.db", autocommit=True)) as connection:
        connection.execute(
            "UPDATE studies SET experiment = replace(experiment, :old, :new), "
            "data_path = replace(data_path, :old, :new)",
            {"old": str(directory), "new": PLACEHOLDER_DIRECTORY},
        )
        connection.execute("UPDATE results SET node = 'node'")
        connection.execute("VACUUM")  # free pages would keep the old values
        assert connection.execute("SELECT DISTINCT address, artifacts FROM studies").fetchall() == [(None, None)]


def dump_for_postgresql(directory):
    """Let the release create its schema on a real server, copy the SQLite rows into it, and return `pg_dump`'s SQL."""
    with services.Postgres() as server, mock.patch.dict("os.environ", server.environment):
        url = server.new_database()
        with Store(directory) as source, Store(url, create=True) as target, target.engine.begin() as connection:
            for table in tables.metadata.sorted_tables:
                for row in source.read(table.select()):  # an omitted column is SQL NULL; None would be JSON null
                    connection.execute(table.insert(), {k: v for k, v in row._mapping.items() if v is not None})
            connection.execute(tables.studies.update().values(artifacts=f"{PLACEHOLDER_DIRECTORY}/artifacts"))
            connection.execute(sa.text("SELECT setval(pg_get_serial_sequence('runs', 'id'), max(id)) FROM runs"))
        command = [server.bin / "pg_dump", "--no-owner", "--no-privileges", "--column-inserts", url]
        dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return re.sub(r"(?m)^(--|\\).*\n", "", dump)  # comments, and commands that only psql accepts


def serialize_results(results):
    fields = ("trial", "length", "epoch", "val_reward", "loss", "validations")
    ordered = sorted(results, key=lambda result: (result.trial, result.length, result.epoch))
    return [{field: getattr(result, field) for field in fields} for result in ordered]


def read_expected_values(store, input_table):
    """What the release reads from `store`."""
    studies = {}
    for status in api.list_studies(store=store):
        name = status.study
        history = api.history(name, store=store)
        studies[name] = {
            "status": asdict(api.status(name, store=store)),
            "trials": [asdict(trial) for trial in api.trials(name, store=store)],
            "results": serialize_results(history.results),
        }
        if status.state == "finished" and not status.parent:
            studies[name]["best"] = api.best(name, store=store).model_dump(mode="json")
            studies[name]["predictions"] = api.best_model(name, store=store).predict(input_table).to_dict("list")
    with Store(store) as opened:
        comparisons = [asdict(comparison) for comparison in opened.comparisons(["baseline", "mwo"])]
    return {"studies": studies, "comparisons": comparisons}


def resume_studies(store, expected):
    """Resume the interrupted studies, and add to `expected` the new results of the trials that were stored."""
    for name in INTERRUPTED_STUDIES:
        study = expected["studies"][name]
        api.resume(name, store=store, data=store / "table.csv")
        results = serialize_results(api.history(name, store=store).results)
        study["resumed_results"] = [
            result for result in results if result["trial"] < len(study["trials"]) and result not in study["results"]
        ]


def check_coverage(directory, expected):
    """Fail unless the interrupted studies resume from the kinds of checkpoint that the tests are meant to cover."""
    mwo = expected["studies"]["interrupted-mwo"]
    epochs = {trial["trial"]: trial["epochs"] for trial in mwo["trials"]}
    resumed_from = {epochs[result["trial"]] for result in mwo["resumed_results"]}
    assert resumed_from in ({1, 3}, {2, 3}), f"expected a mid-run and a paused trial, got epochs {resumed_from}"
    at_rung = sorted(r["val_reward"] for r in mwo["results"] + mwo["resumed_results"] if r["epoch"] == 3)
    assert at_rung[-1] > 1.01 * at_rung[-2], f"rounding could change the promotion: {at_rung}"
    with Store(directory) as opened:
        checkpoints = directory / "artifacts" / opened.study("interrupted-mmcl").files.checkpoints
    for path in checkpoints.glob("*.safetensors"):
        keys = " ".join(safetensors.numpy.load_file(path))
        assert all(word in keys for word in ("anchor", "fisher")), f"{path.name} has only {keys}"


def generate_store(directory, scratch_directory):
    experiment = builders.write_experiment(directory)
    builders.staged_table(rows=6, seed=1).to_csv(directory / "input.csv", index=False)
    with runtime.session(None):
        run_studies(experiment, directory)
        experiment.unlink()
        anonymize_store(directory)
        expected = read_expected_values(directory, directory / "input.csv")
        resume_studies(shutil.copytree(directory, scratch_directory), expected)
    check_coverage(directory, expected)
    (directory / "postgresql.sql").write_text(dump_for_postgresql(directory))
    return expected


def write_media_experiment(directory, rows=60):
    """An experiment with a table, a series, an array and an audio arrival. Returns its path and its table."""
    random, table = np.random.default_rng(0), builders.staged_table(rows)
    signs = np.where(table["outcome"] == "yes", 1, -1)
    table["trace"] = [json.dumps(random.normal(s, size=(random.integers(3, 9), 2)).round(2).tolist()) for s in signs]
    table["vector"] = [json.dumps(random.normal(sign, size=4).round(2).tolist()) for sign in signs]
    table["sound"] = [f"tone-{int(sign > 0)}-{row % 2}.wav" for row, sign in enumerate(signs)]
    for column in ("trace", "vector", "sound"):
        table.loc[random.random(rows) < 0.2, column] = None
    arrivals = [
        {"name": "intake", "columns": ["age", "ward"]},
        {"name": "trace", "kind": "series", "column": "trace"},
        {"name": "vector", "kind": "array", "column": "vector"},
        {"name": "sound", "kind": "audio", "column": "sound"},
    ]
    experiment = builders.write_experiment(directory, {"data.arrivals": arrivals}, table)
    for index, name in enumerate(sorted(table["sound"].dropna().unique())):
        tone = np.sin(2 * np.pi * 300 * (index + 1) * np.arange(4000) / 16_000) + 0.1 * random.normal(size=4000)
        with wave.open(str(directory / name), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes((8000 * tone).astype("<i2").tobytes())
    return experiment, table


def export_model(experiment, input_table, settings=None):
    """Train `experiment`, and leave in its directory the model, `input_table` and the predictions."""
    directory = experiment.parent
    api.train(experiment, out=directory / "model", settings=FP32 | (settings or {}))
    for name in ("experiment.yaml", "table.csv", "labels.csv"):
        (directory / name).unlink(missing_ok=True)
    input_table.to_csv(directory / "input.csv", index=False)
    api.predict(directory / "model", directory / "input.csv", out=directory / "predictions.csv")


def generate_models(directory):
    blend = [
        {"weights": [0.7, 0.5, 0.2], "settings": {"model.name": "omninet", "method": "mwo"}},
        {"weights": [0.3, 0.5, 0.8], "settings": TREES},
    ]
    table_models = {
        "omninet-classification": {"data.label": "severity"},
        "omninet-regression": REGRESSION | {"model.members": 2},
        "own-network": {"model.name": "released_network:SumNet", "model.options": {"width": 8}},
        "trees": TREES | {"data.label": "severity"},
        "blend": {"method": "auto", "blend": blend},
    }
    for name, settings in table_models.items():
        export_model(builders.write_experiment(directory / name), builders.staged_table(20, seed=1), settings)

    experiment, table = write_media_experiment(directory / "omninet-media")
    export_model(experiment, table.head(20))

    omninet = {f"model.{key}": value for key, value in builders.EXPERIMENT["model"].items()}
    stream_models = {name: {"model.name": name, "model.width": 8} for name in STREAM_MODELS}
    stream_models |= {"omninet-streams": {"model.name": "omninet"} | omninet, "trees-streams": TREES}
    for name, settings in stream_models.items():
        experiment = stream_builders.write_cases(directory / name, settings)
        export_model(experiment, stream_builders.case_tables(ids=8, seed=1)[0])
    experiment = stream_builders.write_forecast(directory / "cmfn-forecast", stream_models["cmfn"])
    export_model(experiment, stream_builders.forecast_table(days=12, seed=1))


def write_archive(directory, name):
    """Archive `directory` without owners or times. No file in it may hold a path of this machine."""
    local_paths = [directory.parent, Path.cwd(), Path.home(), Path(__file__).resolve().parent]
    with tarfile.open(OUTPUT_DIRECTORY / name, "w:xz", format=tarfile.PAX_FORMAT) as archive:
        for path in sorted(path for path in directory.rglob("*") if path.is_file()):
            content = path.read_bytes()
            assert not any(bytes(local) in content for local in local_paths), f"{path} holds a local path"
            member = tarfile.TarInfo(path.relative_to(directory).as_posix())
            member.size = len(content)
            with path.open("rb") as file:
                archive.addfile(member, file)


def generate_fixtures():
    source_directory = Path(mmt_ray.__file__).parent
    commit = subprocess.run(["git", "rev-parse", "HEAD"], cwd=source_directory, capture_output=True, text=True).stdout
    if not commit.startswith(RELEASE_COMMIT):
        raise SystemExit(f"mmt_ray was imported from {source_directory}, which is not at commit {RELEASE_COMMIT}.")
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name, mock.patch.dict("os.environ", MMT_RAY_CACHE=f"{name}/cache"):
        root = Path(name).resolve()
        generate_models(root / "models")
        write_archive(root / "models", "models-1.tar.xz")
        expected = generate_store(root / "store", root / "resumed")
        write_archive(root / "store", "store-0001.tar.xz")
        (OUTPUT_DIRECTORY / "store-0001.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    generate_fixtures()
