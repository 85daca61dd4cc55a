"""Small tables for the tests of mmt_ray.data."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from mmt_ray.data.dataset import load_dataset
from mmt_ray.data.reading import read_table
from mmt_ray.errors import InputError
from mmt_ray.experiment.data import DataSettings, Spelling

quick = settings(
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)

ARRIVALS = [{"name": "intake", "columns": ["age", "complaint"]}, {"name": "labs", "columns": ["crp", "culture"]}]


def visits(rows=50):
    """Of every five rows, three train, one validates and one tests. Every fourth has no labs."""
    random, row = np.random.default_rng(0), np.arange(rows)
    labs = row % 4 != 3
    return pd.DataFrame(
        {
            "visit": [f"{n:03d}" for n in row],
            "age": random.integers(18, 90, rows),
            "complaint": np.resize(["chest pain", "fever, high", "Übelkeit"], rows),
            "crp": np.where(labs, random.uniform(-5, 2000, rows).round(2), np.nan),
            "culture": pd.Series(random.choice(["growth", "none"], rows)).where(labs),
            "admitted": np.resize(["no", "yes"], rows),
            "split": np.resize(["train", "train", "train", "val", "test"], rows),
        }
    )


def describe(table="visits.csv", **given):
    """The data section for `visits`."""
    return DataSettings(**{"table": str(table), "label": "admitted", "split": "split", "arrivals": ARRIVALS} | given)


def load(folder, content, **given):
    """The data set of a DataFrame saved as CSV, or of a file's text or bytes."""
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    path = folder / "visits.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_dataset(describe(path, **given))


def table_of(spelling=None, **columns):
    return read_table(pd.DataFrame(columns), spelling or Spelling(), list(columns))


def every(table):
    return np.ones(len(table), bool)


def contents(split):
    """All that a split holds, as plain lists."""
    arrays = [array for arrival in split.arrivals for array in (*arrival.values, arrival.frames)]
    return [array.tolist() for array in (*arrays, split.labels, split.weights, split.last_step)]


def all_contents(dataset):
    return [contents(split) for split in (dataset.training.train, dataset.training.val, dataset.test)]


def refusal(function, *args, **kwargs):
    """The message of the InputError that a call raises."""
    with pytest.raises(InputError) as caught:
        function(*args, **kwargs)
    return str(caught.value)
