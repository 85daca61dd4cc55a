"""Write made-up pump inspections, in which each kind of arrival hints at the fault. Needs the media extra.

Usage: python examples/media/make.py FOLDER
"""

import json
import shutil
import sys
from pathlib import Path

import av
import numpy as np
import pandas as pd
from PIL import Image

NOTES = (["runs smoothly", "quiet and dry", "nothing to report"], ["leaks oil", "rattles loudly", "smells burnt"])


def write_sound(path, samples, rate=16_000, codec="pcm_s16le"):
    """`samples` is (channel, time), from -1 to 1."""
    layout = "mono" if len(samples) == 1 else "stereo"
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples, np.float32), "fltp", layout)
        frame.sample_rate = rate
        file.mux(stream.encode(frame) + stream.encode())


def write_video(path, pictures, rate=10, codec="mpeg4"):
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, rate, width=pictures[0].shape[1], height=pictures[0].shape[0])
        for picture in pictures:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        file.mux(stream.encode())


def picture(random, rusty):
    return np.clip(random.normal([170, 90, 40] if rusty else [110, 120, 130], 20, (32, 32, 3)), 0, 255).astype("uint8")


def make(folder, cases=300):
    random, rows = np.random.default_rng(0), []
    (folder / "files").mkdir(parents=True, exist_ok=True)
    for n in range(cases):
        faulty = n % 2
        note, shaking, pitch, photo, film = (faulty if random.random() < 0.9 else 1 - faulty for _ in range(5))
        seconds = np.arange(random.integers(3000, 8000)) / 16_000
        write_sound(folder / f"files/{n}.wav", [0.5 * np.sin(2 * np.pi * (300 + 600 * pitch) * seconds)])
        Image.fromarray(picture(random, photo)).save(folder / f"files/{n}.png")
        write_video(folder / f"files/{n}.mp4", [picture(random, film) for _ in range(random.integers(1, 5))])
        arrivals = {
            "note": random.choice(NOTES[note]),
            "vibration": json.dumps(random.normal(shaking, 0.3, random.integers(3, 9)).round(2).tolist()),
            "hum": f"files/{n}.wav",
            "photo": f"files/{n}.png",
            "film": f"files/{n}.mp4",
        }
        came = {name: cell for name, cell in arrivals.items() if random.random() < 0.8}
        rows.append({"pump": f"P{n:03}", "faulty": faulty, "age": random.integers(20) + 3 * faulty, **came})
    pd.DataFrame(rows).to_csv(folder / "pumps.csv", index=False)
    return Path(shutil.copy(Path(__file__).with_name("experiment.yaml"), folder))


if __name__ == "__main__":
    print("Next: mmt-ray search", make(Path(sys.argv[1])))
