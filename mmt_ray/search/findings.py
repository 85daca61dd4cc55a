"""What `doctor` reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    node: str
    check: str
    ok: bool
    detail: str
