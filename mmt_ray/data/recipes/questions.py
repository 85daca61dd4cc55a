"""Social-IQ's questions with their answers: version 1.0 as text or features, and version 2.0."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mmt_ray.data.recipes.csd import features
from mmt_ray.data.recipes.items import Item
from mmt_ray.data.recipes.sources import File, Sources, readable
from mmt_ray.errors import InputError

Pair = str | NDArray[Any]
"""A question and one answer: their text, or (2, width), a vector for each."""

ARCHIVES = "siq|social"
CORRECT, INCORRECT = "correct", "incorrect"
DROPPED = ("f5NJQiY9AuY", "aHBLOkfJSYI")


def pairs(sources: Sources, left_out: Counter[str]) -> list[Item[Pair]]:
    """Each answer with its question, grouped by video. The source's validation videos are held out for test."""
    if texts := sources.find(r"/qa/([^/]+)_trimmed\.txt", ARCHIVES):
        read = {file: list(_from_text(file, video)) for (video,), file in sorted(texts.items(), key=lambda p: p[1])}
        items = [item for file in texts.values() for item in read[file]]
    elif encoded := sources.find(r"/SOCIAL.IQ_QA_BERT_LASTLAYER_BINARY_CHOICE\.csd", ARCHIVES):
        items = list(_from_features(encoded[()]))
    elif lines := sources.find(r"/qa_(train|val)\.json", ARCHIVES):
        return [item for (split,), file in lines.items() for item in _from_json(file, test=split == "val")]
    else:
        raise sources.lacks("Social-IQ questions", "qa/<id>_trimmed.txt, the .csd files, or version 2.0's qa_*.json")
    if dropped := len({item.group for item in items}.intersection(DROPPED)):
        left_out["videos that the authors' baseline drops"] = dropped
    held_out = _validation_fold(sources)
    return [replace(item, test=item.group in held_out) for item in items if item.group not in DROPPED]


def _validation_fold(sources: Sources) -> set[str]:
    """The list has the same name in the SDK's Python file, which is read but not run, and in a JSON copy."""
    for file in sources.find(r"/(?:siq1_folds\.json|socialiq_std_folds\.py)", ARCHIVES).values():
        if not (fold := re.search(r"standard_valid_fold[\"':=\s]*\[(.*?)\]", file.text(), re.DOTALL)):
            raise InputError(f"{file} has no list standard_valid_fold. Download it again, or remove it.")
        return set(re.findall(r"[\"']([\w-]+)[\"']", fold[1]))
    return set()


def _from_text(file: File, video: str) -> Iterator[Item[Pair]]:
    question = None
    for number, line in enumerate(file.text().split("\n"), 1):
        mark, _, text = (part.strip() for part in line.partition(":"))
        if re.fullmatch(r"q\d+", mark):
            question = text
        elif mark in ("a", "i") and question is not None:
            yield Item(f"{question} {text}", CORRECT if mark == "a" else INCORRECT, group=video)
        elif line.strip():
            raise InputError(
                f"{file}, line {number}, is not a question (q1: ...) or an answer to one (a: ... or i: ...). Mend it."
            )


def _from_json(file: File, test: bool) -> list[Item[Pair]]:
    with readable(file, ValueError, KeyError, TypeError):
        records = [json.loads(line) for line in file.text().split("\n") if line.strip()]
        return [
            Item(f"{r['q']} {r[f'a{n}']}", CORRECT if n == r["answer_idx"] else INCORRECT, test, r["vid_name"])
            for r in records
            for n in range(4)
        ]


def _from_features(file: File) -> Iterator[Item[Pair]]:
    """The file holds each pairing of a correct and an incorrect answer, so an answer occurs several times."""
    for video, values in features(file):
        if values.ndim != 6 or values.shape[3] != 3:
            raise InputError(f"{file} holds {values.shape} for {video}, not (1, questions, pairs, 3, tokens, width).")
        tokens = values.any(axis=-1).sum(axis=-1, keepdims=True)  # padding is zeros
        for pairings in (values.sum(axis=-2) / np.maximum(tokens, 1))[0]:
            for position, label in ((1, CORRECT), (2, INCORRECT)):
                for answer in np.unique(pairings[:, position], axis=0):
                    yield Item(np.stack([pairings[0, 0], answer]).astype(np.float32), label, group=video)
