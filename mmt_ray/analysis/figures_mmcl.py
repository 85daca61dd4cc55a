"""Figures of multimodal continual learning, after Xue, Klabjan and Utke."""

import math
from typing import Any

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from mmt_ray.analysis import drawing as d
from mmt_ray.analysis import runs, summary
from mmt_ray.analysis.drawing import NothingToDraw
from mmt_ray.store.records import History
from mmt_ray.training.schedule import strength, window

MOST_PASSES = 4
_SYMBOLS = {"lambda0": "λ0", "alpha": "α", "beta": "β", "gamma": "γ"}
_NO_RUN = "Only an MMCL study with a trial that was trained in full has this figure."


def lambdas(history: History) -> go.Figure:
    """The paper's Figure 1: λ for each group in training (down) and each old group (across), pass by pass."""
    settings, steps = history.experiment.mmcl, history.experiment.data.steps
    if history.status.method != "mmcl":
        raise NothingToDraw("Only an MMCL study has a λ schedule.")
    count = len(steps)
    reach = window(settings, count)
    if settings.lambda0 == 0 or reach == 0:
        raise NothingToDraw("No old group holds the weights back in this study, so every λ is 0.")

    def applied(old: int, current: int, pass_: int) -> float | None:
        """None unless the old group has been trained by then, and lies within the window."""
        ago = (current - old) % count
        return strength(settings, old, current, pass_) if 0 < ago <= min(reach, pass_ * count + current) else None

    passes = d.spread(range(settings.passes), MOST_PASSES)
    titles = [f"pass {pass_ + 1}" for pass_ in passes]
    grid = make_subplots(1, len(passes), shared_yaxes=True, horizontal_spacing=0.03, subplot_titles=titles)
    figure, names = d.canvas(None, None, grid), [d.text(step) for step in steps]
    for column, pass_ in enumerate(passes, 1):
        table = [[applied(old, current, pass_) for old in range(count)] for current in range(count)]
        lines = [
            [f"training {names[current]}, held by {names[old]}<br>λ = {summary.value(v)}" for old, v in enumerate(row)]
            for current, row in enumerate(table)
        ]
        figure.add_heatmap(
            z=[[math.log10(value) if value else None for value in row] for row in table],
            text=[["" if not v else f"{v:.0f}" if v >= 10 else f"{v:.2g}" for v in row] for row in table],
            texttemplate="%{text}" if count <= d.MOST_LINES else None,
            hovertext=lines,
            hoverinfo="text",
            hoverongaps=False,
            coloraxis="coloraxis",
            xgap=2,
            ygap=2,
            row=1,
            col=column,
        )
    figure.update_xaxes(d.ticks(steps)).update_yaxes(d.ticks(steps), autorange="reversed")
    figure.update_xaxes(title_text="old group", col=(len(passes) + 1) // 2)
    figure.update_yaxes(title_text="group in training", col=1).update_annotations(font_size=12, yshift=4)
    powers = range(-12, 13)  # the colours follow log λ; where the cells are too small for numbers, a bar gives them
    bar = {"tickvals": list(powers), "ticktext": [f"{10.0**n:g}" for n in powers], "thickness": 10, "outlinewidth": 0}
    colours = {"colorscale": d.BLUES, "showscale": count > d.MOST_LINES, "colorbar": bar}
    return figure.update_layout(coloraxis=colours, margin_t=28, height=min(200 + 26 * count, 480))


def reward_curves(studies: runs.Studies) -> go.Figure:
    """The paper's Figures 4 and 7: the best run's validation reward after each group. With several studies, its 5."""
    courses = [(history, points) for history in runs.listed(studies) if (points := runs.course(history))]
    if not any(history.status.method == "mmcl" for history, _ in courses):
        raise NothingToDraw(_NO_RUN)
    figure, alone = d.canvas("epochs", "validation reward"), len(courses) == 1
    for index, (history, points) in enumerate(courses):
        marker = {"color": d.FAINT} if alone else d.look(index)
        style = {"mode": "lines+markers", "marker": marker | {"size": 5}, "line_width": 1.5, "showlegend": not alone}
        _curve(figure, history, points, None, name=d.label(history.status.study), **style)
    if alone:
        history, points = courses[0]
        steps = d.spread(list(enumerate(history.experiment.data.steps)), d.MOST_LINES)
        for (step, name), marker in zip(steps, d.ramp(len(steps)), strict=True):
            if own := [point for point in points if point.step == step]:
                _curve(figure, history, own, None, name=d.label(name), mode="markers", marker=marker | {"size": 10})
    return figure.update_xaxes(rangemode="tozero", showgrid=False)


def group_curves(history: History) -> go.Figure:
    """The paper's Figure 8: the metric at each step or type, through the best run."""
    points = runs.course(history)
    if history.status.method != "mmcl" or not points:
        raise NothingToDraw(_NO_RUN)
    figure, steps = d.canvas("epochs", d.label(runs.metric_name(history))), history.experiment.data.steps
    names = d.spread(list(points[0].metrics), d.MOST_LINES)
    for name, marker in zip(names, d.ramp(len(names)), strict=True):
        by_step = history.experiment.reward.by == "step"
        own = steps.index(name) if by_step and name in steps else len(name) - 1 if name.isdigit() else -1
        line, style = {"color": marker["color"], "width": 1.5}, {"name": d.label(name), "legendgroup": d.text(name)}
        _curve(figure, history, points, name, mode="lines", line=line, **style)
        trained, marker["size"] = [point for point in points if point.step == own], 9
        _curve(figure, history, trained, name, mode="markers", marker=marker, showlegend=False, **style)
    return figure.update_layout(showlegend=True, legend_tracegroupgap=0).update_xaxes(
        rangemode="tozero", showgrid=False
    )


def _curve(figure: go.Figure, history: History, points: list[runs.Point], group: str | None, **style: Any) -> None:
    """The reward, or the metric of one step or type."""
    steps = history.experiment.data.steps
    values = [point.reward if group is None else point.metrics.get(group) for point in points]
    lines = [
        f"{d.text(group or history.status.study)}: {summary.value(value)}"
        + ("" if point.step is None else f"<br>after training on {d.text(steps[point.step])}")
        for point, value in zip(points, values, strict=True)
    ]
    figure.add_scatter(x=[point.epoch for point in points], y=values, **style, **d.hover(lines))


def ablation(studies: runs.Studies) -> go.Figure:
    """The paper's Figure 6: MMCL studies whose `mmcl` settings differ, other than by what their searches picked."""
    scored = [h for h in runs.listed(studies) if h.status.method == "mmcl" and h.status.val_reward is not None]
    settings = [_chosen(history) for history in scored]
    differing = {key for one in settings for key in one if any(one[key] != other.get(key) for other in settings)}
    if not differing:
        raise NothingToDraw("An ablation takes two MMCL studies with results, whose mmcl settings differ.")
    changes = [_changes(one, settings[0], differing) for one in settings]
    labels = [f"<b>{d.label(c)}</b><br>{d.label(h.status.study)}" for c, h in zip(changes, scored, strict=True)]
    figure, named = d.rows("validation reward", labels, 44), set()
    for row, history in enumerate(scored):
        found = history.status.confirmation
        name, reward = ("on fresh seeds", found.expected) if found else ("one seed", history.status.val_reward or 0)
        figure.add_scatter(
            x=[reward],
            y=[row],
            mode="markers",
            marker={"color": d.BLUE, "size": 10, "symbol": "circle" if found else "circle-open"},
            error_x=d.whiskers(reward, found.low, found.high) if found else None,
            name=name,
            legendgroup=name,
            showlegend=name not in named,
            **d.hover([f"{d.text(changes[row])}: {summary.reward(reward)}"]),
        )
        named.add(name)
    d.rule(figure, None, "dash", x=figure.data[0].x[0])
    return figure.update_layout(showlegend=True)


def _chosen(history: History) -> dict[str, Any]:
    """The `mmcl` settings that are the same in all of a study's trials."""
    return {
        key: value
        for key, value in history.experiment.mmcl.model_dump().items()
        if len({trial.config.get(f"mmcl.{key}") for trial in history.trials}) <= 1
    }


def _changes(settings: dict[str, Any], first: dict[str, Any], differing: set[str]) -> str:
    """What sets a study apart from the first, in the paper's words."""
    if settings.get("lambda0") == 0:
        return "no EWC"
    if settings.get("schedule") == "constant":
        differing = differing - {"alpha", "beta", "gamma"}
    words = {("schedule", "constant"): "constant λ", ("restore_rate", False): "rate not restored"}
    changed = [
        words.get((key, value)) or f"{_SYMBOLS.get(key, key)} = {summary.value(value)}"
        for key, value in settings.items()
        if key in differing and (value != first.get(key) or (key, value) in words or (key in _SYMBOLS and value == 1))
    ]
    return ", ".join(changed) or "MMCL"
