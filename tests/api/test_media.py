"""The media example, with tiny backbones: every kind of arrival through training, export and prediction."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from mmt_ray import api
from mmt_ray.data.dataset import load_dataset
from mmt_ray.data.media.cache import Cache
from mmt_ray.training import network
from mmt_ray.training.network_trainer import NetworkTrainer
from tests.media import write_example
from tests.training.support import copy_current_network


@pytest.fixture(scope="module")
def example(tmp_path_factory, backbones):
    return write_example(tmp_path_factory.mktemp("pumps"), backbones)


@pytest.fixture(scope="module")
def model(example):
    api.train(example, out=example.parent / "model")
    return example.parent / "model"


@pytest.fixture(scope="module")
def answers(model):
    return api.predict(model, model.parent / "pumps.csv")


def test_check_shows_each_kind_and_how_often_it_is_missing(example):
    arrivals = api.check(example).arrivals
    assert [arrival.kind for arrival in arrivals] == ["table", "text", "series", "audio", "image", "video"]
    assert all(0.1 < arrival.missing < 0.3 for arrival in arrivals[1:])


def test_a_column_of_files_without_a_kind_is_pointed_out(example):
    with pytest.raises(api.InputError, match="needs a kind"):
        api.check(example, settings={"data.arrivals": [{"name": "photo", "column": "photo"}]})
    review = api.check(example, settings={"data.arrivals": [{"name": "photo", "columns": ["age", "photo"]}]})
    assert "with a kind such as text or image" in review.warnings[0]


@pytest.mark.parametrize("step", range(1, 6))
def test_each_kind_alone_tells_the_label(example, step):
    """It agrees with the label 9 times in 10, and comes 8 times in 10: at best 0.82 are right."""
    alone = [api.load_experiment(example).data.arrivals[step]]
    trained = api.train(example, settings={"data.arrivals": alone, "data.split": {"val": 0.4, "test": 0.1}})
    assert max(trained.val_metrics.values()) > 0.7


def test_mmcl_trains_on_media_and_later_arrivals_help(example):
    found = api.train(example, settings={"method": "mmcl", "mmcl.lambda0": 0.1, "reward.decay": 1}).val_metrics
    assert found["film"] > max(0.75, found["form"])


def test_features_that_are_held_whole_as_on_a_card_train_as_those_on_disk_do(example, monkeypatch):
    experiment = api.load_experiment(example, {"train.device": "cpu", "train.precision": "fp32"})
    on_disk = NetworkTrainer([experiment], load_dataset(experiment.data).training)
    monkeypatch.setattr(network, "_keeps", lambda *_: True)
    held = NetworkTrainer([experiment], on_disk.data)
    assert len(held.inputs[-1].values[0]) == len(held.data.train)
    assert held.train_epoch()[0].loss == pytest.approx(on_disk.train_epoch()[0].loss, rel=1e-4)


def test_a_rows_answer_does_not_depend_on_the_lengths_of_the_others_and_nothing_is_cached(model, answers, monkeypatch):
    monkeypatch.chdir(model.parent)
    monkeypatch.setenv("MMT_RAY_CACHE", "unused")
    table, loaded = pd.read_csv("pumps.csv"), api.load_model(model)
    alone = [loaded.predict(table[row : row + 1])["p_1"] for row in range(4)]
    np.testing.assert_allclose(np.concatenate(alone), answers["p_1"][: 4 * 6], atol=1e-3)
    assert not Cache().root.exists()


def test_files_that_are_not_due_are_not_read(model, answers, tmp_path):
    pd.read_csv(model.parent / "pumps.csv").to_csv(tmp_path / "moved.csv")
    early = api.predict(model, tmp_path / "moved.csv", step="vibration")
    np.testing.assert_allclose(early["p_1"], answers.query("step == 2")["p_1"], atol=1e-3)
    with pytest.raises(api.InputError, match="no such file"):
        api.predict(model, tmp_path / "moved.csv")


def test_a_model_records_each_backbone_and_its_revision(model, backbones):
    note = json.loads((model / "model.json").read_text())["data"]["arrivals"][1]["arrival"]
    assert (note["backbone"], len(note["revision"])) == (str(backbones / "words"), 64)


def test_a_second_run_imports_no_decoder_and_no_backbone(example, model):
    code = (
        "import sys; from mmt_ray import api; api.train(sys.argv[1], settings={'train.epochs': 1}); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", code, example], text=True).split()
    assert "torch" in modules
    assert not {"transformers", "av", "PIL.Image"} & {*modules}


def test_a_projection_that_two_arrivals_share_goes_on_learning_after_a_fisher_estimate(example):
    _, note, *_, photo, _ = api.load_experiment(example).data.arrivals
    twice = [photo, note, note.model_copy(update={"name": "again", "column": "pump"})]
    experiment = api.load_experiment(example, {"data.arrivals": twice, "method": "mmcl"})
    trainer = NetworkTrainer([experiment], load_dataset(experiment.data).training)
    weights = []
    for _ in range(2):  # the first two epochs include Fisher estimates
        trainer.train_epoch(), trainer.train_epoch()
        _, first, second = copy_current_network(trainer).networks[0].peripherals
        assert first is second
        weights.append(first.whole.weight)
    assert not torch.equal(*weights)


def test_training_on_the_cpu_does_not_move_a_backbone_to_a_gpu(example, tmp_path, monkeypatch):
    import transformers

    devices = []
    monkeypatch.setenv("MMT_RAY_CACHE", str(tmp_path))  # empty, so the backbones run
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(transformers.PreTrainedModel, "to", lambda self, device: devices.append(str(device)) or self)
    _, note, *_, photo, _ = api.load_experiment(example).data.arrivals
    api.train(example, settings={"data.arrivals": [note, photo], "train.device": "cpu", "train.epochs": 1})
    assert set(devices) == {"cpu"}
