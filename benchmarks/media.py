"""A media experiment end to end: encoding, a second start, an epoch beside the backbones, a search, and raw files.

Usage: python -m benchmarks.media EXPERIMENT [--methods M ...] [--budget N] [--sample N]

The experiment needs a split column. `mmt-ray prepare itv` and `mmt-ray prepare digits` write such ones.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from mmt_ray import api
from mmt_ray.data.dataset import load_dataset, survey_dataset
from mmt_ray.data.media.extraction import extract
from mmt_ray.data.media.sources import Source
from mmt_ray.experiment.arrivals import Pretrained
from mmt_ray.training.network_trainer import NetworkTrainer
from tests.commands import Terminal

RAW_ROWS = 50
START = """
import sys
from mmt_ray import api
from mmt_ray.training.network_trainer import NetworkTrainer
NetworkTrainer.train_epoch = lambda self: sys.exit()
api.train(sys.argv[1])
"""


def timed(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def backbone_seconds(experiment, sample):
    """What decoding and the backbones would add to each epoch, from a sample of each arrival's training rows."""
    training, total = survey_dataset(experiment.data).training, 0.0
    for encoder, arrival in zip(training.schema.arrivals, training.train.arrivals, strict=True):
        if isinstance(getattr(encoder, "arrival", None), Pretrained):
            sources = [source for source in arrival.values[0] if source]
            few = list(map(Source.loaded, sources[:: max(1, len(sources) // sample)]))
            extract(encoder.arrival, True, few[:1])  # loads the backbone
            total += timed(extract, encoder.arrival, True, few) * len(sources) / len(few)
    return total


def speeds(path, sample):
    experiment = api.load_experiment(path)
    print(f"First load, which encodes what the cache lacks: {timed(load_dataset, experiment.data):.0f} s")
    start = timed(subprocess.check_call, [sys.executable, "-c", START, path])
    print(f"A new process, up to its first epoch: {start:.1f} s")
    trainer = NetworkTrainer([experiment], load_dataset(experiment.data).training)
    epoch = min(timed(trainer.train_epoch) for _ in range(2))
    torch.set_num_threads(experiment.train.threads)
    frozen = backbone_seconds(experiment, sample)
    print(
        f"An epoch: {epoch:.1f} s, and with the backbones {epoch + frozen:.0f} s ({1 + frozen / epoch:.0f}×)",
        flush=True,
    )


def accuracies(path, method, budget, folder):
    """Test accuracy by the kinds of arrival that a sample holds. `predict` on raw files must agree with it."""
    terminal, data = Terminal(folder), api.load_experiment(path).data
    status = terminal.json("search", path, "--method", method, "--budget", budget, "--study", "study")
    terminal.run("export", "study", "--out", "model")
    test = load_dataset(data).test
    chances = api.load_model(folder / "model").predictor.predict(test.arrivals)

    table = (pd.read_parquet if data.table.endswith("parquet") else pd.read_csv)(data.table)
    with tempfile.NamedTemporaryFile(suffix=".parquet", dir=Path(data.table).parent) as beside:
        table[table[data.split] == "test"].head(RAW_ROWS).to_parquet(beside.name)
        terminal.run("predict", "model", beside.name, "--out", "answers.parquet")
    raw = pd.read_parquet(folder / "answers.parquet").filter(regex="^p_").to_numpy()
    difference = np.abs(raw - chances[:RAW_ROWS].reshape(raw.shape)).max()
    assert difference < 1e-3, difference

    kinds, (rows, steps) = np.array([arrival.kind for arrival in data.arrivals]), np.nonzero(present := test.present)
    held = ["+".join(kinds[: step + 1][present[row, : step + 1]]) for row, step in zip(rows, steps, strict=True)]
    right = pd.Series(chances[rows, steps].argmax(1) == test.labels[rows])
    scores = right.groupby(held).agg(["mean", "size"]).sort_values("size", ascending=False)
    print(f"{method}: test reward {status['test_reward']:.3f}; raw files differ by {difference:.0e} at most")
    print(scores.head(8).round(3).to_string(header=False), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", type=lambda text: Path(text).resolve())
    parser.add_argument("--methods", nargs="*", default=["mwo", "mmcl"])
    parser.add_argument("--budget", type=int, default=5)
    parser.add_argument(
        "--sample", type=int, default=32, help="inputs of each arrival to time its backbone on; 0 skips"
    )
    args = parser.parse_args()
    if args.sample:
        speeds(args.experiment, args.sample)
    for method in args.methods:
        with tempfile.TemporaryDirectory() as folder:
            accuracies(args.experiment, method, args.budget, Path(folder))


if __name__ == "__main__":
    main()
