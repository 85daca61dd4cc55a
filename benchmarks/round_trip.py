"""Each method on each case: search, then `best` into `train`, and `export` into `predict`, scored by peers/case.py.

Usage: python -m benchmarks.round_trip CASES [--budget N]
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.peers.case import load
from tests.commands import Terminal


def round_trip(experiment, method, budget, folder):
    terminal = Terminal(folder / "search")
    started = time.perf_counter()
    status = terminal.json("search", experiment, "--method", method, "--budget", budget, "--study", "study")
    seconds = time.perf_counter() - started

    elsewhere, case = Terminal(folder / "elsewhere", MMT_RAY_STORE=str(terminal.folder / ".mmt-ray")), load(experiment)
    (elsewhere.folder / "best.yaml").write_text(elsewhere.run("best", "study").out)
    assert elsewhere.json("train", "best.yaml")["val_reward"] == status["val_reward"]

    case.table.iloc[case.rows["test"]].to_csv(elsewhere.folder / "test.csv", index=False)
    elsewhere.run("export", "study", "--out", "model")
    elsewhere.run("predict", "model", "test.csv", "--out", "answers.csv")
    answers = pd.read_csv(elsewhere.folder / "answers.csv").sort_values(["step", "row"])
    shape = len(case.arrivals), -1, len(case.classes)
    scored = case.reward(answers[[f"p_{name}" for name in case.classes]].to_numpy().reshape(shape), "test")
    assert math.isclose(scored, status["test_reward"], rel_tol=1e-6), (scored, status["test_reward"])
    return f"{status['trials']} | {seconds:.0f} s | {status['val_reward']:.3f} | {status['test_reward']:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--budget", type=int, default=5)
    args = parser.parse_args()
    print("| Case | Method | Trials | Search | Validation reward | Test reward |\n|---|---|---|---|---|---|")
    for experiment in sorted(args.cases.resolve().glob("*/experiment.yaml")):
        for method in ("baseline", "mwo", "mmcl"):
            with tempfile.TemporaryDirectory() as folder:
                figures = round_trip(experiment, method, args.budget, Path(folder))
            print(f"| {experiment.parent.name} | {method} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
