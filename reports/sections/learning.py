"""The ArlaZero poster's two analyses: habits as training goes on, and what the head weighs."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from measure.text import pluralize
from measure.units import format_energy, format_number
from reports import blocks, plotting
from reports.blocks import (
    Block,
    Column,
    Plot,
    Plots,
    ReportTable,
    Section,
    Text,
    percent,
    signed,
    whole,
)
from reports.findings import Findings
from reports.regaining import AFRESH
from reports.regaining_answer import amount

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
    listing = ReportTable("habits", "The curves' points.", table, columns, is_folded=True)
    return Section("What is placed early", [Text(_HABITS), Plots(plots), listing])


def features_section(findings: Findings) -> Section | None:
    if (table := findings.features).empty:
        return None
    trials, three = int(table.trials.max()), partial(signed, places=3)
    basis = f"The mean of {pluralize(trials, 'trial')}{', with 95% intervals' * (trials > 1)}."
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
    listing = ReportTable("features", "The figures' points.", table, columns, is_folded=True)
    return Section("What the relevance head weighs", [Text(_FEATURES), Plots(plots), listing])


def _draw_habit(name: str, rows: pd.DataFrame, axes: Axes) -> None:
    handles, labels = [], []
    for (group, line), (colour, marker) in zip(
        rows.groupby("group"), plotting.SERIES, strict=False
    ):
        x = line.train_seconds
        axes.fill_between(x, line.share_low, line.share_high, color=colour, alpha=0.13, linewidth=0)
        handles += axes.plot(x, line.share, f"{marker}-", color=colour, markersize=4)
        labels.append(group)
    chance = rows.groupby("checkpoint")[["train_seconds", "by_chance"]].mean()
    handles += axes.plot(*chance.to_numpy().T, "--", color=plotting.INK, linewidth=1)
    plotting.cost_axis(axes, "train_seconds", rows.train_seconds, log=False)
    axes.set_ylabel("Share of early placements (%)")
    axes.grid()
    plotting.as_percentages(axes.yaxis)
    plotting.title(axes, name.capitalize())
    plotting.legend(axes, handles, [*labels, "by chance"])


def _draw_features(table: pd.DataFrame, name: str, label: str, axes: Axes) -> None:
    places = range(len(table))
    axes.axvline(0, color=plotting.GREY, linewidth=0.8)
    axes.hlines(places, table[f"{name}_low"], table[f"{name}_high"], color=plotting.BLUE)
    axes.plot(table[name], places, "o", color=plotting.BLUE, markersize=4)
    axes.set_yticks(places, table.feature)
    axes.set_ylim(len(table) - 0.4, -0.6)
    axes.set_xlabel(label)
    axes.grid()
    plotting.title(axes, f"Each feature's {name}")


# Training on from an old checkpoint, beside training from nothing.

_MOST_PLOTS = 4


def regaining_section(findings: Findings) -> Section | None:
    if (table := findings.regaining.table).empty:
        return None
    text = (
        "Each of these designs starts from another trial's checkpoint. Its old strength is what "
        "that checkpoint scores under its own rules, and the curves are under this study's. The "
        "costs here are of new training alone, while the fronts and the Elo line add what the "
        "checkpoint had cost. A cost is read off between checkpoints, and its 95% interval holds "
        "the costs at which the curve cannot be told from the old strength. All seeds meet the "
        "same openings, and it leaves out some of the luck of those. A change of rules may also "
        "change what any player can score."
    )
    if table.seeds.min() == 1:
        text += " With one seed, an interval covers only the luck of the games, and is too narrow."
    if not (table.start == AFRESH).any():
        text += " To compare them with training from nothing, add `none` to the axis init_from."
    plots = [
        Plot(
            f"regaining-{number}",
            f"{findings.label(design)}. The bands are 95% intervals.",
            partial(_draw, findings, rows),
            3.5,
        )
        for number, (design, rows) in enumerate(list(table.groupby("design"))[:_MOST_PLOTS], 1)
    ]
    columns = [
        blocks.texts("Design", map(findings.label, table.design)),
        blocks.texts("From", table.start),
        blocks.numbers("Seeds", table.seeds, whole),
        *(
            _rates(table, *pair)
            for pair in [("Old", "old"), ("At once", "first"), ("At the end", "last")]
        ),
    ]
    rows = [row for _, row in table.iterrows()]
    for heading, cost, write in [
        ("Node-hours", "node_hours", format_number),
        ("Energy", "energy_mwh", format_energy),
    ]:
        cells = [amount(row, cost, write) for row in rows]
        columns.append(blocks.numbers(f"{heading} to regain", table[cost])._replace(cells=cells))
    caption = "Strengths and costs, with their 95% intervals."
    listing = ReportTable("regaining", caption, findings.to_export(table), columns)
    content: list[Block] = [Text(text), Plots(plots), listing]
    return Section("Regaining the old strength", content)


def _rates(table: pd.DataFrame, heading: str, name: str) -> Column:
    ends = zip(table[name], table[f"{name}_low"], table[f"{name}_high"], strict=True)
    cells = [f"{percent(rate)} ({100 * low:.1f} to {100 * high:.1f})" for rate, low, high in ends]
    return blocks.numbers(heading, table[name])._replace(cells=cells)


def _draw(findings: Findings, rows: pd.DataFrame, axes: Axes) -> None:
    first, handles = rows.iloc[0], []
    for trials, (colour, marker) in zip(rows.trials, plotting.SERIES, strict=False):
        costs, (means, radii) = findings.regaining.curve(trials)
        band = (means - radii).clip(0, 1), (means + radii).clip(0, 1)
        axes.fill_between(costs, *band, color=colour, alpha=0.13, linewidth=0)
        handles += axes.plot(costs, means, f"{marker}-", color=colour, markersize=4)
    axes.axhspan(first.old_low, first.old_high, color=plotting.GREY, alpha=0.13, linewidth=0)
    handles.append(axes.axhline(first.old, color=plotting.INK, linestyle="--", linewidth=1))
    plotting.cost_axis(axes, "train_node_hours", rows.trained_node_hours, log=False)
    axes.set_ylabel(plotting.strength_words(findings.study))
    axes.grid()
    plotting.as_percentages(axes.yaxis)
    plotting.title(axes, findings.label(first.design))
    starts = ["from the checkpoint", "from nothing"][: len(rows)]
    plotting.legend(axes, handles, [*starts, "old strength"])
