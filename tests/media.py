"""Tiny backbones with random weights, and the media example set to use them. Nothing here needs the hub."""

import json

import torch
import transformers
import yaml
from tokenizers import Tokenizer, models, pre_tokenizers

from examples.media.make import NOTES, make
from tests.builders import EXPERIMENT

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
COLOURS = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.25, 0.3]}


def write_backbones(folder):
    """Into the folders `words`, `tokens` (a vision transformer) and `maps` (a convolutional network)."""
    torch.manual_seed(0)
    words = ["[PAD]", "[UNK]", *sorted({word for notes in NOTES for note in notes for word in note.split()})]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    fast = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]", unk_token="[UNK]")
    fast.save_pretrained(folder / "words")
    bert = transformers.BertConfig(vocab_size=len(words), intermediate_size=16, max_position_embeddings=32, **SIZES)
    transformers.BertModel(bert).save_pretrained(folder / "words")
    transformers.Dinov2Model(transformers.Dinov2Config(patch_size=14, **SIZES)).save_pretrained(folder / "tokens")
    resnet = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 12], depths=[1, 1], layer_type="basic")
    transformers.ResNetModel(resnet).save_pretrained(folder / "maps")
    for name in ("tokens", "maps"):
        (folder / name / "preprocessor_config.json").write_text(json.dumps(COLOURS))
    return folder


def write_example(folder, backbones, cases=200):
    return with_tiny_backbones(make(folder, cases), backbones)


def with_tiny_backbones(path, backbones):
    """Set the media example's file to them, and to a small model."""
    experiment = yaml.safe_load(path.read_text())
    for arrival in experiment["data"]["arrivals"]:
        if name := {"text": "words", "image": "tokens", "video": "tokens"}.get(arrival.get("kind")):
            arrival["backbone"] = str(backbones / name)
    small = {"model": EXPERIMENT["model"] | {"width": 16}, "mmcl": EXPERIMENT["mmcl"]}
    path.write_text(yaml.safe_dump(experiment | small | {"train": {"epochs": 6, "learning_rate": 0.01}}))
    return path
