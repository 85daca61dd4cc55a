"""How busy a search keeps a cluster's slots, beside stock TuneBOHB and HyperBandForBOHB.

Usage: python -m benchmarks.slots [--slots N] [--budget N] [--only mmt-ray|stock]

Busy is the time spent in epochs, as a share of all slots' time from the first epoch to the start of the last trial.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import pandas as pd
import ray
from ConfigSpace import ConfigurationSpace
from ray import tune
from ray.tune.schedulers import HyperBandForBOHB
from ray.tune.search.bohb import TuneBOHB

from benchmarks.sleepers import StockSleeper
from mmt_ray import api
from tests.builders import write_experiment
from tests.services import ROOT

EPOCHS = 9


def ours(folder, slots, budget):
    settings = {"train.epochs": EPOCHS, "search.trainable": "benchmarks.sleepers:SleepingTrainable"}
    api.train(write_experiment(folder), out=folder / "model")
    api.search(write_experiment(folder, settings), budget=budget, store=folder / "store")


class Budget(tune.Stopper):
    def __init__(self, epochs):
        self.left = epochs

    def __call__(self, trial_id, result):
        self.left -= 1
        return False

    def stop_all(self):
        return self.left <= 0


def stock(folder, slots, budget):
    space = ConfigurationSpace(dict.fromkeys("abcd", (0.0, 1.0)))  # as many dimensions as ours has
    tune.run(
        StockSleeper, metric="reward", mode="max", num_samples=-1, reuse_actors=True, max_concurrent_trials=slots,
        search_alg=TuneBOHB(space, metric="reward", mode="max", seed=0),
        scheduler=HyperBandForBOHB(max_t=EPOCHS, reduction_factor=3),
        stop=Budget(budget * EPOCHS), storage_path=str(folder / "tune"), verbose=0,
    )  # fmt: skip


def measure(search, slots, budget):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ |= {"SLEEP_FOLDER": name, "PYTHONPATH": str(ROOT)}
        with ray.init("local", num_cpus=slots, include_dashboard=False, log_to_driver=False):
            started = time.perf_counter()
            search(folder, slots, budget)
            seconds = time.perf_counter() - started
        logs = [pd.read_csv(path, sep=" ", names=["trial", "start", "end"]) for path in folder.glob("*.log")]
    epochs = pd.concat(logs)
    first, last = epochs["start"].min(), epochs.groupby("trial")["start"].min().max()
    busy = (epochs["end"].clip(upper=last) - epochs["start"].clip(upper=last)).sum() / (slots * (last - first))
    return f"{busy:.1%} | {epochs['trial'].nunique()} | {len(epochs):,} | {seconds:.0f} s"


def main():
    searches = {"mmt-ray": ours, "stock": stock}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, default=16)
    parser.add_argument("--budget", type=int, default=200)
    parser.add_argument("--only", choices=searches)
    args = parser.parse_args()
    print("| Scheduler | Busy | Trials | Epochs | Whole search |\n|---|---|---|---|---|")
    for name in [args.only] if args.only else searches:
        print(f"| {name} | {measure(searches[name], args.slots, args.budget)} |", flush=True)


if __name__ == "__main__":
    main()
