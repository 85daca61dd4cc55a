"""A study's files, in a folder and on S3."""

import pickle

import pytest

from mmt_ray import files
from mmt_ray.errors import InputError
from mmt_ray.files import Folder
from mmt_ray.model_folder import MODEL_FILES
from mmt_ray.store.artifacts import StudyFiles, data_copy
from mmt_ray.store.store import Store
from tests.store.steps import FINGERPRINT, new_study

MODEL = {name: name.encode() for name in MODEL_FILES}


def test_a_file_is_read_back_as_it_was_last_written(artifacts, stored_files):
    folder = Folder(artifacts)
    for content in (bytes(range(256)), b"", b"not compressed"):
        folder.write("a/b/table.csv.gz", content)
        assert folder.read("a/b/table.csv.gz") == content
    assert stored_files() == ["a/b/table.csv.gz"]


def test_a_missing_file_cannot_be_read_but_can_be_removed(artifacts):
    folder = Folder(artifacts)
    folder.remove("gone")
    folder.remove_tree("gone")
    with pytest.raises(FileNotFoundError):
        folder.read("gone")


def test_removing_a_model_spares_one_whose_number_begins_alike(artifacts, stored_files):
    place = StudyFiles(Folder(artifacts), "id")
    for trial in (1, 10):
        place.write_model(trial, MODEL)
    place.folder.remove_tree(place.model(1))
    assert stored_files() == sorted(f"studies/id/models/10/{name}" for name in MODEL)
    assert place.read_model(10) == MODEL


@pytest.mark.parametrize("name", ["visits 2024 (λ).csv", "100%20 a+b&c=d.csv", "which?#1.csv", "ada@lab's.csv"])
def test_a_copied_table_is_found_by_its_location_whatever_its_name(artifacts, stored_files, name):
    folder, copy = Folder(artifacts), data_copy(FINGERPRINT, f"/tables/{name}")
    folder.write(copy, b"a,b")
    location = files.absolute(folder.locate(copy))
    assert stored_files() == [f"data/{FINGERPRINT}/{name}"]
    assert files.read(location) == b"a,b"
    assert data_copy(FINGERPRINT, location) == copy


def test_an_s3_url_may_be_typed_with_spaces_and_accents(s3):
    prefix = s3.new_prefix()
    Folder(prefix).write("mes données/100%.csv", b"a,b")
    assert files.read(prefix.replace("?", "/mes données/100%.csv?")) == b"a,b"


def test_a_folder_travels_to_a_worker_without_the_drivers_keys(s3):
    folder = Folder(s3.new_prefix())
    folder.write("marker", b"here")
    sent = pickle.dumps(folder)
    assert not any(s3.environment[key].encode() in sent for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))
    assert pickle.loads(sent).read("marker") == b"here"


def test_a_wrong_key_is_an_error_that_does_not_show_it(s3, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    prefix = s3.new_prefix()
    with pytest.raises(OSError, match=r"SIGNATURE|ACCESS_DENIED") as caught:
        Folder(prefix).write("marker", b"here")
    assert "hunter2" not in str(caught.value)
    assert s3.names(prefix) == []


def test_a_mistyped_s3_option_is_named(s3):
    with pytest.raises(InputError, match="regoin"):
        Folder(f"{s3.new_prefix()}&regoin=here").read("marker")


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hunter2@bucket/models",
        "s3://key:a/hunter2@bucket/models",
        "s3://key:[hunter2@bucket/models",
        "s3://bucket/models?secret_key=hunter2",
        "s3://bucket/models?region=here&session_token=hunter2",
        "s3://bucket/models?X-Amz-Signature=hunter2",
        "ftp://ada:hunter2@127.0.0.1/models",
    ],
)
def test_a_place_that_holds_a_key_is_neither_stored_nor_shown(tmp_path, url):
    with Store(tmp_path, create=True) as store:
        with pytest.raises(InputError) as caught:
            new_study(store, artifacts=url)
        assert store.statuses() == []
    assert "hunter2" not in str(caught.value)


def test_the_files_beside_a_sqlite_store_move_with_it(tmp_path):
    with Store(tmp_path / "old", create=True) as store:
        new_study(store).files.write_model(0, MODEL)
    with Store((tmp_path / "old").rename(tmp_path / "new")) as moved:
        assert moved.study("first").files.read_model(0) == MODEL


def test_a_shared_store_asks_once_where_files_go(postgres, tmp_path, monkeypatch):
    with Store(postgres.new_database()) as store:
        with pytest.raises(InputError, match="--artifacts"):
            new_study(store)
        made = [new_study(store, "told", artifacts=tmp_path / "given"), new_study(store, "follows")]
        monkeypatch.setenv("MMT_RAY_ARTIFACTS", str(tmp_path / "set"))
        made += [new_study(store, "set"), new_study(store, "overrules", artifacts=tmp_path / "given")]
    places = [str(tmp_path / name) for name in ("given", "given", "set", "given")]
    assert [study.files.folder.location for study in made] == places
