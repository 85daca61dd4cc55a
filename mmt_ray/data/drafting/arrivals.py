"""Columns that go missing together are taken to arrive together."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmt_ray.arrays import Mask
from mmt_ray.data.drafting.findings import Feature, words_of

TOGETHER = 0.8
"""The least correlation between the gaps of two columns of one arrival."""
SAME, BLOCK = 0.97, 3
"""A block is at least this many columns whose gaps correlate this well."""
STRAY_GAPS = 0.05
"""A column that lacks fewer cells, and shares its gaps with no other, is there from the start."""
FEWEST_GAPS = 3
MOST_GROUPS = 20


@dataclass(frozen=True)
class DraftArrival:
    name: str
    features: list[Feature]
    missing: float


def group_arrivals(features: Sequence[Feature]) -> list[DraftArrival]:
    """From the least to the most often missing. Within an arrival, and among equals, the table's order stays."""
    columns = [feature for feature in features if not feature.is_media]
    group_of = {feature: group for group in _in_blocks(_by_gaps(columns, TOGETHER)) for feature in group}
    members: dict[Feature | None, list[Feature]] = {}
    for feature in features:
        leader = feature if feature.is_media else group_of[feature][0] if feature in group_of else None
        members.setdefault(leader, []).append(feature)
    arrivals: dict[str, DraftArrival] = {}
    for leader, group in members.items():
        stem = "start" if leader is None else _name(group)
        name = next(
            n for n in itertools.chain([stem], (f"{stem}_{k}" for k in itertools.count(2))) if n not in arrivals
        )
        arrivals[name] = DraftArrival(name, group, float(np.all([f.missing for f in group], 0).mean()))
    return sorted(arrivals.values(), key=lambda arrival: (arrival.missing, arrival.features[0].is_media))


def _in_blocks(groups: Sequence[list[Feature]]) -> list[list[Feature]]:
    """Split a group that is whole blocks with the same gaps, such as two visits that mostly the same cases miss."""
    result = list(groups)
    for group in groups:
        blocks = _by_gaps(group, SAME)
        whole = sum(len(block) for block in blocks if len(block) >= BLOCK) == len(group)
        if whole and len(result) + len(blocks) - 1 <= MOST_GROUPS:
            result.remove(group)
            result += blocks
    return result


def _by_gaps(columns: Sequence[Feature], least: float) -> list[list[Feature]]:
    """Each column joins the group whose first column's gaps are most like its own, or begins one."""
    groups: list[list[Feature]] = []
    for column in sorted(columns, key=lambda column: -column.missing.mean()):
        if column.missing.sum() < FEWEST_GAPS and column.missing.mean() < STRAY_GAPS:
            continue
        likeness = [_correlation(column.missing, group[0].missing) for group in groups]
        full = len(groups) == MOST_GROUPS
        if max(likeness, default=0) >= least or (full and column.missing.mean() >= STRAY_GAPS):
            groups[int(np.argmax(likeness))].append(column)
        elif not full:
            groups.append([column])
    return [g for g in groups if len(g) > 1 or (g[0].missing.mean() >= STRAY_GAPS and not g[0].is_flag)]


def _correlation(one: Mask, other: Mask) -> float:
    p, q, both = (np.count_nonzero(gaps) / len(gaps) for gaps in (one, other, one & other))
    return float((both - p * q) / np.sqrt(p * (1 - p) * q * (1 - q)))


def _name(group: Sequence[Feature]) -> str:
    """The words that the columns' names share, or else the first column's."""
    first, *others = (words_of(feature.column.lower()) for feature in group)
    shared = [word for word in first if all(word in words for words in others)]
    name = "_".join(shared or [*first, "etc"])[:40].rstrip("_")
    return name if name[:1].isalpha() else f"at_{name}"  # a number would be taken for a step's own
