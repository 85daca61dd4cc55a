"""CPU seconds of a training epoch of the stream models, beside PyPOTS's GRU-D and an MFN that loops over time steps.

Usage: python -m benchmarks.cells [--pypots PYTHON] [--batch N...] [--width N] [--cases N] [--epochs N] [--models M...]

PYTHON is the interpreter of an environment that has PyPOTS. The data is random, and shaped like PhysioNet 2012. All
run on one thread, and each figure is the quickest epoch after the first. Ours is the product's whole loop, with its
search for gaps and a validation on a few cases; the peers get their gaps prepared beforehand.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.peers.looped_mfn import LoopedMfn
from mmt_ray.data.dataset import load_dataset
from mmt_ray.experiment import validate, with_settings
from mmt_ray.training.heap import KEPT_BYTES
from mmt_ray.training.runs import build_trainer

PYPOTS = Path(__file__).with_name("peers") / "pypots_grud.py"
MODELS = ["eflstm", "grud", "mfn", "mfn_grud", "cmfn"]
PERIODS, HELD_OUT = 48, 8
STREAMS = {"general": (4, 0.0), "vitals": (7, 0.4), "labs": (30, 0.9)}
"""Channels, and the share of cells that are missing."""


def write_cases(folder, cases):
    random, ids = np.random.default_rng(0), np.arange(cases + 2 * HELD_OUT)
    table = {"id": ids.repeat(PERIODS), "time": np.tile([f"{hour:02}:00" for hour in range(PERIODS)], len(ids))}
    streams, rows = [], len(ids) * PERIODS
    for name, (channels, missing) in STREAMS.items():
        streams.append({"name": name, "columns": [f"{name}{number}" for number in range(channels)]})
        for column in streams[-1]["columns"]:
            table[column] = np.where(random.random(rows) < missing, np.nan, random.normal(size=rows).round(1))
    pd.DataFrame(table).to_parquet(folder / "table.parquet")
    split = ["train"] * cases + ["val"] * HELD_OUT + ["test"] * HELD_OUT
    pd.DataFrame({"id": ids, "label": ids % 2, "split": split}).to_csv(folder / "labels.csv", index=False)
    data = {"table": str(folder / "table.parquet"), "labels": str(folder / "labels.csv"), "streams": streams}
    data |= {"id": "id", "time": "time", "label": "label", "split": "split", "predict_at": [f"{PERIODS}h"]}
    return validate({"data": data, "method": "baseline", "train": {"device": "cpu"}})


def looped_mfn(values, labels, width, batch):
    network = LoopedMfn([channels for channels, _ in STREAMS.values()], width, 2)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    x, y = torch.tensor(values).nan_to_num(), torch.tensor(labels)

    def epoch():
        for rows in torch.randperm(len(x)).split(batch):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(x[rows]), y[rows]).backward()
            optimiser.step()

    return epoch


def quickest(epochs, count):
    """They take turns, so that a change in the machine's load meets all alike."""
    seconds = {name: [] for name in epochs}
    for _ in range(count + 1):
        for name, epoch in epochs.items():
            started = time.process_time()
            epoch()
            seconds[name].append(time.process_time() - started)
    return {name: min(each[1:]) for name, each in seconds.items()}


def pypots(python, folder, *sizes):
    command = [Path(python).absolute(), PYPOTS, folder / "data.npz", *map(str, sizes)]
    environment = os.environ | {"HOME": str(folder), "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    environment |= {"MALLOC_TRIM_THRESHOLD_": str(KEPT_BYTES), "MALLOC_MMAP_THRESHOLD_": str(2**25)}  # as ours
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return float(done.stdout.split()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pypots")
    parser.add_argument("--batch", type=int, nargs="+", default=[128, 32])
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--cases", type=int, default=1024)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--models", nargs="+", default=MODELS)
    options = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        experiment = write_cases(folder, options.cases)
        data = load_dataset(experiment.data).training
        values, labels = np.asarray(data.train.arrivals[0].values[0]), data.train.labels.astype(np.int64)
        np.savez(folder / "data.npz", X=values, y=labels)
        print("| Batch | Model | Seconds | Peer | Its seconds | Ratio |\n|---|---|---|---|---|---|")
        for batch in options.batch:
            settings = {"model.width": options.width, "train.batch_size": batch, "train.epochs": options.epochs + 1}
            epochs = {
                model: build_trainer([with_settings(experiment, {"model.name": model} | settings)], data).train_epoch
                for model in options.models
            }
            if "mfn" in epochs:
                epochs["loop"] = looped_mfn(values, labels, options.width, batch)
            seconds = quickest(epochs, options.epochs)
            if options.pypots and "grud" in epochs:
                seconds["PyPOTS"] = pypots(options.pypots, folder, options.width, batch, options.epochs)
            for model in options.models:
                peer, ours = {"grud": "PyPOTS", "mfn": "loop"}.get(model), seconds[model]
                beside = f"{peer} | {seconds[peer]:.2f} | {seconds[peer] / ours:.1f}×" if peer in seconds else "| |"
                print(f"| {batch} | {model} | {ours:.2f} | {beside} |", flush=True)


if __name__ == "__main__":
    main()
