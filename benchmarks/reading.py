"""How the time and memory of reading and encoding a table grow with its rows. Each size runs in its own process.

Usage: python -m benchmarks.reading FOLDER [--times N]

FOLDER holds experiment.yaml and its CSV table. The larger table repeats the rows. Equal cells are parsed once, so
both sizes are run again with numbers that hardly ever repeat.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from mmt_ray.data.dataset import load_dataset
from mmt_ray.experiment import load_experiment


def megabytes(name):
    """From Linux's account of this process. getrusage would count the parent's peak as well."""
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(data):
    before, started = megabytes("VmRSS"), time.process_time()
    load_dataset(data)
    return time.process_time() - started, megabytes("VmHWM") - before


def in_own_process(data):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, data).result()


def varied(frame, features):
    """With a different fourth to seventh decimal in each cell of the columns that hold over 20 different numbers."""
    random = np.random.default_rng(0)
    numbers = [name for name in features if frame[name].dtype.kind in "if" and frame[name].nunique() > 20]
    return frame.assign(**{name: (frame[name] + random.random(len(frame)) / 1000).round(7) for name in numbers})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--times", type=int, default=10)
    arguments = parser.parse_args()
    data = load_experiment(arguments.folder / "experiment.yaml").data
    cells, numbers = pd.read_csv(data.table, dtype=str, na_filter=False), pd.read_csv(data.table)
    print("| Table | Rows | CPU time | Peak memory, above the imports' |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for kind, frame in (("as given", cells), ("varied numbers", numbers)):
            figures = []
            for times in (1, arguments.times):
                rows = pd.concat([frame] * times)
                (rows if frame is cells else varied(rows, data.features)).to_csv(path, index=False)
                figures.append(in_own_process(data.model_copy(update={"table": str(path)})))
                (seconds, memory), (time_grew, memory_grew) = figures[-1], np.divide(figures[-1], figures[0])
                print(
                    f"| {kind} | {len(rows):,} | {seconds:.2f} s (×{time_grew:.1f}) "
                    f"| {memory:.0f} MB (×{memory_grew:.1f}) |"
                )


if __name__ == "__main__":
    main()
