"""The ArlaZero poster's two analyses: habits as training goes on, and what the head weighs."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from reports import blocks, drawing
from reports.blocks import Plot, Plots, Section, Table, Text, percent, signed, whole
from reports.findings import Findings
from reports.words import counted

_HABITS = (
    "How often the networks chose each kind of character in their first three placements, in the "
    "games of their evaluations. The dashed line is how often a random player would have, from the "
    "same hands. The bands are 95% intervals over the trials."
)
_FEATURES = (
    "A feature's effect is what one standard deviation more of it adds to a move's logit, on "
    "positions from the last evaluation, with the other features and the board held as they are. "
    "Features that go together, such as grade and attack, share the credit as training happened "
    "to split it. Its weight is the root mean square of its weights in the head's first layer, "
    "which has no sign."
)


def habits_section(findings: Findings) -> Section | None:
    if (table := findings.habits).empty:
        return None
    plots = [
        Plot(f"habits-{number}", f"{name.capitalize()}.", partial(_draw_habit, name, rows), 3.5)
        for number, (name, rows) in enumerate(table.groupby("habit"), 1)
    ]
    columns = [
        blocks.texts("Habit", table.habit),
        blocks.texts("Of", table.group),
        blocks.numbers("Checkpoint", table.checkpoint, str),
        blocks.numbers("Trials", table.trials, whole),
        blocks.numbers("Share", table.share, percent),
        blocks.ranges("95% interval", table.share_low, table.share_high, percent),
        blocks.numbers("By chance", table.by_chance, percent),
    ]
    listing = Table("habits", "The curves' points.", table, columns, is_folded=True)
    return Section("What is placed early", [Text(_HABITS), Plots(plots), listing])


def features_section(findings: Findings) -> Section | None:
    if (table := findings.features).empty:
        return None
    trials, three = int(table.trials.max()), partial(signed, places=3)
    basis = f"The mean of {counted(trials, 'trial')}{', with 95% intervals' * (trials > 1)}."
    height = 1.2 + 0.17 * len(table)
    plots = [
        Plot(f"feature-{name}s", basis, partial(_draw_features, table, name, label), height)
        for name, label in [
            ("effect", "Effect on a move (logits for one SD)"),
            ("weight", "First-layer weights (root mean square)"),
        ]
    ]
    columns = [
        blocks.texts("Feature", table.feature),
        blocks.numbers("Effect", table.effect, three),
        blocks.ranges("95% interval", table.effect_low, table.effect_high, three, ""),
        blocks.numbers("Weight", table.weight),
        blocks.ranges("Its 95% interval", table.weight_low, table.weight_high, "{:.3f}".format, ""),
    ]
    listing = Table("features", "The figures' points.", table, columns, is_folded=True)
    return Section("What the relevance head weighs", [Text(_FEATURES), Plots(plots), listing])


def _draw_habit(name: str, rows: pd.DataFrame, axes: Axes) -> None:
    handles, labels = [], []
    for (group, line), (colour, marker) in zip(rows.groupby("group"), drawing.SERIES, strict=False):
        x = line.train_seconds
        axes.fill_between(x, line.share_low, line.share_high, color=colour, alpha=0.13, linewidth=0)
        handles += axes.plot(x, line.share, f"{marker}-", color=colour, markersize=4)
        labels.append(group)
    chance = rows.groupby("checkpoint")[["train_seconds", "by_chance"]].mean()
    handles += axes.plot(*chance.to_numpy().T, "--", color=drawing.INK, linewidth=1)
    drawing.cost_axis(axes, "train_seconds", rows.train_seconds, log=False)
    axes.set_ylabel("Share of early placements (%)")
    axes.grid()
    drawing.as_percentages(axes.yaxis)
    drawing.title(axes, name.capitalize())
    drawing.legend(axes, handles, [*labels, "by chance"])


def _draw_features(table: pd.DataFrame, name: str, label: str, axes: Axes) -> None:
    places = range(len(table))
    axes.axvline(0, color=drawing.GREY, linewidth=0.8)
    axes.hlines(places, table[f"{name}_low"], table[f"{name}_high"], color=drawing.BLUE)
    axes.plot(table[name], places, "o", color=drawing.BLUE, markersize=4)
    axes.set_yticks(places, table.feature)
    axes.set_ylim(len(table) - 0.4, -0.6)
    axes.set_xlabel(label)
    axes.grid()
    drawing.title(axes, f"Each feature's {name}")
