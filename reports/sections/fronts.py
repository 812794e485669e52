"""The Pareto fronts of strength against node-hours, energy and thinking time."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from measure.results import is_untrained
from measure.text import format_list, join_words
from measure.units import format_energy, format_number
from reports import blocks, plotting
from reports.blocks import Column, Format, Plot, Plots, ReportTable, Section, Text, chance, percent
from reports.findings import Findings


class Cost(NamedTuple):
    file: str
    words: str
    write: Format


COSTS = {
    "node_hours": Cost("pareto", "node-hours", format_number),
    "energy_mwh": Cost("pareto-energy", "energy", format_energy),
    "think_seconds_per_move": Cost(
        "pareto-thinking", "thinking time", lambda s: f"{format_number(1000 * s)} ms"
    ),
}
_NUMBERED = 10  # the strongest points of a front
_LIKELY = 0.1  # a point off the front is listed if it has this chance
_MOST_LIKELY = 20
_IN_KEY = {"Point": "", "Chance on front": "Chance", "Checkpoint": "Ckpt"}


def section(findings: Findings) -> Section | None:
    if findings.pools.rows.empty:
        return None
    fronts = {cost: _numbered(points) for cost, points in findings.fronts.items()}
    plots = [_plot(findings, cost, points) for cost, points in fronts.items()]
    tables = [_table(findings, cost, points) for cost, points in fronts.items()]
    return Section("Strength for the cost", [*map(Text, _words(findings)), Plots(plots), *tables])


def _words(findings: Findings) -> Iterator[str]:
    yield (
        "A point is a design at one checkpoint, with its repeats pooled. It is on a Pareto front "
        "if it is stronger than all that cost no more. Luck puts some there: a point's chance is "
        "how often it is on the front when all results are drawn anew within their errors."
    )
    yield from findings.caution
    for cost, points in findings.fronts.items():
        if np.ptp(points[cost]) == 0 and len(points) > 1:
            yield f"All points took the same {COSTS[cost].words}, so that front is just the best."
    if unknown := [each.words for cost, each in COSTS.items() if cost not in findings.fronts]:
        yield f"There is no front against {join_words(unknown, 'or')}: that is unknown here."
    if findings.study.status["energy_method"] == "estimated":
        yield "Energy is an estimate here, so its front says little more than that of node-hours."


def _numbered(points: pd.DataFrame) -> pd.DataFrame:
    """The front's points, from the strongest."""
    front = points.index[points.on_front]
    return points.assign(number=pd.Series(range(len(front), 0, -1), front, "Int64"))


def _plot(findings: Findings, cost: str, points: pd.DataFrame) -> Plot:
    file, words, _ = COSTS[cost]
    columns = _columns(findings, cost, points[points.on_front].tail(_NUMBERED)[::-1])
    key = [
        [_IN_KEY.get(heading, heading), *cells]
        for heading, cells, _ in columns
        if heading not in ("Trials", "95% interval")
    ]
    caption = f"Strength against {words}, with 95% intervals. The numbers are those of its table."
    draw = partial(_draw, findings, cost, points)
    return Plot(file, caption, draw, inches_high=4.3, key=list(zip(*key, strict=True)))


def _table(findings: Findings, cost: str, points: pd.DataFrame) -> ReportTable:
    near = points[~points.on_front & (points.chance >= _LIKELY)].nlargest(_MOST_LIKELY, "chance")
    shown = pd.concat([points[points.on_front][::-1], near])
    caption = f"The front against {COSTS[cost].words}, strongest first"
    if len(near):
        caption += ", and then the points likeliest to belong on it"
    data = findings.to_export(
        points[points.on_front | (points.chance > 0)].rename(columns={"number": "point"})
    )
    return ReportTable(
        COSTS[cost].file,
        f"{caption}. The file has all that have a chance.",
        data,
        _columns(findings, cost, shown),
        is_folded=cost != "node_hours",
    )


def _columns(findings: Findings, cost: str, points: pd.DataFrame) -> list[Column]:
    return [
        blocks.numbers("Point", points.number, str, ""),
        blocks.numbers(findings.study.metric_words.capitalize(), points.strength, percent),
        blocks.ranges("95% interval", points.low, points.high, percent),
        blocks.numbers(COSTS[cost].words.capitalize(), points[cost], COSTS[cost].write),
        blocks.numbers("Chance on front", points.chance, chance),
        blocks.numbers("Checkpoint", points.checkpoint, str, "last"),
        *blocks.parameters(findings.pools.parameters.iloc[points.design]),
        blocks.texts("Trials", points.trials.map(format_list)),
    ]


def draw_front(axes: Axes, front: pd.DataFrame, cost: str, colour: str, marker: str) -> object:
    """Returns its handle for a legend."""
    axes.vlines(front[cost], front.low, front.high, colour, linewidth=1, alpha=0.6, zorder=3)
    options: dict[str, Any] = {"color": colour, "markersize": 4.5, "where": "post", "zorder": 4}
    return axes.step(front[cost], front.strength, f"{marker}-", **options)[0]


def finish(axes: Axes, findings: Findings, cost: str, amounts: pd.Series) -> None:
    plotting.cost_axis(axes, cost, amounts)
    plotting.as_percentages(axes.yaxis)
    low, high = axes.get_ylim()
    axes.set(
        ylim=(max(-0.02, low), min(1.02, high)), ylabel=plotting.strength_words(findings.study)
    )
    axes.grid()


def _draw(findings: Findings, cost: str, points: pd.DataFrame, axes: Axes) -> None:
    front = points[points.on_front]
    handles, labels = [draw_front(axes, front, cost, plotting.RED, "o")], ["front"]
    for rows, label, colour, marker in [
        (
            points[~is_untrained(points)],
            "trained" if findings.study.learns else "design",
            plotting.BLUE,
            "o",
        ),
        (points[is_untrained(points)], "untrained", plotting.GREY, "x"),
    ]:
        if len(rows):
            is_many = len(points) > plotting.MANY
            look: dict[str, Any] = {
                "color": colour,
                "alpha": 0.25 if is_many else 0.5,
                "rasterized": is_many,
            }
            width = 0 if marker == "o" else 0.8
            handles += axes.plot(
                rows[cost], rows.strength, marker, markersize=3.5, markeredgewidth=width, **look
            )
            labels.append(label)
    finish(axes, findings, cost, points[cost])
    plotting.title(
        axes,
        f"{plotting.shortened(findings.study.name, 14)}: strength against {COSTS[cost].words}",
        pad=26,
    )
    plotting.legend(axes, handles, labels)

    # The numbers stand in a row above the panel, where they cannot hide each other or a point.
    named = front.tail(_NUMBERED)
    low, high = axes.xaxis.get_transform().transform(axes.get_xlim())
    places = (axes.xaxis.get_transform().transform(named[cost].to_numpy()) - low) / (high - low)
    rows = zip(
        plotting.spaced(places, 0.055, 0.02, 0.98),
        named.number,
        named[cost],
        named.strength,
        strict=True,
    )
    for place, number, amount, strength in rows:
        axes.annotate(
            str(number),
            (amount, strength),
            (place, 1.035),
            textcoords="axes fraction",
            ha="center",
            size=9,
            arrowprops={
                "arrowstyle": "-",
                "color": plotting.GREY,
                "linewidth": 0.5,
                "linestyle": ":",
                "patchA": None,
                "relpos": (0.5, 0),
                "shrinkA": 0,
                "shrinkB": 0,
            },
        )
