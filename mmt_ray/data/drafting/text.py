"""The lines of a draft. Whatever a column is called, its name stays one piece of text."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence

import yaml

from mmt_ray.data.drafting.arrivals import DraftArrival
from mmt_ray.data.drafting.findings import Feature, LeftOut

WIDTH = 110


def scalar(text: str) -> str:
    """Bare where any YAML reader takes it as this text, and else in quotes, on one line."""
    if re.fullmatch(r"[^\W\d][\w./-]*|/[\w./-]+", text) and yaml.safe_load(text) == text:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).rstrip("\n")


def setting(key: str, value: str | Sequence[str], note: str = "", indent: int = 2) -> str:
    written = scalar(value) if isinstance(value, str) else f"[{', '.join(map(scalar, value))}]"
    return f"{' ' * indent}{key}: {written}" + (f"  # {_printable(note)}" if note else "")


def comment(text: str, indent: int = 0, hanging: str = "") -> list[str]:
    start = f"{' ' * indent}# "
    return textwrap.wrap(
        _printable(text), WIDTH, initial_indent=start, subsequent_indent=start + hanging, break_long_words=False
    )


def arrival_lines(arrivals: Iterable[DraftArrival]) -> list[str]:
    lines = comment(
        "CHECK THE ORDER. List the arrivals in the order in which they become known: the table cannot show it. "
        "Here, columns that go missing together are one arrival, and the least often missing comes first. "
        "Remove any column that is known only after the label.",
        indent=2,
    )
    lines.append("  arrivals:")
    for arrival in arrivals:
        lines.append(setting("- name", arrival.name, f"missing in {_share(arrival.missing)} of rows", indent=4))
        first = arrival.features[0]
        if first.is_media:
            lines += [setting("kind", first.kind, first.note, indent=6), setting("column", first.column, indent=6)]
            lines += [setting("channels", first.channels, indent=6)] if first.channels else []
        else:
            lines += ["      columns:", *(f"        - {scalar(f.column)}  # {_describe(f)}" for f in arrival.features)]
    return lines


def left_out_lines(left_out: Sequence[LeftOut]) -> list[str]:
    lines = [line for out in left_out for line in comment(f"- {scalar(out.column)}: {out.reason}", hanging="  ")]
    return ["", "# Left out of the arrivals:", *lines] if lines else []


def _describe(feature: Feature) -> str:
    return feature.kind + (f", {_share(feature.missing.mean())} missing" if feature.missing.any() else "")


def _share(share: float) -> str:
    return "under 1%" if 0 < share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"


def _printable(text: str) -> str:
    """Without a sign that would end a comment, or that YAML forbids."""
    return "".join(sign if sign.isprintable() else " " for sign in text)
