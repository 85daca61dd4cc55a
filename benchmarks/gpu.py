"""Epochs per second of whole MWO searches on a GPU: ours, the first release's, and the plain recipe's.

Usage: python -m benchmarks.gpu EXPERIMENT --release DIRECTORY [--only NAME...] [--set KEY=VALUE]...

DIRECTORY holds the package `mmt_ray` of commit d34fd0b, with `trainables` and `search_spaces` copied into it. All three
run on this interpreter, one at a time. A start-up time is that of the same search at budget 1 with one epoch.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.processes import PEERS, print_table

BUDGETS = {"mmt-ray": 600, "first release": 100, "plain recipe": 15}
EPOCH_COUNT = 9


def time_search(name, arguments, budget, epoch_count):
    """Return the seconds that the process took, and its JSON result."""
    experiment, environment = str(arguments.experiment.resolve()), dict(os.environ)
    if name == "plain recipe":
        command = [str(PEERS / "plain_recipe.py"), "mwo", experiment, "--device=cuda", f"--epochs={epoch_count}"]
    else:
        settings = [
            "method=mwo",
            "train.device=cuda",
            "search.confirm=0",
            f"train.epochs={epoch_count}",
            *arguments.set,
        ]
        command = ["-m", "mmt_ray", "search", experiment, "--json", *(f"--set={setting}" for setting in settings)]
    if name == "first release":
        environment["PYTHONPATH"] = f"{arguments.release.resolve()}{os.pathsep}{environment.get('PYTHONPATH', '')}"
    with tempfile.TemporaryDirectory() as directory:
        started = time.perf_counter()
        process = subprocess.run(
            [sys.executable, *command, f"--budget={budget}"],
            cwd=directory,
            env=environment,
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - started
    if process.returncode:
        sys.exit(process.stderr)
    return seconds, json.loads(process.stdout.splitlines()[-1])


def measure_searches(arguments):
    our_rate = None
    for name in arguments.only:
        startup_seconds, _ = time_search(name, arguments, 1, 1)
        seconds, result = time_search(name, arguments, BUDGETS[name], EPOCH_COUNT)
        rate = result["epochs"] / seconds
        our_rate = rate if name == "mmt-ray" else our_rate
        times = f"{seconds:.1f} s", f"{startup_seconds:.1f} s", f"{rate:.1f}"
        yield [
            name,
            BUDGETS[name],
            result["epochs"],
            *times,
            f"{our_rate / rate:.1f}×" if our_rate else "",
            f"{result['test_reward']:.3f}",
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiment", type=Path)
    parser.add_argument("--release", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=BUDGETS, default=[*BUDGETS])
    parser.add_argument("--set", action="append", default=[], help="a setting for mmt-ray and the first release")
    arguments = parser.parse_args()
    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], check=True)
    headers = ["Search", "Budget", "Epochs", "Whole search", "Start-up", "Epochs/s", "Our lead", "Test reward"]
    print_table(headers, measure_searches(arguments))


if __name__ == "__main__":
    main()
