"""Training on from an old checkpoint, beside training from nothing."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from measure.units import format_energy, format_number
from reports import blocks, drawing
from reports.blocks import Block, Column, Plot, Plots, Section, Table, Text, percent, whole
from reports.findings import Findings
from reports.regaining import AFRESH
from reports.regaining_answer import amount

_MOST_PLOTS = 4


def section(findings: Findings) -> Section | None:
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
    listing = Table("regaining", caption, findings.published(table), columns)
    content: list[Block] = [Text(text), Plots(plots), listing]
    return Section("Regaining the old strength", content)


def _rates(table: pd.DataFrame, heading: str, name: str) -> Column:
    ends = zip(table[name], table[f"{name}_low"], table[f"{name}_high"], strict=True)
    cells = [f"{percent(rate)} ({100 * low:.1f} to {100 * high:.1f})" for rate, low, high in ends]
    return blocks.numbers(heading, table[name])._replace(cells=cells)


def _draw(findings: Findings, rows: pd.DataFrame, axes: Axes) -> None:
    first, handles = rows.iloc[0], []
    for trials, (colour, marker) in zip(rows.trials, drawing.SERIES, strict=False):
        costs, (means, radii) = findings.regaining.curve(trials)
        band = (means - radii).clip(0, 1), (means + radii).clip(0, 1)
        axes.fill_between(costs, *band, color=colour, alpha=0.13, linewidth=0)
        handles += axes.plot(costs, means, f"{marker}-", color=colour, markersize=4)
    axes.axhspan(first.old_low, first.old_high, color=drawing.GREY, alpha=0.13, linewidth=0)
    handles.append(axes.axhline(first.old, color=drawing.INK, linestyle="--", linewidth=1))
    drawing.cost_axis(axes, "train_node_hours", rows.trained_node_hours, log=False)
    axes.set_ylabel(drawing.strength_words(findings.study))
    axes.grid()
    drawing.as_percentages(axes.yaxis)
    drawing.title(axes, findings.label(first.design))
    starts = ["from the checkpoint", "from nothing"][: len(rows)]
    drawing.legend(axes, handles, [*starts, "old strength"])
