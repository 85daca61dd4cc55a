"""From a table's cells to cached features, on series, which need no backbone."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mmt_ray.data.dataset import check_media, load_dataset, survey_dataset, with_features
from mmt_ray.data.media import extraction
from mmt_ray.data.media.cache import Cache
from mmt_ray.data.media.encoder import Workshop
from mmt_ray.errors import InputError
from mmt_ray.experiment.data import DataSettings

SPLITS = ["train"] * 4 + ["val"] * 2 + ["test"] * 2
SERIES = [[1, 2, 3], None, [5], [1, 2, 3], [7, 8], None, [900], [9, 9]]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MMT_RAY_CACHE", str(tmp_path / "cache"))


def settings(folder, cells, name="table.csv"):
    frame = pd.DataFrame({"split": SPLITS, "y": [0, 1] * 4, "s": cells})
    (frame.to_parquet if name.endswith("parquet") else frame.to_csv)(folder / name)
    arrivals = [{"name": "signal", "kind": "series", "column": "s"}]
    return DataSettings(table=str(folder / name), label="y", split="split", arrivals=arrivals)


def in_files(folder, series=SERIES):
    (folder / "some files").mkdir(parents=True, exist_ok=True)
    for n, values in enumerate(series):
        np.save(folder / f"some files/{n}.npy", values or [])
    return settings(folder, [values and f"some files/{n}.npy" for n, values in enumerate(series)])


def read(dataset):
    arrivals = [split.arrivals[0] for split in dataset.splits]
    return [
        row[:n, 0, 0].tolist() or None for a in arrivals for row, n in zip(a.values[0].read(), a.frames, strict=True)
    ]


class Counting:
    """An executor that counts the sources that it is given, and can be interrupted."""

    def __init__(self, most=np.inf):
        self.done, self.most = 0, most

    def __call__(self, work, chunks):
        for chunk in chunks:
            if self.done >= self.most:
                raise KeyboardInterrupt
            self.done += len(chunk)
            yield work(chunk)


def encoded(data, executor=None):
    with_features(survey_dataset(data), Workshop(executor=(executor := executor or Counting())))
    return executor.done


def test_files_json_and_parquet_lists_give_each_row_its_own_series(tmp_path):
    as_json = settings(tmp_path, [values and json.dumps(values) for values in SERIES], "json.csv")
    in_files(tmp_path)
    typed = [values and f" .\\some files\\{n}.npy " for n, values in enumerate(SERIES)]
    others = [settings(tmp_path, SERIES, "lists.parquet"), settings(tmp_path, typed, "windows.csv")]
    for data in (as_json, in_files(tmp_path), *others):
        assert read(load_dataset(data)) == SERIES


def test_the_statistics_come_from_the_training_rows_and_trials_get_no_test_row(tmp_path):
    training = load_dataset(in_files(tmp_path)).training
    [encoder] = training.schema.arrivals
    assert (encoder.mean, encoder.scale) == ([[2.75]], [[pytest.approx(np.std([1, 2, 3, 5]))]])
    sent = pickle.loads(pickle.dumps(training))
    assert not any(900 in split.arrivals[0].values[0].pack.frames for split in (sent.train, sent.val))


def test_content_is_encoded_once_whatever_its_name_and_again_when_it_changes(tmp_path):
    assert encoded(in_files(tmp_path / "a")) == 5
    assert encoded(in_files(tmp_path / "b")) == 0
    before = survey_dataset(in_files(tmp_path / "b")).fingerprint
    changed = in_files(tmp_path / "b", [[4, 4, 4], *SERIES[1:]])
    assert encoded(changed) == 1
    assert read(load_dataset(changed))[0] == [4, 4, 4]
    with pytest.raises(InputError, match="or a file that it names, has changed"):
        survey_dataset(changed, before)


def test_an_interrupted_encoding_goes_on_where_it_stopped(tmp_path, monkeypatch):
    monkeypatch.setitem(extraction.KINDS, "series", replace(extraction.KINDS["series"], chunk=2))
    with pytest.raises(KeyboardInterrupt):
        encoded(in_files(tmp_path), Counting(most=2))
    assert encoded(in_files(tmp_path)) == 3
    assert read(load_dataset(in_files(tmp_path))) == SERIES


def test_a_chunk_is_bounded_in_bytes_and_parts_of_one_file_share_them(tmp_path, monkeypatch):
    monkeypatch.setattr(extraction, "CHUNK_BYTES", 100)
    first, second = (s for s in survey_dataset(in_files(tmp_path)).training.train.arrivals[0].values[0][:3] if s)
    [one, two, three], [four] = extraction.chunks([first, first, first, second], 32)
    assert one.content is two.content is three.content != four.content


def test_a_series_table_is_spelled_as_the_experiment_says(tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n-999\n")
    data = settings(tmp_path, ["a.csv"] * 8).model_dump() | {"missing": ["-999"]}
    data["arrivals"][0]["channels"] = ["x"]
    np.testing.assert_array_equal(read(load_dataset(DataSettings(**data)))[0], [1, np.nan])


def test_a_cell_cannot_choose_the_host_of_its_file(tmp_path):
    with pytest.raises(InputError, match="takes no options"):
        survey_dataset(settings(tmp_path, ["s3://b/k.npy?endpoint_override=127.0.0.1:9&region=r"] * 8))


def test_a_large_files_digest_is_remembered_only_until_it_changes(tmp_path):
    file = tmp_path / "large"
    digests = []
    for content in (b"a", b"b", b"a"):
        file.write_bytes(content * 2**20)
        digests.append(Cache().digest(file))
    assert digests[0] == digests[2] == Cache().digest(file) != digests[1]


@pytest.mark.parametrize("load", [load_dataset, lambda data: check_media(survey_dataset(data))])
def test_every_unreadable_file_is_listed_with_its_row(tmp_path, load):
    data = in_files(tmp_path)
    for n in (2, 7):
        (tmp_path / f"some files/{n}.npy").write_bytes(b"\x93NUMPY broken")
    with pytest.raises(InputError, match=r"(?s)^2 of the cells.*row 4, column 's', 'some files/2.npy'.*row 9,"):
        load(data)
    (tmp_path / "some files/4.npy").unlink()
    with pytest.raises(InputError, match=r"row 6, column 's', 'some files/4.npy': there is no such file"):
        load(data)


@pytest.mark.parametrize("row", [2, 5])
def test_a_row_with_other_channels_is_named(tmp_path, row):
    with pytest.raises(InputError, match=rf"row {row + 2}, .*it has 2 channels, and the others 1"):
        load_dataset(in_files(tmp_path, [[[1, 2]] if n == row else [n] for n in range(8)]))


def test_another_machine_fetches_each_pack_once(tmp_path, monkeypatch):
    fetched = []

    def fetch(path):
        fetched.append(path)
        yield path.read_bytes()

    datasets = [with_features(survey_dataset(in_files(tmp_path)), Workshop(fetch=fetch)) for _ in range(2)]
    monkeypatch.setenv("MMT_RAY_CACHE", str(tmp_path / "elsewhere"))
    assert [read(dataset) for dataset in datasets] == [SERIES] * 2
    assert len(fetched) == len(set(fetched)) <= 3


def test_forgetting_a_data_set_spares_what_another_reads(tmp_path):
    broken = in_files(tmp_path / "broken")
    (tmp_path / "broken/some files/0.npy").write_bytes(b"")
    with pytest.raises(InputError, match="the file is empty"):
        load_dataset(broken)
    first, second = (load_dataset(in_files(tmp_path / str(n), [[n], *SERIES[1:]])) for n in (10, 20))
    Cache().forget(first.fingerprint)
    assert encoded(in_files(tmp_path / "20", [[20], *SERIES[1:]])) == 0
    Cache().forget(second.fingerprint)
    assert [path for path in Cache().root.rglob("*") if path.is_file()] == []
