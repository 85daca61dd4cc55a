"""The media example as a job, whose files go through S3 and whose nodes share no disk for features."""

import pandas as pd
import pytest

from tests.commands import Terminal
from tests.media import write_example


def test_a_media_study_is_submitted_encoded_on_the_nodes_exported_and_deleted(
    tmp_path, backbones, cluster, postgres, s3
):
    artifacts = s3.new_prefix()
    terminal = Terminal(tmp_path, **cluster.environment, MMT_RAY_STORE=postgres.new_database())
    experiment = write_example(tmp_path / "pumps", backbones, cases=40)
    table = pd.read_csv(tmp_path / "pumps/pumps.csv").assign(split=["train", "train", "val", "test", "train"] * 8)
    table.to_csv(tmp_path / "pumps/pumps.csv")
    options = ["--address", cluster.url, "--artifacts", artifacts, "--budget", 2]
    options += [f"--set={setting}" for setting in ("data.split=split", "train.epochs=2", "search.confirm=1")]
    assert "files to s3://" in terminal.run("submit", experiment, "--study", "pumps", *options).err
    status = terminal.json("status", "pumps", "--watch")
    assert status["state"] == "finished", status["error"]

    caches = sorted(cluster.folder.glob("cache-*/packs"))
    assert [any(cache.iterdir()) for cache in caches] == [True] * 3
    assert [any((cache.parent / "items").iterdir()) for cache in caches] == [True, False, False]

    terminal.run("export", "pumps", "--out", "model")
    terminal.run("predict", "model", "pumps/pumps.csv", "--out", "answers.csv")
    answers = pd.read_csv(tmp_path / "answers.csv").merge(table.query("split == 'test'"), on="pump")
    accuracy = (answers["prediction"] == answers["faulty"]).groupby(answers["step"]).mean()
    assert [*accuracy] == pytest.approx([*status["test_metrics"].values()])
    terminal.run("delete", "pumps")
    assert s3.names(artifacts) == []
