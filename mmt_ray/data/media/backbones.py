"""Frozen networks from the Hugging Face hub or a folder. Only safetensors are read, and no code of theirs is run."""

import contextlib
import functools
import inspect
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmt_ray.data.media.cache import Cache, key_of
from mmt_ray.data.media.extra import require
from mmt_ray.data.media.series import average_down
from mmt_ray.data.media.sources import Source
from mmt_ray.errors import InputError, first_line
from mmt_ray.experiment.arrivals import ImageArrival, Pretrained, TextArrival

PICTURES_AT_ONCE = 16
TOKENS_AT_ONCE = 2048
_CHARACTERS_IN_TOKEN = 64
"""More than any token has, so cutting a text there first spares only the tokenizer."""


def pinned[P: Pretrained](arrival: P) -> P:
    """With the exact revision: a commit, which is looked up on this machine before the hub, or a folder's digest."""
    if Path(arrival.backbone).is_absolute():
        revision = _folder_revision(Path(arrival.backbone), arrival.revision)
    elif re.fullmatch("[0-9a-f]{40}", arrival.revision or ""):
        return arrival
    else:
        hub, file = require("huggingface_hub"), {"filename": "config.json", "revision": arrival.revision}
        with _loading(arrival.backbone):
            known = hub.try_to_load_from_cache(arrival.backbone, **file)
            revision = Path(
                known if isinstance(known, str) else hub.hf_hub_download(arrival.backbone, **file)
            ).parent.name
    return arrival.model_copy(update={"revision": revision})


def _folder_revision(folder: Path, expected: str | None) -> str:
    if not (folder / "config.json").is_file():
        raise InputError(f"The backbone {folder} is not a folder with a config.json. Check the path.")
    revision = key_of(*((file.name, Cache().digest(file)) for file in sorted(folder.iterdir()) if file.is_file()))
    if expected not in (None, revision):
        raise InputError(f"The backbone in {folder} is not the revision {expected}. Restore it, on every node.")
    return revision


def decode_text(source: Source, _: TextArrival) -> str:
    return source.content.decode("utf-8-sig")


def embed_texts(arrival: TextArrival, texts: Sequence[str], allow_gpu: bool = True) -> list[NDArray[Any]]:
    """(frame, 1, channel) for each: the means of its tokens' vectors."""
    tokenizer = _load("AutoTokenizer", arrival.backbone, arrival.revision)
    prefix = "query: " * ("e5-" in arrival.backbone) if arrival.prefix is None else arrival.prefix
    cut = [prefix + " ".join(text.split())[: arrival.tokens * _CHARACTERS_IN_TOKEN] for text in texts]
    vectors = []
    with _running(arrival, allow_gpu) as model:
        longest = min(
            arrival.tokens, tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", 10**6)
        )
        ids = tokenizer(cut, truncation=True, max_length=longest)["input_ids"]
        at_once = max(1, TOKENS_AT_ONCE // max(map(len, ids)))
        for start in range(0, len(ids), at_once):
            batch = tokenizer.pad({"input_ids": ids[start : start + at_once]}, return_tensors="pt").to(model.device)
            states = model(**batch).last_hidden_state
            vectors += [state[real].cpu().numpy() for state, real in zip(states, batch.attention_mask > 0, strict=True)]
    return [average_down(tokens, arrival.frames)[:, None] for tokens in vectors]


def embed_pictures(arrival: ImageArrival, clips: Sequence[NDArray[Any]], allow_gpu: bool = True) -> list[NDArray[Any]]:
    """(frame, 1 + grid², channel) for each: a vector of the whole picture, and then one of each location."""
    import torch

    mean, deviation = _colours(arrival.backbone, arrival.revision)
    pixels = torch.from_numpy((np.concatenate(clips) - mean) / deviation).permute(0, 3, 1, 2)
    parts = []
    with _running(arrival, allow_gpu) as model:
        stretch = {"interpolate_pos_encoding": True}
        options = stretch if stretch.keys() <= inspect.signature(model.forward).parameters.keys() else {}
        for batch in pixels.split(PICTURES_AT_ONCE):
            states = model(pixel_values=batch.to(model.device), **options).last_hidden_state
            whole, patches = _whole_and_patches(states)
            locations = torch.nn.functional.adaptive_avg_pool2d(patches, arrival.grid).flatten(2).transpose(1, 2)
            parts.append(torch.cat([whole[:, None], locations], 1).cpu().numpy())
    return np.split(np.concatenate(parts), np.cumsum([len(clip) for clip in clips[:-1]], dtype=int))


def _whole_and_patches(states: Any) -> tuple[Any, Any]:
    """(B, C) and (B, C, side, side), from a convolutional network's maps or a transformer's tokens."""
    if states.ndim == 4:
        return states.mean((2, 3)), states
    side = math.isqrt(states.shape[1])
    patches = states[:, -(side**2) :]  # a class token and any registers come first
    whole = states[:, 0] if states.shape[1] > side**2 else patches.mean(1)
    return whole, patches.transpose(1, 2).unflatten(2, (side, side))


@contextlib.contextmanager
def _running(arrival: Pretrained, allow_gpu: bool) -> Iterator[Any]:
    """The model, on a GPU if one is allowed and present, which it leaves again for the trials."""
    import torch

    model = _load("AutoModel", arrival.backbone, arrival.revision)
    try:
        with torch.no_grad():
            yield model.to("cuda" if allow_gpu and torch.cuda.is_available() else "cpu")
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"The backbone {arrival.backbone} cannot encode {arrival.name!r}: {error}") from error
    finally:
        model.cpu()
        torch.cuda.empty_cache()


@functools.lru_cache(8)
def _load(kind: str, backbone: str, revision: str) -> Any:
    if Path(backbone).is_absolute():  # this may be another machine than the one that pinned it
        _folder_revision(Path(backbone), revision)
    transformers = require("transformers")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    weights = {"use_safetensors": True, "dtype": "float32"} if kind == "AutoModel" else {}
    with _loading(backbone):
        return getattr(transformers, kind).from_pretrained(
            backbone, revision=revision, trust_remote_code=False, **weights
        )


@functools.lru_cache(8)
def _colours(backbone: str, revision: str) -> NDArray[np.float32]:
    """The mean and the deviation of red, green and blue that the backbone was trained with."""
    reader = require("transformers.image_processing_base").ImageProcessingMixin
    with _loading(backbone):
        settings, _ = reader.get_image_processor_dict(backbone, revision=revision)
    return np.array([settings.get("image_mean", [0] * 3), settings.get("image_std", [1] * 3)], np.float32)


@contextlib.contextmanager
def _loading(backbone: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the backbone {backbone}: {first_line(error)}. "
            "Give a model on the Hugging Face hub, or a folder."
        ) from error
