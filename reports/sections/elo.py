"""The Elo ladder, Elo against cost, and what a stronger engine would cost."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from measure.cost_to_target import EloLine
from measure.text import pluralize
from measure.units import format_number
from reports import blocks, plotting
from reports.blocks import Block, Plot, Plots, ReportTable, Section, Text, signed, whole
from reports.findings import Findings
from reports.goals import goal_rows

_FEW = 40  # with more checkpoints, bars and joining lines would hide the points


def section(findings: Findings) -> Section | None:
    if findings.league or len((ladder := findings.ladder).table) < 2:
        return None
    line = ladder.line()
    content: list[Block] = [Text(" ".join(_summary(findings, line)))]
    if line:
        caption = (
            "Elo against the cost of training, with the fitted line and its 95% interval. Dashes "
            "mark the fixed opponents."
        )
        content.append(Plots([Plot("elo", caption, partial(_draw, findings, line), 4.2)]))
        if goals := goal_rows(findings):
            content.append(_goals_table(findings, pd.DataFrame(goals)))
    return Section("Elo and compute", [*content, _ratings_table(findings)])


def _summary(findings: Findings, line: EloLine | None) -> Iterator[str]:
    ladder = findings.ladder
    if not findings.study.learns:
        yield "These players do not train, so there is no Elo per tenfold training to give."
    elif line is None:
        yield (
            "Elo per tenfold compute is unknown: that needs rated checkpoints whose costs are "
            "known, and differ."
        )
    else:
        low, high = line.slope - line.slope_radius, line.slope + line.slope_radius
        trials = ladder.trained.trial.nunique()
        yield (
            f"Ten times the compute is worth {signed(line.slope)} Elo (95% interval {signed(low)} "
            f"to {signed(high)}). That is a line through "
            f"{pluralize(len(ladder.trained), 'trained checkpoint')} of "
            f"{pluralize(trials, 'leading trial' if ladder.is_played else 'trial')}, from "
            f"{format_number(line.cheapest)} to {format_number(line.dearest)} node-hours."
        )
        if not line.is_along_trials:
            yield "It compares dearer trials with cheaper ones, not longer training with shorter."
        elif trials == 1:
            yield "With one trial, the interval leaves out the spread between seeds."
        elif ladder.is_played:
            yield "The leaders were chosen for ending well, so a typical design gains less."
    if ladder.is_played:
        yield (
            "A win rate stops rising near 100%, and Elo does not. These ratings are from fresh "
            f"games against fixed opponents and each other, with {ladder.anchor} at 0."
        )
    else:
        yield (
            "No ladder has been played, so these ratings come from the games against "
            f"{ladder.anchor} alone, and level off where nearly all of those are won."
        )
        if not findings.study.is_imported:
            yield "`explore rate` plays one."


def _goals_table(findings: Findings, goals: pd.DataFrame) -> ReportTable:
    kinds = goals.is_extrapolation.map({True: "extrapolation", False: "within the costs seen"})
    columns = [
        blocks.texts("Goal", goals.goal),
        blocks.numbers("Node-hours", goals.node_hours, missing="not on this trend"),
        blocks.ranges(
            "95% interval", goals.node_hours_low, goals.node_hours_high, format_number, "unbounded"
        ),
        blocks.texts("Basis", kinds),
    ]
    caption = (
        "The forecast cost of one trial, by that line. Learning levels off, so an extrapolation "
        "is likely to be too cheap."
    )
    return ReportTable("elo-goals", caption, goals, columns)


def _ratings_table(findings: Findings) -> ReportTable:
    ladder, table = findings.ladder, findings.ladder.table
    free = table.where(table.name != ladder.anchor)
    columns = [
        blocks.texts("Player", table.name),
        blocks.numbers("Elo", table.elo, whole),
        blocks.ranges("95% interval", free.elo_low, free.elo_high, whole, "fixed"),
        blocks.texts("Rests on a sweep", table.rests_on_sweep.map({True: "yes", False: ""})),
        blocks.numbers("Games", table.games, whole),
        blocks.numbers("Node-hours", table[ladder.cost], missing=""),
        blocks.texts(
            "Design", [None if pd.isna(each) else findings.label(each) for each in table.design]
        ),
    ]
    caption = "The ratings. trial:7@2 is trial 7 at checkpoint 2. The intervals cover the games."
    if table.rests_on_sweep.any():
        caption += " Where one rests on a clean sweep, the true gap may be far larger."
    return ReportTable(
        "elo", caption, table.drop(columns="design"), columns, is_folded=not ladder.is_played
    )


def _draw(findings: Findings, line: EloLine, axes: Axes) -> None:
    ladder, cost = findings.ladder, findings.ladder.cost
    rows = ladder.trained.sort_values(cost)
    if len(rows) <= _FEW:
        paths = [own[[cost, "elo"]].to_numpy() for _, own in rows.groupby("trial")]
        axes.add_collection(LineCollection(paths, color=plotting.BLUE, linewidth=0.7, alpha=0.5))
        axes.vlines(
            rows[cost], rows.elo_low, rows.elo_high, plotting.BLUE, linewidth=0.7, alpha=0.3
        )
    dots = axes.plot(
        rows[cost], rows.elo, "o", color=plotting.BLUE, markersize=4, alpha=0.7, markeredgewidth=0
    )
    costs = np.geomspace(line.cheapest, line.dearest, 30)
    elos, radii = line.at(costs)
    axes.fill_between(
        costs, elos - radii, elos + radii, color=plotting.RED, alpha=0.15, linewidth=0
    )
    fitted = axes.plot(costs, elos, color=plotting.RED, linewidth=2)
    opponents = ladder.opponents[::-1]
    for elo in opponents.elo:
        axes.axhline(elo, color=plotting.GREY, linestyle="--", linewidth=0.8, zorder=1)
    plotting.cost_axis(axes, cost, rows[cost])
    low, high = axes.get_ylim()
    heights = plotting.spaced(list(opponents.elo), (high - low) / 20, low, high)
    beside = axes.get_yaxis_transform()
    for name, height in zip(opponents.name, heights, strict=True):
        axes.text(1.01, height, plotting.shortened(name, 19), size=8, va="center", transform=beside)
    axes.set_ylabel(f"Rating (Elo above {plotting.shortened(ladder.anchor, 20)})")
    plotting.title(axes, f"{signed(line.slope)} Elo per tenfold compute")
    plotting.legend(axes, [*dots, *fitted], ["trained checkpoint", "fitted line"])
