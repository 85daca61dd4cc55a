"""From a table and the name of its label to a commented experiment file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import yaml

from mmt_ray.arrays import Floats, Mask
from mmt_ray.data.cells import Column
from mmt_ray.data.drafting import text
from mmt_ray.data.drafting.arrivals import group_arrivals
from mmt_ray.data.drafting.columns import Examiner
from mmt_ray.data.drafting.findings import Feature, LeftOut
from mmt_ray.data.drafting.leaks import named_as_id
from mmt_ray.data.drafting.media import file_kind
from mmt_ray.data.encoding import nulls_in
from mmt_ray.data.reading import read_headers, read_table
from mmt_ray.data.splits import TEST, TRAIN, assign_splits, named_splits
from mmt_ray.data.table import Table
from mmt_ray.data.target import RARE_SHARE, Target
from mmt_ray.errors import InputError, some
from mmt_ray.experiment import validate
from mmt_ray.experiment.data import MAX_COLUMNS, DataSettings, Spelling, SplitRule, fold

SPLIT_SHARE = 0.8
"""A column is meant as the split if this share of its cells name one."""
_SPLIT_SPELLINGS = 100


@dataclass(frozen=True)
class Draft:
    text: str
    """The experiment file, with its comments."""
    experiment: dict[str, Any]
    """Its keys and values."""
    columns: dict[str, str]
    """The kind of each column that is in an arrival."""
    left_out: dict[str, str]
    """Why each other column is not, besides the label and the split column."""


def draft_experiment(location: str, label: str, spelling: Spelling, written_as: str) -> Draft:
    """`written_as` is how the file is to name the table at `location`."""
    label, names, left_out = _usable_names(read_headers(location, spelling, [label]), label)
    table = read_table(location, spelling, [label, *names])
    split, unfit, held_out = _split_column(table, label)
    data = _settings(label, split)
    splits = assign_splits(table, data)
    judged = (splits != TEST) & ~held_out
    target = Target.fit(table, data, known=splits != TEST, train=splits == TRAIN)
    labels = target.encode(table, label)[judged]

    taken = {fold(name) for name in (label, split, *(out.column for out in unfit)) if name}
    twins = [name for name in names if fold(name) in taken and name not in (split, *(out.column for out in unfit))]
    left_out += [*unfit, *(LeftOut(name, "Its name is that of the label or split column.") for name in twins)]
    names = [name for name in names if fold(name) not in taken]
    if marks := _missing_marks(table, label, judged):
        table = table.respelled(spelling.model_copy(update={"missing": marks}))
    examiner = Examiner(table, location, splits == TRAIN, judged, labels, bool(target.classes))
    found = [examiner.examine(name) for name in names]
    features = [column for column in found if isinstance(column, Feature)]
    left_out += [column for column in found if isinstance(column, LeftOut)]
    if not features:
        reasons = "".join(f"\n  {out.column!r}: {out.reason}" for out in left_out[:20])
        raise InputError(f"{table.name} has no column to predict {label!r} from.{reasons}")

    lines = [
        "# A draft, guessed from the table. Read it through, then run: mmt-ray check FILE",
        text.setting("name", PurePosixPath(location.split("?")[0]).stem, indent=0),
        "data:",
        text.setting("table", written_as),
        *(text.setting(key, value) for key, value in spelling.model_dump(exclude_defaults=True).items()),
        text.setting("label", label, f"classes: {some(target.classes)}" if target.classes else "a number"),
        *_role_lines(split, marks, features, left_out),
        *text.arrival_lines(group_arrivals(features)),
        "reward:",
        text.setting("metric", *_metric(target, labels)),
        "  decay: 0.7  # an answer is worth this much of one that comes a step sooner",
        *text.left_out_lines(left_out),
    ]
    written = "\n".join(lines) + "\n"
    validate(values := yaml.safe_load(written))
    return Draft(written, values, {f.column: f.kind for f in features}, {out.column: out.reason for out in left_out})


def _usable_names(headers: Sequence[str], label: str) -> tuple[str, list[str], list[LeftOut]]:
    """The label as the table spells it, the other headers that name one column each, and the rest."""
    if len(headers) > MAX_COLUMNS:
        raise InputError(f"The table has {len(headers):,} columns, and the limit is {MAX_COLUMNS:,}. Remove some.")
    label = label if label in headers else next(header for header in headers if fold(header) == fold(label))
    counts = Counter(header for header in headers if header != label)
    left_out = [LeftOut("", "A column without a name cannot be read.")] if counts.pop("", 0) else []
    left_out += [LeftOut(name, f"{n} columns have this name. Rename them.") for name, n in counts.items() if n > 1]
    return label, [name for name, count in counts.items() if count == 1], left_out


def _settings(label: str, split: str | None) -> DataSettings:
    """Enough to cut the table and read its label just as `check` will."""
    return DataSettings.model_construct(table="", label=label, arrivals=[], split=split or SplitRule())


def _split_column(table: Table, label: str) -> tuple[str | None, list[LeftOut], Mask]:
    """The first usable split column, and the others. Without one, the rows that those mark for testing."""
    split, unfit, held_out = None, [], np.zeros(len(table), bool)
    for name, column in table.written_columns().items():
        is_named = fold(name) == "split"
        if name == label or not (is_named or _has_few_values(column)):
            continue
        splits = named_splits(column)
        by_cells = (splits >= 0).mean() >= SPLIT_SHARE and TRAIN in splits and (splits > TRAIN).any()
        if not (by_cells or (is_named and (splits >= 0).any())):
            continue
        held_out |= splits == TEST
        try:
            assign_splits(table, _settings(label, name))
        except InputError as error:
            unfit.append(LeftOut(name, f"It looks like a split column, but is not used as one. {error}"))
        else:
            unfit += [LeftOut(name, "It looks like a second split column.")] if split else []
            split = split or name
    return split, unfit, held_out & (split is None)


def _has_few_values(column: Column) -> bool:
    """Whether so few cells fill the column that they could be the names of splits, in any spelling."""
    return bool(np.sort(np.bincount(column.codes))[-_SPLIT_SPELLINGS:].sum() >= SPLIT_SHARE * len(column.codes))


def _missing_marks(table: Table, label: str, rows: Mask) -> list[str]:
    """The marks among words that also stand among numbers, and those among file names. A class is never one."""
    columns, marks = table.written_columns(), set[str]()
    nulls = nulls_in(table, [name for name in table.names if name in columns or table.is_all_numbers(name)], rows)
    for name, column in columns.items():
        if (held := table.missing_marks(name, rows)) and not column.holds_numbers(rows):
            marks |= held if file_kind(column, rows) else held & nulls
    return sorted(marks - table.missing_marks(label, np.ones(len(table), bool)))


def _role_lines(
    split: str | None, marks: Sequence[str], features: Sequence[Feature], left_out: Sequence[LeftOut]
) -> list[str]:
    lines = []
    if ids := [out.column for out in left_out if out.is_id]:
        lines.append(text.setting("id", max(ids, key=named_as_id), "predict copies it to its output"))
    if split:
        lines.append(text.setting("split", split))
    else:
        lines += text.comment("Rows are split at random. To test on the latest, write split: {by: COLUMN}", indent=2)
    if marks:
        note = "missing among numbers or files, so taken as missing everywhere; remove one that is a value"
        lines.append(text.setting("missing", marks, note))
    if codes := [feature.column for feature in features if feature.is_code]:
        lines.append(text.setting("categories", codes, "numbers that look like codes"))
    return lines


def _metric(target: Target, labels: Floats) -> tuple[str, str]:
    """Its name, and why."""
    if not target.classes:
        return "mae", "the mean absolute error"
    shares = np.bincount(labels.astype(int)) / len(labels)
    if shares.max() <= 1 - RARE_SHARE:
        return "accuracy", ""
    reason = f"always answering {target.classes[shares.argmax()]!r} would have an accuracy of {shares.max():.0%}"
    return ("auroc" if len(target.classes) == 2 else "balanced_accuracy"), reason
