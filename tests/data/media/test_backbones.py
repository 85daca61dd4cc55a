"""Features against the backbone called by hand, one input at a time."""

import shutil
import sys

import numpy as np
import pytest
import torch
import transformers

from mmt_ray.data.media import backbones as frozen
from mmt_ray.errors import InputError
from mmt_ray.experiment.arrivals import KINDS
from tests.media import COLOURS


def arrival(kind, backbone, **settings):
    return frozen.pinned(KINDS[kind].settings(name="a", column="a", kind=kind, backbone=str(backbone), **settings))


@torch.no_grad()
def states(folder, **inputs):
    return transformers.AutoModel.from_pretrained(folder)(**inputs).last_hidden_state[0].numpy()


def test_a_text_is_the_mean_of_its_own_tokens_whatever_it_is_padded_to(backbones):
    texts = ["leaks oil", "quiet and dry\n and nothing to report", "oil " * 100]
    tokenizer = transformers.AutoTokenizer.from_pretrained(backbones / "words")
    alone = [states(backbones / "words", input_ids=torch.tensor([tokenizer(text).input_ids[:32]])) for text in texts]
    for found, tokens in zip(frozen.embed_texts(arrival("text", backbones / "words"), texts), alone, strict=True):
        np.testing.assert_allclose(found, [[tokens.mean(0)]], atol=1e-5)
    halves = frozen.embed_texts(arrival("text", backbones / "words", frames=2), texts)[2]
    np.testing.assert_allclose(halves[:, 0], [alone[2][:16].mean(0), alone[2][16:].mean(0)], atol=1e-5)


@pytest.mark.parametrize("name", ["tokens", "maps"])
def test_a_picture_is_a_vector_of_the_whole_and_one_of_each_quarter(backbones, name):
    clips = [np.random.default_rng(frames).random((frames, 64, 64, 3), np.float32) for frames in (1, 3)]
    found = frozen.embed_pictures(arrival("video", backbones / name), clips)
    pixels = torch.tensor((clips[1][2:] - COLOURS["image_mean"]) / COLOURS["image_std"]).permute(0, 3, 1, 2).float()
    output = states(backbones / name, pixel_values=pixels)
    if name == "tokens":
        whole, top_right = output[0], output[1:].reshape(4, 4, -1)[:2, 2:].mean((0, 1))
    else:
        whole, top_right = output.mean((1, 2)), output[:, :4, 4:].mean((1, 2))
    assert [features.shape[:2] for features in found] == [(1, 5), (3, 5)]
    np.testing.assert_allclose(found[1][2, [0, 2]], [whole, top_right], atol=1e-4)


def test_a_folder_that_has_changed_is_not_its_recorded_revision(backbones, tmp_path):
    recorded = arrival("image", shutil.copytree(backbones / "tokens", tmp_path / "copy"))
    assert recorded.revision == arrival("image", backbones / "tokens").revision
    (tmp_path / "copy/preprocessor_config.json").write_text("{}")
    with pytest.raises(InputError, match="is not the revision"):
        frozen.pinned(recorded)
    with pytest.raises(InputError, match="is not the revision"):  # as on a node that has other weights
        frozen.embed_pictures(recorded, [np.zeros((1, 28, 28, 3), np.float32)])


def test_a_model_of_the_hub_is_pinned_to_the_commit_that_this_machine_has(tmp_path, monkeypatch):
    commit, model = "ab" * 20, tmp_path / "models--maker--tiny"
    for name, text in {"refs/main": commit, f"snapshots/{commit}/config.json": "{}"}.items():
        (model / name).parent.mkdir(parents=True)
        (model / name).write_text(text)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert arrival("text", "maker/tiny").revision == commit


def test_a_backbone_of_the_wrong_kind_or_a_missing_extra_is_named(backbones, monkeypatch):
    with pytest.raises(InputError, match="backbone"):
        frozen.embed_pictures(arrival("image", backbones / "words"), [np.zeros((1, 28, 28, 3), np.float32)])
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(InputError, match=r"pip install 'mmt-ray\[media\]'"):
        arrival("text", "maker/tiny")
