"""The designs in order of strength."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from measure.results import to_rows
from measure.text import format_list, format_value, join_words
from reports import blocks, plotting
from reports.blocks import Plot, Plots, ReportTable, Section, Text, chance, percent, whole
from reports.findings import Findings

_DRAWN, _LISTED = 10, 300


def section(findings: Findings) -> Section | None:
    study, designs = findings.study, findings.designs
    if designs.empty or findings.league:
        return None
    top, drawn = designs.head(_LISTED), designs.head(_DRAWN)
    columns = [
        blocks.numbers("Rank", range(1, len(top) + 1), whole),
        blocks.numbers(study.metric_words.capitalize(), top.strength, percent),
        blocks.ranges("95% interval", top.low, top.high, percent),
        *blocks.parameters(findings.pools.parameters.iloc[top.index]),
        blocks.texts("May be best", top.may_be_best.map({True: "yes", False: "no"})),
        blocks.numbers("Chance of being best", top.chance_best, chance),
        blocks.numbers("Fresh games", top.fresh, percent, ""),
        blocks.numbers("Untrained", top.untrained, percent, ""),
        blocks.numbers("Seeds", top.seeds, whole),
        blocks.numbers("Failed or pruned", top.lost_seeds.where(top.lost_seeds > 0), whole, ""),
        blocks.numbers("Node-hours", top.node_hours),
        blocks.texts("Trials", top.trials.map(format_list)),
    ]
    words = f"The first {len(drawn)} of {len(designs):,}, with 95% intervals."
    key = [["Named by:", *study.axes]] if study.axes else []
    if key:
        words += f" Each is named by its {join_words(list(study.axes))}."
    plot = Plot("ranking", words, partial(_draw, findings, drawn), 1.5 + 0.38 * len(drawn), key)
    intro = Text(
        "Designs are ranked by the last checkpoints of their complete trials, with repeats pooled. "
        "Those that may be best form a set that holds the truly best design 95 times in 100, "
        "however many were tried."
    )
    caption = (
        f"The first {_LISTED} designs; the file has all."
        if designs[_LISTED:].size
        else "All designs."
    )
    table = ReportTable("ranking", caption, findings.to_export(designs), columns, len(top) > _DRAWN)
    return Section("Ranking", [intro, *map(Text, findings.caution), Plots([plot]), table])


def _draw(findings: Findings, designs: pd.DataFrame, axes: Axes) -> None:
    designs = designs.assign(place=range(len(designs)))
    handles, labels = [], []
    for rows, label, colour, marker in [
        (designs[designs.may_be_best], "may be best", plotting.BLUE, "o"),
        (designs[~designs.may_be_best], "is not", plotting.GREY, "s"),
    ]:
        if len(rows):
            axes.hlines(rows.place, rows.low, rows.high, colour, linewidth=1.5)
            handles += axes.plot(rows.strength, rows.place, marker, color=colour, clip_on=False)
            labels.append(label)
    for column, label, colour, marker in [
        ("fresh", "on fresh games", plotting.RED, "D"),
        ("untrained", "untrained", plotting.INK, "x"),
    ]:
        if designs[column].notna().any():
            handles += axes.plot(
                designs[column], designs.place, marker, color=colour, markersize=4.5, clip_on=False
            )
            labels.append(label)
    values = to_rows(findings.pools.parameters.iloc[designs.index])
    for place, row in enumerate(values):
        name = ", ".join(format_value(value) for value in row if value is not None)
        text = plotting.shortened(f"{place + 1}. {name or 'the only design'}", 66)
        axes.text(0, place - 0.2, text, size=8.5, transform=axes.get_yaxis_transform())
    low, high = axes.get_xlim()
    axes.set(xlim=(max(0, low), min(1, high)), ylim=(len(designs) - 0.5, -0.8), yticks=[])
    axes.set_xlabel(plotting.strength_words(findings.study))
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    plotting.as_percentages(axes.xaxis)
    plotting.title(axes, "The best designs")
    plotting.legend(axes, handles, labels)
