"""Every feature, through the command and through the Python API, on small and large inputs, beside a floor or a peer.

Usage: python -m benchmarks.width [--only NAME...] [--scale SHARE]

A command is a whole process; its peak memory is that of its largest process. An API call runs in a fresh process that
has torch and pandas imported. Each runs once, and times are wall times. Growth is the API call's, in time and in the
memory that it adds, from the line above. The last column is the floor over the API call's time, or else the
command's. For a network's training, it is the share of the machine's matrix-product rate that the whole call reaches.
Encoding includes one epoch of a tiny network, and needs the default backbones in the Hugging Face cache.
"""

import argparse
import functools
import importlib
import itertools
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks.processes import print_table

HEADERS = ["Feature", "Input", "Command", "Its peak", "API", "Growth: time, memory", "Floor or peer", "Its share"]
STREAM_MODELS = ["eflstm", "mfn", "grud", "mfn_grud", "cmfn"]
PRELOADED = ["benchmarks.floors", "benchmarks.reading", "mmt_ray.training.answers", "mmt_ray.training.network_trainer"]
TINY_MODEL = {"train.epochs": 1, "model.width": 8, "model.encoder_layers": 1, "model.decoder_layers": 1}


def apart(function, *arguments, **options):
    """Call "module:name" in a new process. This one stays small, since a command's peak includes its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_call, function, arguments, options).result()


def _call(function, arguments, options):
    module, name = function.split(":")
    return getattr(importlib.import_module(module), name)(*arguments, **options)


def timed_call(name, arguments, options):
    from benchmarks.floors import timed
    from benchmarks.reading import megabytes
    from mmt_ray import api

    before = megabytes("VmRSS")
    with tempfile.TemporaryDirectory() as os.environ["MMT_RAY_CACHE"]:
        return timed(getattr(api, name), *arguments, **options), megabytes("VmHWM") - before


def loaded_on_one_row(model, folder):
    import pandas as pd

    from benchmarks.floors import timed
    from mmt_ray import api

    model, row = api.load_model(model), pd.read_csv(folder / "table.csv")
    return median(timed(model.predict, row) for _ in range(200)), 0


def fill_stores(folder, trials):
    from benchmarks.store import fill
    from tests import histories

    fill(str(folder / "store"), folder, trials)
    histories.save(histories.history("large", trials=max(3, trials // 5), state="running"), str(folder / "report"))


def call(name, /, *arguments, **options):
    return apart("benchmarks.width:timed_call", name, arguments, options)


def floor(label, name, *arguments):
    return label, apart(f"benchmarks.floors:{name}", *arguments)


def python(*words):
    """Seconds and peak megabytes."""
    with tempfile.TemporaryFile("w+") as errors, tempfile.TemporaryDirectory() as cache:
        started, environment = time.perf_counter(), os.environ | {"MMT_RAY_CACHE": cache}
        words = [sys.executable, *map(str, words)]
        process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=errors, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            sys.exit(errors.read())
    return seconds, usage.ru_maxrss / 1024


def command(*words, settings=None):
    return python("-m", "mmt_ray", *words, *(f"--set={key}={value}" for key, value in (settings or {}).items()))


def spell(seconds):
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{1000 * seconds:.1f} ms"


def lines(feature, *measures):
    """Each measure is (input, command, API call, floor), and its input is ten times that of the one before."""
    for before, (size, whole, called, (label, least)) in itertools.pairwise([None, *measures]):
        growth = before and f"×{called[0] / before[2][0]:.1f}, {before[2][1]:.0f} to {called[1]:.0f} MB"
        by_command = [spell(whole[0]), f"{whole[1]:.0f} MB"] if whole else ["", ""]
        by_api, share = spell(called[0]) if called else "", f"{least / (called or whole)[0]:.1%}"
        yield [feature, size, *by_command, by_api, growth or "", f"{label}: {spell(least)}", share]


class Width:
    """Each public method gives the lines of one group of features."""

    def __init__(self, work, scale):
        self._work, self._scale, self._serial = work, scale, itertools.count()

    def _sizes(self, small, least=100):
        size = max(least, round(small * self._scale))
        return size, 10 * size

    def _new(self, suffix=""):
        return self._work / f"out{next(self._serial)}{suffix}"

    def _input(self, kind, *arguments):
        folder = self._work / "-".join(map(str, [kind, *arguments]))
        if not folder.exists():
            folder.mkdir()
            apart(f"benchmarks.synthetic:write_{kind}", folder, *arguments)
        return folder

    def _model(self, folder, **settings):
        call("train", folder / "experiment.yaml", out=(model := self._new()), settings={"train.epochs": 1} | settings)
        return model

    def _training(self, size, folder, settings, peer=None, by_command=True):
        file = folder / "experiment.yaml"
        whole = command("train", file, settings=settings) if by_command else None
        peer = peer or floor("its matrix products", "matrix_products", folder, settings)
        return size, whole, call("train", file, settings=settings), peer

    def _trainings(self, feature, kind, small, settings, peer=lambda folder: None, *arguments):
        """The command only adds its start to the call, so it runs on the larger input alone."""
        sizes, measures = self._sizes(small, 30 if kind == "media" else 100), []
        for rows in sizes:
            folder = self._input(kind, rows, *arguments)
            measures.append(self._training(f"{rows:,} rows", folder, settings, peer(folder), rows == sizes[1]))
        return lines(feature, *measures)

    def start(self):
        yield from lines("`--help`", ("", command("--help"), None, ("Python", python("-c", "pass")[0])))

    def check(self):
        for name, file, words, options in (
            ("check", "experiment.yaml", [], {}),
            ("init", "table.csv", ["--label", "label"], {"label": "label"}),
        ):
            measures = []
            for rows in self._sizes(10_000):
                path = self._input("arrivals", rows) / file
                peer = floor("pandas.read_csv", "pandas_reading", path.parent)
                measures.append((f"{rows:,} rows", command(name, path, *words), call(name, path, **options), peer))
            yield from lines(f"`{name}`", *measures)

    def methods(self):
        for method in ("baseline", "mwo", "mmcl"):
            yield from self._trainings(f"`train` OmniNet, {method}", "arrivals", 3000, {"method": method})

    def arrivals(self):
        rows = self._sizes(300)[0]
        measures = [self._training(f"{n} arrivals", self._input("arrivals", rows, n), {}, None, n > 2) for n in (2, 20)]
        yield from lines(f"`train` OmniNet, {rows:,} rows", *measures)

    def trees(self):
        peer = functools.partial(floor, "its boosting rounds", "boosting")
        yield from self._trainings("`train` trees", "arrivals", 1000, {"model.name": "trees"}, peer)

    def streams(self):
        for name in STREAM_MODELS:
            yield from self._trainings(f"`train` {name}", "streams", 1000, {"model.name": name, "train.epochs": 1})

    def media(self):
        for kind, rows in {"series": 200, "audio": 100, "text": 50, "image": 30, "video": 30}.items():
            bare = ("decoding", "decoding") if kind in ("series", "audio") else ("the backbone", "backbone_alone")
            peer = functools.partial(lambda bare, kind, folder: floor(*bare, folder, kind), bare, kind)
            yield from self._trainings(f"Encoding {kind}", "media", rows, TINY_MODEL, peer, kind)

    def predict(self):
        model, one = self._model(self._input("arrivals", self._sizes(300)[0])), self._input("arrivals", 1)

        def measure(rows, suffix, peer=None, by_command=True):
            table = self._input("arrivals", rows) / f"table{suffix}"
            whole = command("predict", model, table, "--out", self._new(suffix)) if by_command else None
            peer = peer or floor("forward passes", "forward_passes", model, table.parent)
            return f"{rows:,} × 26 cells", whole, call("predict_file", model, table, out=self._new(suffix)), peer

        bare = floor("a forward pass", "forward_passes", model, one, 200)
        loaded = apart("benchmarks.width:loaded_on_one_row", model, one)
        yield from lines("A loaded model", ("one row", None, loaded, bare))
        size, whole, called, _ = measure(1, ".csv", bare)
        yield from lines("`predict` CSV", (size, whole, None, ("import torch", python("-c", "import torch")[0])))
        yield from lines("`predict` CSV", (size, None, called, bare))
        small, large = self._sizes(10_000)
        yield from lines("`predict` CSV", measure(small, ".csv", by_command=False), measure(large, ".csv"))
        folder = self._input("arrivals", 10 * large)  # so long that the API call would only repeat the command's time
        whole = command("predict", model, folder / "table.csv", "--out", self._new(".csv"))
        bare = floor("forward passes", "forward_passes", model, folder)
        yield from lines("`predict` CSV", (f"{10 * large:,} × 26 cells", whole, None, bare))
        yield from lines("`predict` Parquet", measure(large, ".parquet", by_command=False))

    def impute(self):
        model, measures = self._model(self._input("streams", self._sizes(200)[0])), []
        for rows in self._sizes(500, 200):
            table = self._input("streams", rows) / "table.csv"
            whole = command("impute", model, table, "--out", self._new(".csv"))
            called = call("impute", model, table, out=self._new(".csv"))
            measures.append((f"{rows:,} rows", whole, called, floor("forward passes", "imputing", model, table)))
        yield from lines("`impute`", *measures)

    def search(self):
        file, store = self._input("arrivals", self._sizes(300)[0]) / "experiment.yaml", self._new()
        ray, at, large = floor("starting Ray", "ray_starting"), ["--store", store], 10

        def search(study, budget):
            return call("search", file, method="mwo", budget=budget, study=study, store=store)

        whole = command("search", file, "--method=mwo", f"--budget={large}", "--study=c", *at)
        small = f"budget {large // 10}", None, search("a", large // 10), ray
        yield from lines("`search` mwo", small, (f"budget {large}", whole, search("b", large), ray))
        whole = command("resume", "c", f"--budget={large + 1}", *at)
        yield from lines("`resume`", ("budget + 1", whole, call("resume", "b", budget=large + 1, store=store), ray))
        whole = command("export", "c", "--out", self._new(), *at)
        copying = floor("copying its files", "copying", self._model(file.parent))
        yield from lines("`export`", ("", whole, call("export", "b", out=self._new(), store=store), copying))
        whole, called = command("auto", file, "--budget=3", *at), call("auto", file, budget=3, store=store)
        yield from lines("`auto`", ("budget 3", whole, called, ray))
        twin = shutil.copytree(store, self._new())  # stored runs would be used again
        whole = command("compare", "a", "b", "--seeds=2", *at)
        yield from lines("`compare`", ("2 seeds", whole, call("compare", ["a", "b"], seeds=2, store=twin), ray))

    def store(self):
        folders = {trials: self._new() for trials in self._sizes(1000, 15)}
        for trials, folder in folders.items():
            apart("benchmarks.width:fill_stores", folder, trials)

        def measure(trials, store, table, words, name, *arguments, **options):
            whole, called = command(*words, "--store", store), call(name, *arguments, store=store, **options)
            return f"{trials:,} trials", whole, called, floor(f"SQLite's {table}", "sqlite_reading", store, table)

        for name, *words in (["list"], ["status", "large"], ["best", "large"], ["trials", "large"]):
            asked = ("trials", [name, *words, "--json"], "list_studies" if name == "list" else name, *words)
            yield from lines(f"`{name}`", *(measure(n, folder / "store", *asked) for n, folder in folders.items()))
        asked = ("results", ["report", "large", "--out", page := self._new(".html")], "report", "large")
        measures = [measure(n // 5, folder / "report", *asked, out=page) for n, folder in folders.items()]
        yield from lines("`report`", *measures)


def main():
    names = [name for name in vars(Width) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--scale", type=float, default=1, help="of the inputs' sizes; 0.01 just tries everything")
    arguments, started = parser.parse_args(), time.perf_counter()
    multiprocessing.set_forkserver_preload(PRELOADED)
    with tempfile.TemporaryDirectory() as work:
        width = Width(Path(work), arguments.scale)
        for name in arguments.only:
            print_table(HEADERS, getattr(width, name)())
    full, half = (apart("benchmarks.floors:product_rate", dtype) / 1e9 for dtype in ("float32", "bfloat16"))
    print(
        f"One thread multiplies matrices at {full:.0f} GFLOP/s in fp32, which the floors use, and {half:.0f} in bf16."
    )
    print(f"All this took {time.perf_counter() - started:.0f} s.")


if __name__ == "__main__":
    main()
