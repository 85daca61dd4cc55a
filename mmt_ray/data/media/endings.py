"""Which kind of arrival a file's name stands for."""

import re

from mmt_ray.experiment.arrivals import KINDS

_KINDS = {ending: name for name, kind in KINDS.items() for ending in kind.endings.split()}
_ENDING = re.compile(r"\.(\w+)(?:#t=[\d.,]+)?$")


def kind_by_ending(cell: str) -> str | None:
    """None if the cell does not end as a known file does. A part of a recording, `#t=1,2`, may follow the ending."""
    found = _ENDING.search(cell[-60:].lower())
    return _KINDS.get(found[1]) if found else None
