"""The section on the Pareto fronts of strength against node-hours, energy and thinking time."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from measure.text import format_list, join_words
from measure.units import format_energy, format_node_time, format_number
from reports import answer, blocks, plotting
from reports.blocks import Formatter, NamedPoint, PageSection, Plot, Plots, ReportTable, TableColumn
from reports.data import StudyData
from reports.findings import Findings


class FrontFormat(NamedTuple):
    """How the front against one cost is shown."""

    name: str  # of its figure's and its table's files
    label: str  # what the cost is called
    formatter: Formatter


FRONTS = {
    "node_hours": FrontFormat("pareto", "node-hours", format_number),
    "energy_mwh": FrontFormat("pareto-energy", "energy", format_energy),
    "think_seconds_per_move": FrontFormat(
        "pareto-thinking", "thinking time", lambda seconds: f"{format_number(1000 * seconds)} ms"
    ),
}
_MAX_POINTS_NUMBERED = 10  # the strongest of a front
_MIN_CHANCE_LISTED, _MAX_OFF_FRONT_LISTED = 0.1, 20
_KEY_HEADINGS = {"Point": "", "Chance on front": "Chance", "Checkpoint": "Ckpt"}
_NUMBER_STYLE: dict[str, Any] = {"textcoords": "axes fraction", "ha": "center", "size": "medium"}
# The line from a point's number to the point.
_POINTER_STYLE = {"arrowstyle": "-", "color": plotting.GREY, "linewidth": 0.5, "linestyle": ":"}
_POINTER_ENDS = {"patchA": None, "relpos": (0.5, 0), "shrinkA": 0, "shrinkB": 0}


def pareto_section(findings: Findings) -> PageSection | None:
    """Returns a figure and a table for each cost that is known."""
    if findings.pooled.points.empty:
        return None
    plots, tables = [], []
    for cost, points in findings.fronts.items():
        front = points.index[points.on_front]  # numbered from the strongest
        points = points.assign(point=pd.Series(range(len(front), 0, -1), front, "Int64"))
        plots.append(_plot(findings, cost, points))
        tables.append(_table(findings, cost, points))
    return PageSection("Strength for the cost", [*_paragraphs(findings), Plots(plots), *tables])


def _paragraphs(findings: Findings) -> Iterator[str]:
    yield (
        "A point is a design at one trained checkpoint, with the strength that a new seed is "
        "expected to have there. Its node-hours and energy are those of training, where that is "
        "known. It is on a Pareto front if it is stronger than all that cost no more, and costs "
        "within 5% count as the same. Its chance is how often it is on the front when all "
        "strengths are drawn anew."
    )
    yield from answer.variance_warnings(findings)
    for cost, points in findings.fronts.items():
        if np.ptp(points[cost]) == 0 and len(points) > 1:
            yield f"All points took the same {FRONTS[cost].label}, so that front is just the best."
    if unknown := [each.label for cost, each in FRONTS.items() if cost not in findings.fronts]:
        yield f"There is no front against {join_words(unknown, 'or')}: that is unknown here."
    if findings.study.status["energy_method"] == "estimated":
        yield "Energy is an estimate here, so its front says little more than that of node-hours."


def _plot(findings: Findings, cost: str, points: pd.DataFrame) -> Plot:
    name, label, _ = FRONTS[cost]
    numbered = points[points.on_front].tail(_MAX_POINTS_NUMBERED)
    key = [
        [_KEY_HEADINGS.get(heading, heading.partition(" (")[0]), *cells]
        for heading, cells, *_ in _columns(findings, cost, numbered[::-1])
        if heading not in ("Trials", "95% interval")
    ]
    caption = f"Strength against {label}, with 95% intervals. The numbers are those of its table."
    draw = partial(_draw, findings, cost, points)
    if len(points) > blocks.MAX_PAGE_ROWS:
        caption += f" Pointing names the front and the strongest, {blocks.MAX_PAGE_ROWS:,} in all."
    study, named = findings.study, named_points(findings, cost, points)
    target = blocks.TargetLine(findings.goals.target, study.sign, study.is_rate)
    return Plot(name, caption, draw, 4.3, list(zip(*key, strict=True)), named, target)


def named_points(findings: Findings, cost: str, points: pd.DataFrame) -> list[NamedPoint]:
    """Returns `points`, in their order, with their designs, strengths and costs in words."""
    study, formatter = findings.study, FRONTS[cost].formatter
    merits = (study.sign * points.strength).mask(points.on_front, np.inf)
    named = []
    for row in points[points.index.isin(merits.nlargest(blocks.MAX_PAGE_ROWS).index)].itertuples():
        amount, stage = getattr(row, cost), ""
        if study.learns and pd.notna(row.checkpoint):
            stage = f" at checkpoint {row.checkpoint}"
        price = format_node_time(amount) if cost == "node_hours" else formatter(amount)
        strength = study.format_strength(row.strength)
        text = f"{findings.label(row.design)}{stage}: {strength} for {price}"
        named.append(NamedPoint(float(amount), float(row.strength), text, bool(row.on_front)))
    return named


def cost_heading(findings: Findings, cost: str) -> str:
    """Returns the heading of the column `cost` of a front."""
    label = FRONTS[cost].label.capitalize()
    if cost == "think_seconds_per_move":
        return label
    return f"{label} ({'of training' if _knows_training(findings) else 'to the checkpoint'})"


def _knows_training(findings: Findings) -> bool:
    return bool((findings.pooled.last_rows.train_node_hours > 0).any())


def _table(findings: Findings, cost: str, points: pd.DataFrame) -> ReportTable:
    near = points[~points.on_front & (points.chance >= _MIN_CHANCE_LISTED)]
    near = near.nlargest(_MAX_OFF_FRONT_LISTED, "chance")
    caption = f"The front against {FRONTS[cost].label}, strongest first"
    if len(near):
        caption += ", and then the points likeliest to belong on it"
    return ReportTable(
        FRONTS[cost].name,
        f"{caption}. The file has all that have a chance.",
        findings.to_export(points[points.on_front | (points.chance > 0)]),
        _columns(findings, cost, pd.concat([points[points.on_front][::-1], near])),
        is_folded=cost != "node_hours",
    )


def _columns(findings: Findings, cost: str, points: pd.DataFrame) -> list[TableColumn]:
    return [
        blocks.number_column("Point", points.point, str, ""),
        *blocks.strength_columns("Expected", points, findings.study.format_strength),
        blocks.number_column(cost_heading(findings, cost), points[cost], FRONTS[cost].formatter),
        blocks.number_column("Chance on front", points.chance, blocks.format_chance),
        blocks.number_column("Checkpoint", points.checkpoint, str, "last"),
        *blocks.parameter_columns(findings.pooled.parameters.iloc[points.design]),
        blocks.text_column("Trials", points.trials.map(format_list)),
    ]


def draw_front(axes: Axes, front: pd.DataFrame, cost: str, style: tuple[str, str]) -> Line2D:
    """Draws `front` against `cost` as steps, in a colour and marker `style`, and returns them."""
    (colour, marker), x = style, front[cost]
    axes.vlines(x, front.low, front.high, colour, linewidth=1, alpha=0.6, zorder=3)
    return axes.step(x, front.strength, f"{marker}-", where="post", c=colour, ms=4.5, zorder=4)[0]


def draw_untrained(findings: Findings, axes: Axes, legend: dict[str, Any]) -> None:
    """Draws the mean strength of the untrained networks as a line, and adds it to `legend`."""
    if (level := findings.pooled.untrained) is not None:
        legend["untrained"] = axes.axhline(level, color=plotting.GREY, linestyle="--", linewidth=1)


def set_front_axes(axes: Axes, cost: str, amounts: pd.Series, study: StudyData) -> None:
    """Makes x the `cost`, scaled for these `amounts`, and y the objective of `study`."""
    plotting.set_cost_axis(axes, cost, amounts)
    plotting.set_strength_axis(axes, study)
    if study.is_rate:
        low, high = axes.get_ylim()
        axes.set_ylim(max(-0.02, low), min(1.02, high))


def _draw(findings: Findings, cost: str, points: pd.DataFrame, axes: Axes) -> None:
    study, front = findings.study, points[points.on_front]
    legend = {"front": draw_front(axes, front, cost, (plotting.RED, "o"))}
    is_many = len(points) > plotting.MAX_VECTOR_MARKS
    look: dict[str, Any] = {"ms": 3.5, "alpha": 0.25 if is_many else 0.5, "rasterized": is_many}
    [legend["expected"]] = axes.plot(
        points[cost], points.strength, "o", c=plotting.BLUE, mew=0, **look
    )
    draw_untrained(findings, axes, legend)
    x_axis = "train_node_hours" if cost == "node_hours" and _knows_training(findings) else cost
    set_front_axes(axes, x_axis, points[cost], study)
    title = f"{plotting.shorten(study.name, 14)}: strength against {FRONTS[cost].label}"
    plotting.label_panel(axes, title, legend, title_pad=26)

    # The numbers stand in a row above the panel, where they cannot hide each other or a point.
    numbered, scale = front.tail(_MAX_POINTS_NUMBERED), axes.xaxis.get_transform().transform
    low, high = scale(axes.get_xlim())
    shares = (scale(numbered[cost].to_numpy()) - low) / (high - low)
    xs = plotting.spread_apart(shares, 3.6 / plotting.letters_across(axes), 0.02, 0.98)
    for x, row in zip(xs, numbered.itertuples(), strict=True):
        point, pointer = (getattr(row, cost), row.strength), {**_POINTER_STYLE, **_POINTER_ENDS}
        axes.annotate(str(row.point), point, (x, 1.035), arrowprops=pointer, **_NUMBER_STYLE)
