"""Labelled items, and how they are dealt into splits."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

from mmt_ray.errors import InputError

MOSTLY_TRAIN = {"train": 8, "val": 1, "test": 1}


@dataclass(frozen=True)
class Item[Content]:
    """A picture, a review or a ride of a source; or an instance, whose content is its cells."""

    content: Content
    label: str
    test: bool = False
    """Whether the source itself holds it out."""
    group: str | None = None
    """Items of one group stay in one split."""
    split: str = ""

    def holding[Other](self, content: Other) -> "Item[Other]":
        return Item(content, self.label, self.test, self.group, self.split)


def divide[Other](items: Sequence[Item[Other]], shares: Mapping[str, int], random: Random) -> list[Item[Other]]:
    """Give each item its split, and shuffle them.

    A group with an item that the source holds out goes to test, and then no other does. The rest are dealt, largest
    first, each to the split that is furthest below its share of the group's labels.
    """
    members: dict[str | int, list[Item[Other]]] = defaultdict(list)
    for index, item in enumerate(items):
        members[index if item.group is None else item.group].append(item)
    groups = random.sample(list(members.values()), len(members))
    has_test = any(item.test for item in items)
    held = {split: Counter[str]() for split in shares if not (has_test and split == "test")}
    dealt: list[Item[Other]] = []
    for group in sorted(groups, key=len, reverse=True):
        split = "test"
        if not any(item.test for item in group):
            labels = Counter(item.label for item in group)
            fill = {s: sum(n * (held[s][label] + n / 2) for label, n in labels.items()) / shares[s] for s in held}
            split = min(fill, key=fill.__getitem__)
            held[split].update(labels)
        dealt += (replace(item, split=split) for item in group)
    return random.sample(dealt, len(dealt))


def pools[Other](items: Iterable[Item[Other]]) -> dict[tuple[str, str], list[Item[Other]]]:
    """The items of each split and label. A pool that has none is an empty list."""
    sorted_out = defaultdict(list)
    for item in items:
        sorted_out[item.split, item.label].append(item)
    return sorted_out


def limit[Other](items: list[Item[Other]], count: int | None) -> list[Item[Other]]:
    """`count` of the shuffled items, with each split and label in its old share."""
    if count is None:
        return items
    if count > len(items):
        raise InputError(f"The sources give {len(items):,} instances, not {count:,}. Lower --instances.")
    ranked = [((rank + 0.5) / len(pool), item) for pool in pools(items).values() for rank, item in enumerate(pool)]
    return [item for _, item in sorted(ranked, key=lambda pair: pair[0])[:count]]
