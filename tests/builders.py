"""A small staged table, and an experiment on it that trains in well under a second."""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from mmt_ray.experiment import validate, with_settings

ARRIVALS = {"intake": ["age", "ward"], "labs": ["marker", "grade"], "scan": ["size"]}

EXPERIMENT = {
    "name": "tiny",
    "data": {
        "table": "table.csv",
        "label": "outcome",
        "id": "id",
        "split": "split",
        "arrivals": [{"name": name, "columns": columns} for name, columns in ARRIVALS.items()],
    },
    "model": {"width": 8, "encoder_layers": 1, "decoder_layers": 1, "heads": 2, "feed_forward": 16, "bins": 4},
    "train": {"epochs": 3, "learning_rate": 0.01, "device": "cpu"},
    "mmcl": {"fisher_samples": 16},
    "search": {"budget": 3, "confirm": 0},
}


def staged_table(rows=400, seed=0):
    """Cases whose three arrivals each tell more of one hidden risk. Of every five rows, three train.

    `labs` is missing for about 20% and `scan` for about 30%, and `age` and `grade` have gaps of their own.
    There are three labels: `outcome` (yes, no), `severity` (mild, moderate, severe) and `cost` (a number).
    """
    random = np.random.default_rng(seed)
    age, marker, size = random.normal(size=(3, rows))
    ward, grade = random.integers(3, size=rows), random.integers(2, size=rows)
    risk = age + 0.5 * (ward - 1) + marker + (grade - 0.5) + size + 0.1 * random.normal(size=rows)
    table = pd.DataFrame(
        {
            "id": [f"case-{row:04}" for row in range(rows)],
            "split": np.resize(["train", "train", "train", "val", "test"], rows),
            "age": (50 + 12 * age).round(1),
            "ward": np.array(["east", "north", "west"])[ward],
            "marker": np.exp(marker).round(3),
            "grade": np.array(["low", "high"])[grade],
            "size": (20 + 4 * size).round(2),
            "outcome": np.where(risk > 0, "yes", "no"),
            "severity": np.array(["mild", "moderate", "severe"])[np.digitize(risk, [-0.8, 0.8])],
            "cost": (1000 + 100 * risk).round(2),
        }
    )
    for columns, share in ((ARRIVALS["labs"], 0.2), (ARRIVALS["scan"], 0.3), (["age"], 0.05), (["grade"], 0.05)):
        table.loc[random.random(rows) < share, columns] = np.nan
    return table


def write_experiment(folder, settings=None, table=None):
    """Write `table.csv` and `experiment.yaml` into a folder, and return the latter's path.

    `settings` are overrides by dotted key, such as {"method": "mmcl", "data.label": "cost"}. They must be valid:
    to test bad input, pass it to the function under test. `table` replaces `staged_table()`.
    """
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (staged_table() if table is None else table).to_csv(folder / "table.csv", index=False)
    experiment = with_settings(validate(EXPERIMENT), settings or {})
    path = folder / "experiment.yaml"
    values = experiment.model_dump(mode="json", exclude_defaults=True)
    if experiment.model.name != "omninet":  # each settings class has its own default name, which the dump omits
        values["model"] = {"name": experiment.model.name} | values.get("model", {})
    path.write_text(yaml.safe_dump(values, sort_keys=False))
    return path
