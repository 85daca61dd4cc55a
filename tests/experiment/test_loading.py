from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmt_ray.experiment import load_experiment, parse_settings, to_yaml, value_at, with_settings
from tests.data.tables import quick, refusal

SMALL = """\
data:
  table: visits.csv
  label: admitted
  arrivals:
    - {name: intake, columns: [age, sex]}
    - {name: labs, columns: [crp]}
"""
FULL = """\
name: Prüfung
data:
  table: ../visits.csv
  label: no
  positive: 1
  split: {by: date, test: 0.1}
  missing: [-999, "null"]
  arrivals:
    - {name: 1, columns: [on, 007, 1.10, 2024-01-01, 12:30]}
reward: {by: type, coefficients: {011: 2}}
train: {learning_rate: 1e-5}
mwo: {groups: {early: [01, 1]}, weights: {early: 0.5}}
mmcl: {restore_rate: no}
search:
  space:
    train.learning_rate: {low: 1e-4, high: 1e-2, log: true}
    model.width: [32, 64]
    model.dropout: 0.1
  callbacks:
    my.hooks:Plain:
    my.hooks:Logger: {every: 5, tag: "5", quiet: true, folder: null}
"""


def read(folder, content=SMALL, *assignments):
    path = folder / "triage.yaml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_experiment(path, parse_settings(assignments))


def test_only_data_is_required_and_the_name_is_the_files(tmp_path):
    experiment = read(tmp_path)
    assert (experiment.name, experiment.method, experiment.data.steps) == ("triage", "mwo", ["intake", "labs"])


def test_names_that_yaml_would_retype_keep_their_spelling(tmp_path):
    experiment = read(tmp_path, FULL)
    assert experiment.data.columns == ["no", "date", "on", "007", "1.10", "2024-01-01", "12:30"]
    assert (experiment.reward.coefficients, experiment.mwo.groups) == ({"011": 2}, {"early": ["01", "1"]})
    assert (experiment.train.learning_rate, experiment.mmcl.restore_rate) == (0.00001, False)


def test_the_arguments_of_callbacks_are_typed_by_yaml(tmp_path):
    assert read(tmp_path, FULL, "search.callbacks.my.hooks:Added={every: 2}").search.callbacks == {
        "my.hooks:Plain": None,
        "my.hooks:Logger": {"every": 5, "tag": "5", "quiet": True, "folder": None},
        "my.hooks:Added": {"every": 2},
    }


def test_a_table_is_relative_to_the_file_and_one_in_set_to_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = Path("study")
    folder.mkdir()
    assert read(folder).data.table == str(tmp_path / "study" / "visits.csv")
    assert read(folder, FULL).data.table == str(tmp_path / "visits.csv")
    assert read(folder, SMALL, "data.table=new.csv").data.table == str(tmp_path / "new.csv")


@pytest.mark.parametrize(
    ("assignment", "value"),
    [
        ("train.epochs=3", 3),
        ("train.learning_rate = 1e-4", 0.0001),
        ("name=a=b", "a=b"),
        ("search.model=true", True),
        ("data.positive=null", None),
        ("data.missing=[007, no]", ["007", "no"]),
        ("data.split=part", "part"),
        ("mwo.weights.day.1=0.5", 0.5),
    ],
)
def test_set_overrides_one_key_and_the_schema_types_it(tmp_path, assignment, value):
    assert value_at(read(tmp_path, FULL, assignment), assignment.split("=")[0].strip()) == value


def test_set_keeps_the_keys_beside_it(tmp_path):
    experiment = read(tmp_path, FULL, "data.split.val=0.3", "search.space.model.heads=[1, 2]")
    assert experiment.data.split.model_dump() == {"by": "date", "val": 0.3, "test": 0.1, "seed": 0}
    assert list(experiment.search.space) == ["train.learning_rate", "model.width", "model.dropout", "model.heads"]


def test_a_changed_copy_leaves_the_original_alone(tmp_path):
    experiment = read(tmp_path, FULL)
    assert load_experiment(experiment, {"mwo.weights.early": 2}).mwo.weights == {"early": 2}
    assert experiment.mwo.weights == {"early": 0.5}


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("train.epochs", "--set train.epochs has no value. Write --set key.path=value."),
        ("train.epoch=3", "train: unknown key 'epoch'. Did you mean 'epochs'?"),
        ("data.arrivals.0.name=x", "arrivals is a list. Set the whole list."),
        ("data.missing=[a", "--set data.missing, line 1, is not valid YAML"),
    ],
)
def test_a_bad_set_names_the_cause(tmp_path, assignment, expected):
    assert expected in refusal(read, tmp_path, SMALL, assignment)


@pytest.mark.parametrize("content", [SMALL, FULL], ids=["small", "full"])
def test_a_written_experiment_reads_back_the_same_from_another_folder(tmp_path, content):
    experiment = read(tmp_path, content)
    (tmp_path / "elsewhere").mkdir()
    assert read(tmp_path / "elsewhere", to_yaml(experiment)) == experiment


@quick
@given(
    st.text(min_size=1, max_size=8) | st.sampled_from(["null", "~", "<<", "=", "1e3", "0x1", "a: b", "callbacks"]),
    st.floats(1e-12, 1e3),
)
def test_any_name_and_any_float_survive_writing_and_reading(tmp_path, name, rate):
    experiment = with_settings(read(tmp_path), {"name": name, "mwo.weights": {name: rate}, "train.learning_rate": rate})
    assert read(tmp_path, to_yaml(experiment)) == experiment


@pytest.mark.parametrize(
    "content",
    [FULL.encode("utf-8-sig"), FULL.encode("utf-16"), FULL.replace("\n", " \r\n"), f"---\n{FULL}\nmodel:  # later\n"],
    ids=["byte-order mark", "PowerShell redirection", "Windows line ends", "marker and empty heading"],
)
def test_a_file_as_people_save_it_gives_the_same_experiment(tmp_path, content):
    assert read(tmp_path, content) == read(tmp_path, FULL)


REFUSED = {
    "empty": ("", "is not an experiment file. It should be YAML with a `data:` section."),
    "a table": ("age,sex\n1,F\n", "is not an experiment file"),
    "too large": ("#" * 2_000_001, "Give the experiment file, not the table."),
    "cp1252": (FULL.encode("cp1252"), "Save it as plain UTF-8 text."),
    "key twice": (SMALL + "  label: died\n", "line 7, is not valid YAML: the key 'label' is given twice."),
    "tab": (SMALL.replace("  label", "\tlabel"), "Replace its tabs with plain spaces."),
    "no-break space": (SMALL.replace("table: ", "table:\u00a0"), "Replace its no-break spaces with plain spaces."),
    "Python tag": (SMALL + "name: !!python/name:len ''", "line 7, is not valid YAML"),
}


@pytest.mark.parametrize("form", REFUSED)
def test_an_unreadable_file_names_itself_and_the_cause(tmp_path, form):
    content, expected = REFUSED[form]
    message = refusal(read, tmp_path, content)
    assert "triage.yaml" in message
    assert expected in message


def test_an_absent_file_is_named(tmp_path):
    assert "absent.yaml: No such file" in refusal(load_experiment, tmp_path / "absent.yaml")
