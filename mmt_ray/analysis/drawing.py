"""The look that all figures share, and the one way by which users' words get into them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.colors import sample_colorscale

from mmt_ray.errors import InputError

INK, MUTED, FAINT, GRID = "#1d2733", "#5a6675", "#a3aebb", "#e9edf1"
BLUE, ORANGE, GREEN = "#1769aa", "#c85a00", "#00805f"
BLUES = [[0, "#eef4fa"], [0.5, "#8dbde0"], [1, "#0d4373"]]
FONT = '-apple-system, "Segoe UI", Roboto, "Helvetica Neue", Arial, sans-serif'
MOST_LINES = 12

_COLOURS = (BLUE, ORANGE, GREEN, "#a8508c", "#4aa3d8", "#b58900", INK, "#7a5cc7")
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "pentagon", "hexagram")
# Plotly reads tags and entities in labels, %{...} as a template, and $...$ as TeX. It knows no &quot;.
_ENTITIES = {ord(character): f"&#{ord(character)};" for character in "&<>%$"}


class NothingToDraw(InputError):
    """The figure does not apply to this study, or not yet. The message says why."""


def text(words: object, most: int = 80) -> str:
    """Words that Plotly shows as they are. Long ones lose their middle, as names tend to differ at the end."""
    words = str(words)
    if len(words) > most:
        words = f"{words[: most // 2]}…{words[len(words) - (most - 1) // 2 :]}"
    return words.translate(_ENTITIES)


def label(words: object) -> str:
    """Short enough for an axis or a legend on a phone."""
    return text(words, 24)


def hover(lines: Sequence[str | None]) -> dict[str, Any]:
    return {"hovertext": list(lines), "hoverinfo": "text"}


def look(index: int) -> dict[str, Any]:
    """The marker of one of several unordered series. Shapes differ too, for readers who cannot tell the colours."""
    return {"color": _COLOURS[index % len(_COLOURS)], "symbol": _SYMBOLS[index % len(_SYMBOLS)]}


def ramp(count: int) -> list[dict[str, Any]]:
    """The markers of series that have an order, from dark to light."""
    colours = sample_colorscale("Viridis", np.linspace(0.05, 0.8, max(count, 2)).tolist())
    return [look(index) | {"color": colours[index]} for index in range(count)]


def spread[T](items: Sequence[T], most: int) -> list[T]:
    """All the items, or else `most` that are evenly spaced, with the first and the last."""
    return [items[round(place)] for place in np.linspace(0, len(items) - 1, min(most, len(items)))]


def ticks(names: Sequence[str]) -> dict[str, Any]:
    """Names for the places 0, 1, ... of an axis. As categories, Plotly would take a type like 101 for a number."""
    places = spread(range(len(names)), 20)
    return {"tickvals": places, "ticktext": [label(names[place]) for place in places], "showgrid": False}


def canvas(x: str | None, y: str | None, figure: go.Figure | None = None) -> go.Figure:
    """An empty figure with these axis titles, or the given one in the same style."""
    figure = go.Figure() if figure is None else figure
    figure.update_layout(
        template="none",
        height=340,
        margin={"l": 8, "r": 12, "t": 12, "b": 8},
        font={"family": FONT, "size": 12, "color": MUTED},
        paper_bgcolor="white",
        plot_bgcolor="white",
        hovermode="closest",
        hoverlabel={"bgcolor": "white", "bordercolor": FAINT, "font": {"color": INK, "family": FONT}, "align": "left"},
        legend={"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "maxheight": 0.35},
    )
    axis = {
        "automargin": True,
        "gridcolor": GRID,
        "zeroline": False,
        "ticks": "",
        "title_standoff": 10,
        "title_font_size": 12,
        "ticklabelstandoff": 4,
    }
    return figure.update_xaxes(axis, title_text=x).update_yaxes(axis, title_text=y)


def rows(x: str | None, labels: Sequence[str], pitch: int = 34) -> go.Figure:
    """An empty figure with a row for each label, the first on top. The labels are Plotly's markup."""
    places = list(range(len(labels)))
    figure = canvas(x, None).update_layout(height=100 + pitch * len(labels))
    return figure.update_yaxes(
        tickvals=places, ticktext=list(labels), range=[len(labels) - 0.5, -0.5], showgrid=False, fixedrange=True
    )


def whiskers(middle: float, low: float | None, high: float | None) -> dict[str, Any] | None:
    if low is None or high is None:
        return None
    return {"array": [high - middle], "arrayminus": [middle - low], "thickness": 2, "width": 5}


def rule(figure: go.Figure, name: str | None, dash: str, *, x: float | None = None, y: float | None = None) -> None:
    """A line across the figure. The legend names it, where no dot can hide the words."""
    across = {"x0": 0, "x1": 1, "xref": "paper", "y0": y, "y1": y}
    upright = {"y0": 0, "y1": 1, "yref": "paper", "x0": x, "x1": x}
    line = {"color": MUTED, "dash": dash, "width": 1.2}
    figure.add_shape(across if x is None else upright, type="line", line=line, opacity=1)
    if name:
        figure.update_shapes({"name": name, "showlegend": True}, selector=-1).update_layout(showlegend=True)
