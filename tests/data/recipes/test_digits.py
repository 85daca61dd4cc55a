import numpy as np
import pytest
from PIL import Image

from mmt_ray import api
from tests.data.recipes import downloads as d
from tests.data.recipes.downloads import packed, prepared, unpacked


def top_rows(table, folder):
    return np.array([np.asarray(Image.open(folder / cell))[0, :4] for cell in table["picture"]])


def test_each_recording_gets_its_own_picture_of_its_digit(tmp_path):
    source = unpacked(tmp_path / "in", d.mnist("t10k", 500, mark=1))
    packed(source / "recordings.tar.xz", d.fsdd())
    summary, table, experiment = prepared("digits", source, tmp_path / "out")
    names = [(tmp_path / "out" / cell).read_text() for cell in table["speech"]]
    assert sorted(names) == sorted(d.fsdd())
    digits, _, takes = zip(*(name[len("recordings/") : -len(".wav")].split("_") for name in names), strict=True)
    pictures = top_rows(table, tmp_path / "out")
    assert list(digits) == table["label"].tolist() == [str(digit) for digit in pictures[:, 0]]
    assert len(np.unique(pictures, axis=0)) == 140
    assert [int(take) <= 4 for take in takes] == (table["split"] == "test").tolist()
    assert summary.splits == {"train": 80, "val": 10, "test": 50}
    assert [arrival.kind for arrival in experiment.data.arrivals] == ["audio", "image"]


def test_with_all_of_mnist_its_test_pictures_make_the_test_split(tmp_path):
    fashion = {f"FashionMNIST/{name}": content for name, content in d.mnist("t10k", 50, mark=9).items()}
    source = unpacked(tmp_path / "in", fashion | d.fsdd())
    unpacked(source / "MNIST", d.mnist("train", 90, mark=0) | d.mnist("t10k", 50, mark=1))
    summary, table, _ = prepared("digits", source, tmp_path / "out", instances=70)
    assert top_rows(table, tmp_path / "out")[:, 1].tolist() == (table["split"] == "test").tolist()
    assert summary.instances == 70
    assert summary.splits == pytest.approx({"train": 40, "val": 5, "test": 25}, abs=5)


@pytest.mark.parametrize(
    ("changed", "instances", "message"),
    [
        ({}, 141, "give 140 instances, not 141"),
        ({}, 2, "split would be empty"),
        (d.mnist("t10k", 100, mark=1), None, "too few pictures"),
        ({"t10k-labels.idx1-ubyte": d.mnist("t10k", 9, 1)["t10k-labels.idx1-ubyte"]}, None, "one label for each"),
        ({"t10k-labels.idx1-ubyte": d.mnist("t10k", 9, 1)["t10k-labels.idx1-ubyte"][:-1]}, None, "its size is not"),
        ({"t10k-images-idx3-ubyte.gz": "<html>"}, None, "not an IDX file"),
    ],
)
def test_sources_that_fall_short_leave_nothing_behind(tmp_path, changed, instances, message):
    source = unpacked(tmp_path / "in", d.mnist("t10k", 500, mark=1) | changed)
    packed(source / "fsdd.zip", d.fsdd())
    with pytest.raises(api.InputError, match=message):
        api.prepare("digits", source, out=tmp_path / "out", instances=instances)
    assert list(tmp_path.iterdir()) == [source]
