"""Small stand-ins for the public data sets, laid out as their makers lay them out. Each is {name: content}."""

import gzip
import io
import json
import struct
import tarfile
import zipfile

import numpy as np
import pandas as pd

from mmt_ray import api

CIFAR = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
START = 1_500_000_000_000


def unpacked(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(_bytes(content))
    return folder


def packed(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in contents.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(path, f"w:{path.suffix[1:]}") as archive:
        for name, content in contents.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(_bytes(content))
            archive.addfile(entry, io.BytesIO(_bytes(content)))
    return path


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


def prepared(name, source, out, **options):
    """The summary, the table and the experiment."""
    summary = api.prepare(name, source, out=out, **options)
    return summary, pd.read_parquet(summary.table), api.load_experiment(summary.experiment)


def cifar_folders(train=12, test=4):
    """A recipe never decodes these, so each file just holds its own name."""
    counts = {"train": train, "test": test}
    names = [f"{split}/{name}/{n:04}.jpg" for split in counts for name in CIFAR for n in range(counts[split])]
    return {name: name for name in names}


def cifar_planes(test, count):
    """Labels and rows of red, green and blue planes. Red tells the class, green the split, blue the place."""
    labels = np.arange(count) % 10
    blue = np.arange(1024) // 32
    rows = [np.r_[np.full(1024, label), np.full(1024, 100 * test + n), blue] for n, label in enumerate(labels)]
    return labels, np.array(rows, np.uint8)


def cifar_binary():
    batches = {"data_batch_1": cifar_planes(False, 80), "test_batch": cifar_planes(True, 20)}
    return {
        f"cifar-10-batches-bin/{name}.bin": np.column_stack(batch).astype(np.uint8).tobytes()
        for name, batch in batches.items()
    }


def cifar_python():
    batches = {"data_batch_1": cifar_planes(False, 80), "test_batch": cifar_planes(True, 20)}
    return {f"cifar-10-batches-py/{name}": _python2_pickle(*batch) for name, batch in batches.items()}


def _python2_pickle(labels, rows):
    """{"data": rows, "labels": labels} in the opcodes of Python 2, which wrote the release."""
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        + b"(K\x01M%bM%b\x86" % (struct.pack("<H", rows.shape[0]), struct.pack("<H", rows.shape[1]))
        + b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        + b"\x89T%b%btb" % (struct.pack("<I", rows.size), rows.tobytes())
    )
    return b"\x80\x02}(U\x04data%bU\x06labels](%beu." % (array, b"".join(b"K%c" % int(label) for label in labels))


def imdb(train=60, test=20):
    counts = {"train": train, "test": test}
    return {
        f"aclImdb/{split}/{side}/{n}_{rating}.txt": f"-{split} {side} {n}<br /><br />café"
        for split in counts
        for side, rating in (("pos", 10), ("neg", 2))
        for n in range(counts[split])
    } | {"aclImdb/train/unsup/0_0.txt": "no label", "aclImdb/train/urls_pos.txt": "not a review"}


def hmdb(actions=("walk", "golf"), films=10, clips=2):
    """Each film has clips of every action."""
    names = [
        f"hmdb51/{action}/Film_{film}_{action}_f_cm_np1_le_med_{n}.avi"
        for action in actions
        for film in range(films)
        for n in range(clips)
    ]
    return {name: name for name in names}


def fsdd(takes=14):
    names = [f"recordings/{digit}_ann_{take}.wav" for digit in range(10) for take in range(takes)]
    return {name: name for name in names}


def mnist(part, count, mark):
    """The top row of a picture holds its digit, the `mark` of its part, and its number."""
    labels = np.arange(count) % 10
    images = np.zeros((count, 28, 28), np.uint8)
    images[:, 0, :4] = np.column_stack([labels, np.full(count, mark), *np.divmod(np.arange(count), 256)])
    return {
        f"{part}-images-idx3-ubyte.gz": gzip.compress(struct.pack(">4I", 2051, count, 28, 28) + images.tobytes()),
        f"{part}-labels.idx1-ubyte": struct.pack(">2I", 2049, count) + labels.astype(np.uint8).tobytes(),
    }


def ride(speed=10.0, course=90.0, seconds=40, **keys):
    """An info file with a fix each second. `speed` and `course` are numbers, or functions of the second."""
    speed_at, course_at = (v if callable(v) else lambda _, v=v: v for v in (speed, course))
    fixes = [
        {
            "timestamp": START + 1000 * s,
            "latitude": 40.7,
            "longitude": -74,
            "speed": speed_at(s),
            "course": course_at(s),
        }
        for s in range(seconds + 1)
    ]
    return {"startTime": START, "endTime": START + 1000 * seconds, "timelapse": False, "locations": fixes} | keys


def bdd(rides):
    """From {(split, name): info}."""
    contents = {}
    for (split, name), info in rides.items():
        contents[f"bdd100k/info/100k/{split}/{name}.json"] = info if isinstance(info, str) else json.dumps(info)
        contents[f"bdd100k/videos/100k/{split}/{name}.mov"] = name
    return contents
