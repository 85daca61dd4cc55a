"""Seeded inputs of any size for benchmarks/width.py. No default of the product was chosen on them."""

import json

import numpy as np
import pandas as pd
import yaml

NUMBERS = 6
WORDS = np.array(["amber", "birch", "cedar", "delta", "ember", "fjord"])
SAMPLE_RATE = 16_000
SIDE, CLIP = 112, 2


def arrivals_table(rows, arrivals):
    """Each arrival has six numbers and two categories, and tells a little of one risk. Later ones miss a fifth."""
    random = np.random.default_rng(0)
    columns, risk = {"id": np.arange(rows)}, random.normal(size=rows)
    for arrival in range(arrivals):
        values, codes = random.normal(size=(NUMBERS, rows)), random.integers(len(WORDS), size=(2, rows))
        risk += values[0] * values[1] + values[2] + (codes[0] == 0)
        missing = random.random(rows) < (0.2 if arrival else 0)
        for n, numbers in enumerate(values):
            columns[f"a{arrival}_n{n}"] = np.where(missing, np.nan, 10**n * np.exp(numbers / 2)).round(2)
        for n, own in enumerate(codes):
            columns[f"a{arrival}_c{n}"] = pd.Categorical.from_codes(np.where(missing, -1, own), WORDS)
    return pd.DataFrame(columns | {"label": (risk > np.median(risk)).astype(int)})


def write_arrivals(folder, rows, arrivals=3):
    import pyarrow as pa
    import pyarrow.csv

    table = arrivals_table(rows, arrivals)
    plain = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(table), folder / "table.csv", plain)
    table.to_parquet(folder / "table.parquet")
    named = [{"name": f"a{n}", "columns": [c for c in table if c.startswith(f"a{n}_")]} for n in range(arrivals)]
    _describe(folder, label="label", arrivals=named)


def write_streams(folder, rows):
    """Series of 100 hours in three streams of two channels, which wander. A third of the cells are missing."""
    random, hours = np.random.default_rng(0), 100
    series = max(2, rows // hours)
    values = random.normal(size=(series, hours, 6)).cumsum(1).reshape(-1, 6).round(2)
    table = pd.DataFrame(np.where(random.random(values.shape) < 1 / 3, np.nan, values), columns=list("uvwxyz"))
    times = np.tile(pd.date_range("2024-01-01", periods=hours, freq="h"), series)
    table.assign(id=np.arange(series).repeat(hours), time=times).to_csv(folder / "table.csv", index=False)
    streams = [{"name": pair, "columns": list(pair)} for pair in ("uv", "wx", "yz")]
    _describe(folder, time="time", streams=streams, forecast={"target": "u", "window": 12})


def write_media(folder, rows, kind):
    """In a cell, 200 numbers or 30 words. In a file, a second of sound, a picture or a clip of two."""
    from PIL import Image

    from examples.media.make import write_sound, write_video

    random, cells = np.random.default_rng(0), []
    for row in range(rows):
        signal = np.sin(np.arange(SAMPLE_RATE) * (0.1 + 0.1 * (row % 2))) + random.normal(0, 0.3, SAMPLE_RATE)
        pictures = random.integers(128 + 64 * (row % 2), size=(CLIP, SIDE, SIDE, 3), dtype=np.uint8)
        if kind == "series":
            cells.append(json.dumps(signal[:200].round(3).tolist()))
        elif kind == "text":
            cells.append(" ".join(random.choice(WORDS[row % 2 :], 30)))
        elif kind == "audio":
            write_sound(folder / f"{row}.wav", [signal / 4], SAMPLE_RATE)
        elif kind == "image":
            Image.fromarray(pictures[0]).save(folder / f"{row}.jpg")
        else:
            write_video(folder / f"{row}.mp4", pictures)
    cells = cells or [path.name for path in sorted(folder.iterdir(), key=lambda path: int(path.stem))]
    table = pd.DataFrame({"id": range(rows), "cell": cells, "label": np.arange(rows) % 2})
    table.to_csv(folder / "table.csv", index=False)
    size = {"size": SIDE} if kind in ("image", "video") else {}
    _describe(folder, label="label", arrivals=[{"name": "signal", "kind": kind, "column": "cell", **size}])


def _describe(folder, **data):
    experiment = {"name": "width", "data": {"table": "table.csv", "id": "id", **data}, "method": "baseline"}
    experiment |= {"train": {"epochs": 3, "device": "cpu"}, "search": {"confirm": 0}}
    (folder / "experiment.yaml").write_text(yaml.safe_dump(experiment))
