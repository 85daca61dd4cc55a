"""Whole searches beside those of the first release: whole processes, one at a time, with the same arguments.

Usage: python -m benchmarks.release CASES overhead|default --python RELEASE_PYTHON --work DIRECTORY [--seeds N]

RELEASE_PYTHON belongs to an environment with commit d34fd0b. `overhead` is bound by operator dispatch on a CPU, as the
default size is on a GPU: the first 540 rows of `thyroid` at width 8 and budget 400. `default` is every case at the
default size and budget, in fp32 and without confirmation.
"""

import itertools
import shutil
from statistics import mean

from benchmarks.processes import Processes, cases_in, parser_for, print_table
from benchmarks.speed import SEARCH_SETTINGS

OVERHEAD_ROW_COUNT = 540
OVERHEAD_SETTINGS = ["model.width=8", "model.feed_forward=16", "search.confirm=0", "search.budget=400"]


def write_overhead_case(experiment, directory):
    directory.mkdir(exist_ok=True)
    with experiment.with_name("table.csv").open() as table:
        (directory / "table.csv").write_text("".join(itertools.islice(table, 1 + OVERHEAD_ROW_COUNT)))
    return shutil.copyfile(experiment, directory / experiment.name)


def list_searches(arguments):
    """Return the experiment and the settings of each search, by name."""
    cases = cases_in(arguments.cases)
    if arguments.size == "default":
        return {name: (experiment, SEARCH_SETTINGS) for name, experiment in cases.items()}
    experiment = write_overhead_case(cases["thyroid"], arguments.work.resolve() / "overhead")
    return {method: (experiment, [*OVERHEAD_SETTINGS, f"method={method}"]) for method in ("mwo", "mmcl")}


def main():
    parser = parser_for(__doc__)
    parser.add_argument("size", choices=["overhead", "default"])
    parser.add_argument("--python", required=True, help="the interpreter of the release's environment")
    arguments = parser.parse_args()
    processes, rows, speedups, gains = Processes(arguments.work), [], [], []
    for name, (experiment, settings) in list_searches(arguments).items():
        released, current = [], []
        for seed in range(arguments.seeds):
            released.append(processes.ours("search", experiment, seed, *settings, python=arguments.python))
            current.append(processes.ours("search", experiment, seed, *settings))
        (old_seconds, old_reward), (seconds, reward) = (map(mean, zip(*o, strict=True)) for o in (released, current))
        speedups.append(old_seconds / seconds)
        gains.append(reward / old_reward - 1)
        cells = f"{old_seconds:.1f} s, {old_reward:.3f}", f"{seconds:.1f} s, {reward:.3f}"
        rows.append([name, *cells, f"{speedups[-1]:.2f}×", f"{gains[-1]:+.1%}"])
    rows.append(["mean", "", "", f"{mean(speedups):.2f}×", f"{mean(gains):+.1%}"])
    print_table(["Search", "First release", "Now", "Speedup", "Test reward"], rows)


if __name__ == "__main__":
    main()
