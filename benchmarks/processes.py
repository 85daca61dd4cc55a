"""Whole processes on the cases, timed one at a time. The work folder keeps each outcome, so a benchmark resumes."""

import argparse
import itertools
import json
import shelve
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

PEERS = Path(__file__).with_name("peers")


class Outcome(NamedTuple):
    seconds: float
    reward: float


def resuming_parser(description):
    """The options of every benchmark that repeats over seeds and keeps its outcomes."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work", type=Path, required=True, help="keeps what is done; use a new one for other settings")
    parser.add_argument("--seeds", type=int, default=3)
    return parser


def parser_for(description):
    parser = resuming_parser(description)
    parser.add_argument("cases", type=Path, help="a folder of folders, each with an experiment.yaml")
    return parser


def cases_in(folder):
    return {path.parent.name: path for path in sorted(folder.resolve().glob("*/experiment.yaml"))}


def print_table(headers, rows):
    for row in itertools.chain([headers, ["---"] * len(headers)], rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


class Processes:
    def __init__(self, work):
        work.mkdir(parents=True, exist_ok=True)
        self.record = str(work / "processes")

    def ours(self, command, experiment, seed, *settings, before=(), python=sys.executable):
        options = ["--seed", seed, "--json", *(f"--set={setting}" for setting in settings)]
        return self.run(*before, python, "-m", "mmt_ray", command, experiment, *options)

    def peer(self, script, *arguments, python=sys.executable):
        return self.run(python, PEERS / script, *arguments)

    def run(self, *arguments):
        arguments = [*map(str, arguments)]
        key = " ".join(argument.removeprefix(str(PEERS)) for argument in arguments)
        with shelve.open(self.record) as record:
            if key not in record:
                record[key] = tuple(_timed(arguments))
                print(key, record[key], file=sys.stderr, flush=True)
            return Outcome(*record[key])


def _timed(arguments):
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True)
        seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(done.stderr)
    return Outcome(seconds, json.loads(done.stdout.splitlines()[-1])["test_reward"])
