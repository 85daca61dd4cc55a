"""Reading, overriding and writing experiment files."""

import copy
import itertools
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import ValidationError

from mmt_ray import files
from mmt_ray.errors import InputError
from mmt_ray.experiment.arrivals import Arrival, Pretrained
from mmt_ray.experiment.models import default_model, family_of
from mmt_ray.experiment.presets import preset_settings
from mmt_ray.experiment.schema import Experiment

MAX_FILE_BYTES = 2_000_000

# Under these keys stand names of the user's, which may hold dots.
_NAMED = ("mwo.weights", "mwo.groups", "reward.coefficients", "search.space", "search.callbacks", "model.options")
_INVISIBLE = {"\t": "tabs", "\u00a0": "no-break spaces"}


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the schema to type, so a column `no` or a type `011` keeps its spelling."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        values = super().construct_mapping(node, deep)
        for key, value in node.value:
            if key.value == "callbacks":  # no schema types their arguments, so YAML does
                values["callbacks"] = yaml.safe_load(yaml.serialize(value, Dumper=_TextDumper))
        return values


class _TextDumper(yaml.SafeDumper):
    yaml_implicit_resolvers = _TextLoader.yaml_implicit_resolvers


def load_experiment(source: str | Path | Experiment, settings: Mapping[str, Any] | None = None) -> Experiment:
    """Read an experiment file and override `settings`, given by dotted key.

    A path in the file is relative to the file; one in `settings` is relative to the working folder.
    """
    if isinstance(source, Experiment):
        raw, base = source.model_dump(), Path()
    else:
        path = Path(source)
        raw, base = {"name": path.stem} | _read(path), path.parent
    given = dict(settings or {})
    experiment = _with_preset(raw, given)
    table = files.absolute(experiment.data.table, Path() if "data.table" in given else base)
    folder = Path() if "data.arrivals" in given else base
    arrivals = [_placed(arrival, folder) for arrival in experiment.data.arrivals]
    labels = experiment.data.labels and files.absolute(
        experiment.data.labels, Path() if "data.labels" in given else base
    )
    if labels and "data.table" in given and "data.labels" not in given:
        labels = _moved(labels, table)
    return with_settings(experiment, {"data.table": table, "data.arrivals": arrivals, "data.labels": labels})


def _moved(labels: str, table: str) -> str:
    """A labels file that is gone from its place is sought beside the table that was given."""
    return labels if files.is_url(labels) or Path(labels).exists() else files.beside(table, Path(labels).name)


def _with_preset(raw: dict[str, Any], given: dict[str, Any]) -> Experiment:
    """A preset lies beneath the keys beside it: the file's own, or the other settings."""
    in_file, in_settings = raw.pop("preset", None), given.pop("preset", None)
    experiment = validate(_override(raw, given))
    if not (in_file or in_settings):
        return experiment
    preset = preset_settings(in_settings or in_file, experiment)
    written = {f"{section}.{key}" for section in ("model", "train") for key in raw.get(section) or ()}
    beneath = {key: value for key, value in preset.items() if in_settings or key not in written}
    return validate(_override(raw, beneath | given))


def _placed(arrival: Arrival, base: Path) -> Arrival:
    """With a backbone that is a folder given by its full path."""
    if isinstance(arrival, Pretrained) and (
        arrival.backbone.startswith((".", "~")) or (base / arrival.backbone).is_dir()
    ):
        return arrival.model_copy(update={"backbone": files.absolute(arrival.backbone, base)})
    return arrival


def with_settings(experiment: Experiment, settings: Mapping[str, Any]) -> Experiment:
    """A copy with these dotted keys set."""
    return validate(_override(experiment.model_dump(), settings))


def off_cards(experiment: Experiment) -> Experiment:
    """For a training that was given no card. Ray hides none from it, so `train.device: auto` would take one."""
    return with_settings(experiment, {"train.device": "cpu"}) if experiment.train.device == "auto" else experiment


def value_at(experiment: Experiment, key: str) -> Any:
    """The value of a dotted key."""
    value: Any = experiment
    for part in _parts(key):
        value = value[part] if isinstance(value, dict) else getattr(value, part)
    return value


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn `key.path=value` texts, whose values are YAML, into settings."""
    settings = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals or not value.strip():
            raise InputError(f"--set {assignment} has no value. Write --set key.path=value.")
        key = key.strip()
        loader = yaml.SafeLoader if key.startswith("search.callbacks") else _TextLoader
        settings[key] = _parse(value, f"--set {key}", loader)
    return settings


def to_yaml(experiment: Experiment) -> str:
    """A complete experiment file."""
    values = experiment.model_dump(mode="json", exclude_none=True)
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100)


def validate(raw: Mapping[str, Any]) -> Experiment:
    """Type and check plain values. The error names each key at fault."""
    try:
        return Experiment.model_validate(raw)
    except ValidationError as error:
        raise InputError("\n".join(dict.fromkeys(map(_explain, error.errors()[:5])))) from None


def _explain(fault: Mapping[str, Any]) -> str:
    path = itertools.takewhile(lambda part: part != "<value>", fault["loc"])  # a scalar is tried as each type
    key = ".".join(str(part) for part in path if not str(part).startswith("<")) or "experiment"
    if fault["type"] == "missing":
        return f"{key} is required. Add it to the experiment file."
    if fault["input"] is None:
        return f"{key} has no value. Give one, or remove the key. The word null needs quotes."
    if fault["type"] == "value_error":
        message = str(fault["ctx"]["error"])
    else:
        given = f", not {fault['input']!r}" if isinstance(fault["input"], str | int | float) else ""
        expected = "should hold keys and values" if fault["type"] == "model_type" else fault["msg"]
        message = expected.removeprefix("Input ") + given
    return f"{key}: {message}" + ("" if message.endswith((".", "?")) else ".")


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the experiment file {path}: {error.strerror}. Check the path.") from error
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES:,} bytes. Give the experiment file, not the table.")
    raw = _parse(content, str(path))
    if not isinstance(raw, dict):
        raise InputError(f"{path} is not an experiment file. It should be YAML with a `data:` section.")
    return raw


def _parse(text: str | bytes, origin: str, loader: type[yaml.SafeLoader] = _TextLoader) -> Any:
    try:
        return yaml.load(text, loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line, read = (f", line {mark.line + 1},", (mark.buffer or "")[: mark.index + 1]) if mark else ("", "")
        cures = "".join(f" Replace its {name} with plain spaces." for sign, name in _INVISIBLE.items() if sign in read)
        raise InputError(f"{origin}{line} is not valid YAML: {error.problem}.{cures}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{origin} cannot be read as YAML. Save it as plain UTF-8 text.") from error


def _parts(key: str) -> list[str]:
    for prefix in _NAMED:
        if key.startswith(f"{prefix}."):
            return [*prefix.split("."), key.removeprefix(f"{prefix}.")]
    return key.split(".")


def _override(raw: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    raw = copy.deepcopy(raw)
    if "model.name" in settings and isinstance(model := raw.get("model"), dict):
        written_for = model.get("name") or default_model(raw.get("data"))
        if family_of(written_for).settings is not family_of(settings["model.name"]).settings:
            del raw["model"]  # another kind of model has other keys
    for key, value in settings.items():
        *parents, last = _parts(key)
        section = raw
        for parent in parents:
            if isinstance(section.get(parent), list):
                raise InputError(f"Cannot set {key}: {parent} is a list. Set the whole list.")
            if not isinstance(section.get(parent), dict):
                section[parent] = {}
            section = section[parent]
        section[last] = str(value) if isinstance(value, Path) else value
    return raw
