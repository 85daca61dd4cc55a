"""How soon the commands answer from a store that holds one study of many trials, on SQLite and on PostgreSQL.

Usage: python -m benchmarks.store [--trials N]
"""

import argparse
import os
import random
import tempfile
import time
from pathlib import Path
from statistics import median

from mmt_ray import api
from mmt_ray.store import tables
from mmt_ray.store.store import Store
from tests.builders import write_experiment
from tests.commands import Terminal
from tests.services import Postgres

COMMANDS = (["--help"], ["list"], ["status", "large"], ["best", "large"], ["trials", "large", "--json"])


def fill(url, folder, count):
    """Two trials in three stop at 3 epochs, and the third trains for 9."""
    generator = random.Random(0)
    with Store(url, create=True) as store:
        study = store.create("large", api.load_experiment(write_experiment(folder)), [(0, count)], "0" * 64, folder)
        trials, runs, results = [], [], []
        for n in range(count):
            state, epochs = ("stopped", 3) if n % 3 else ("complete", 9)
            config = {f"mwo.weights.{name}": generator.random() for name in ("intake", "labs", "scan")}
            standing = {"state": state, "epochs": epochs, "spent": epochs, "val_reward": generator.random()}
            trials.append({"study_id": study.id, "number": n, "config": config, "origin": "model", **standing})
            runs.append({"id": n, "study_id": study.id, "trial": n, "role": "search", "seed": 0, "length": 9})
            result = {"run_id": n, "val_reward": 0.5, "validations": [], "seconds": 1, "node": "", "recorded": 0}
            results += [result | {"epoch": epoch + 1} for epoch in range(epochs)]
        with store.engine.begin() as connection:
            for table, rows in ((tables.trials, trials), (tables.runs, runs), (tables.results, results)):
                connection.execute(table.insert(), rows)


def seconds(terminal, words):
    started = time.perf_counter()
    terminal.run(*words)
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    count = parser.parse_args().trials
    print("| Store | " + " | ".join(f"`{words[0]}`" for words in COMMANDS) + " |\n|---" + "|---" * len(COMMANDS) + "|")
    with tempfile.TemporaryDirectory() as name, Postgres() as postgres:
        os.environ |= postgres.environment
        for label, url in (("SQLite", f"{name}/store"), ("PostgreSQL", postgres.new_database())):
            fill(url, Path(name), count)
            terminal = Terminal(name, MMT_RAY_STORE=url)
            times = [median(seconds(terminal, words) for _ in range(3)) for words in COMMANDS]
            print(f"| {label} | " + " | ".join(f"{value:.2f} s" for value in times) + " |")


if __name__ == "__main__":
    main()
