"""What benchmarks/width.py sets beside each feature: the least work that it needs, or a peer. Each gives seconds."""

import json
import shutil
import sqlite3
import time
import wave
from pathlib import Path
from statistics import median
from unittest import mock

import numpy as np
import pandas as pd
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.synthetic import CLIP, SIDE
from mmt_ray import api
from mmt_ray.models.streams.network import StreamNetwork

BARE_ROWS = 20_000


def timed(work, *arguments, **options):
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def pandas_reading(folder):
    return timed(pd.read_csv, folder / "table.csv")


def product_rate(dtype="float32"):
    """Floating-point operations a second, of one thread on large matrices."""
    torch.set_num_threads(1)
    matrix = torch.randn(768, 768, dtype=getattr(torch, dtype))
    return 2 * len(matrix) ** 3 / min(timed(torch.mm, matrix, matrix) for _ in range(15))


def matrix_products(folder, settings):
    """The products that torch counts in the same training, at `product_rate`."""
    with FlopCounterMode(display=False) as counter:
        api.train(folder / "experiment.yaml", settings=settings)
    return counter.get_total_flops() / product_rate()


def _inside(owner, method, work, *arguments, **options):
    """The time that some work spends in one method."""
    original, seconds = getattr(owner, method), []

    def watched(*given, **named):
        started, result = time.perf_counter(), original(*given, **named)
        seconds.append(time.perf_counter() - started)
        return result

    with mock.patch.object(owner, method, watched):
        work(*arguments, **options)
    return sum(seconds)


def boosting(folder):
    import lightgbm

    return _inside(lightgbm.Booster, "update", api.train, folder / "experiment.yaml", settings={"model.name": "trees"})


def imputing(model, table):
    return _inside(StreamNetwork, "impute", api.impute, model, table)


def decoding(folder, kind):
    """Parsing each list, or reading each sound and taking its Fourier transform in windows."""

    def spectrum(name):
        with wave.open(str(folder / name)) as file:
            return np.fft.rfft(np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, 400))

    decode = json.loads if kind == "series" else spectrum
    return timed(lambda: [decode(cell) for cell in pd.read_csv(folder / "table.csv").cell])


def backbone_alone(folder, kind):
    """Importing transformers, loading the default backbone, and its forward passes. Pictures are not decoded."""
    [arrival], cells = (
        api.load_experiment(folder / "experiment.yaml").data.arrivals,
        pd.read_csv(folder / "table.csv").cell,
    )

    @torch.no_grad()
    def encode():
        import transformers

        transformers.logging.disable_progress_bar()
        model = transformers.AutoModel.from_pretrained(arrival.backbone, local_files_only=True)
        if kind == "text":
            tokenizer = transformers.AutoTokenizer.from_pretrained(arrival.backbone, local_files_only=True)
            for start in range(0, len(cells), 32):
                model(**tokenizer([*cells[start : start + 32]], padding=True, return_tensors="pt"))
        else:
            for pixels in torch.randn(len(cells) * (CLIP if kind == "video" else 1), 3, SIDE, SIDE).split(16):
                model(pixels)

    return timed(encode)


def forward_passes(model, folder, repeats=1):
    """On rows that are already encoded. Past `BARE_ROWS`, the time of those is scaled up."""
    from mmt_ray.data.reading import read_table

    model, frame = api.load_model(model), pd.read_parquet(folder / "table.parquet")
    table = read_table(frame[:BARE_ROWS], model.schema.spelling, list(frame))
    encoded = [arrival.encode(table, np.ones(len(table), bool)) for arrival in model.schema.arrivals]
    return median(timed(model.predictor.predict, encoded) for _ in range(repeats)) * len(frame) / len(table)


def copying(folder):
    return timed(shutil.copytree, folder, folder.with_suffix(".copy"))


def ray_starting():
    from mmt_ray.search import runtime

    def start_and_stop():
        with runtime.session(None):
            pass

    return timed(start_and_stop)


def sqlite_reading(store, table):
    [path] = [path for path in Path(store).iterdir() if path.suffix in (".db", ".sqlite", ".sqlite3")]
    return timed(lambda: sqlite3.connect(path).execute(f"SELECT * FROM {table}").fetchall())
