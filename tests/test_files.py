import pickle
from pathlib import Path

import pytest

from mmt_ray import files
from mmt_ray.errors import InputError


def test_a_path_is_made_absolute_from_its_base_or_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    base = tmp_path / "study"
    assert files.absolute("../a.csv", base) == str(tmp_path / "a.csv")
    assert files.absolute(tmp_path / "a.csv", base) == str(tmp_path / "a.csv")
    assert files.absolute("~/a.csv", base) == str(tmp_path / "home" / "a.csv")
    assert files.absolute("~draft.csv", base) == str(base / "~draft.csv")


def test_an_s3_url_is_kept_as_it_is():
    assert files.absolute("s3://bucket/a.csv?region=x", Path("/base")) == "s3://bucket/a.csv?region=x"


@pytest.mark.parametrize(
    "url", ["s3://key:hunter2@bucket/a", "s3://bucket/a?secret_key=hunter2", "ftp://u:hunter2@h/a"]
)
def test_a_url_with_keys_or_of_another_kind_is_refused_without_repeating_it(url):
    with pytest.raises(InputError, match="s3:// URL") as caught:
        files.absolute(url)
    assert "hunter2" not in str(caught.value)


def test_a_name_in_an_s3_folder_goes_before_the_query():
    assert files.Folder("s3://bucket/runs/?region=x").locate("a/b") == "s3://bucket/runs/a/b?region=x"


def test_a_folder_reads_what_it_wrote_without_unpacking_it(tmp_path):
    folder = files.Folder(str(tmp_path / "Süß (copy 2)"))
    folder.write("a/b.gz", b"old")
    folder.write("a/b.gz", b"new")
    assert folder.read("a/b.gz") == files.read(folder.locate("a/b.gz")) == b"new"
    assert pickle.loads(pickle.dumps(folder)).read("a/b.gz") == b"new"


def test_removing_takes_only_what_is_named_and_may_be_repeated(tmp_path):
    folder = files.Folder(str(tmp_path))
    for name in ("a/b/c", "ab", "d"):
        folder.write(name, b"")
    for _ in range(2):
        folder.remove_tree("a")
        folder.remove("d")
    assert [path.name for path in tmp_path.iterdir()] == ["ab"]


def test_an_interrupted_write_leaves_the_old_file_and_no_draft(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")

    def write_half():
        with files.replacing(path) as draft:
            draft.write_text("ne")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"out.csv": "old"}


@pytest.mark.parametrize("place", ["", "new/model"])
def test_a_new_folder_may_take_an_empty_or_absent_place(tmp_path, place):
    files.write_new_folder(tmp_path / place, {"a": b"1", "b": b"2"})
    assert {file.name: file.read_bytes() for file in (tmp_path / place).iterdir()} == {"a": b"1", "b": b"2"}


@pytest.mark.parametrize("place", ["", "notes"])
def test_a_new_folder_never_replaces_the_users_files(tmp_path, place):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="exists and is not an empty folder"):
        files.write_new_folder(tmp_path / place, {"notes": b""})
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_new_folder_that_cannot_be_finished_leaves_nothing(tmp_path):
    with pytest.raises(FileNotFoundError):
        files.write_new_folder(tmp_path / "model", {"a": b"1", "absent/b": b"2"})
    assert not list(tmp_path.iterdir())
