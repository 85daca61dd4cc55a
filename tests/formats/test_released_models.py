"""Models that the release exported (format 1) give the release's predictions."""

from pathlib import Path

import pandas as pd
import pytest

from mmt_ray import api
from tests.formats.archives import extract_archive

MODEL_NAMES = [
    "omninet-classification",
    "omninet-regression",
    "omninet-media",
    "omninet-streams",
    "eflstm",
    "grud",
    "mfn",
    "mfn_grud",
    "cmfn",
    "cmfn-forecast",
    "own-network",
    "trees",
    "trees-streams",
    "blend",
]


@pytest.fixture(scope="module")
def models_directory(tmp_path_factory):
    return extract_archive("models-1.tar.xz", tmp_path_factory.mktemp("models"))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_predictions_equal_the_released_ones(name, models_directory, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)  # for `released_network`
    directory = models_directory / name

    api.predict(directory / "model", directory / "input.csv", out=tmp_path / "predictions.csv")

    actual, expected = pd.read_csv(tmp_path / "predictions.csv"), pd.read_csv(directory / "predictions.csv")
    pd.testing.assert_frame_equal(actual[expected.columns], expected, rtol=1e-5, atol=1e-4)
