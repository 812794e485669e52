"""What each axis does to the final strength, and which pairs of axes interact."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from measure.anova import Effect, Name
from measure.text import join_words
from reports import blocks, plotting
from reports.blocks import Block, Plot, Plots, ReportTable, Section, Text, points
from reports.effects import axis_rows, by_size, in_words, pair_rows
from reports.findings import Findings

_PAIRS_LISTED, _PAIRS_DRAWN = 5, 2
_MOST_ROWS = 44  # in the figure
_MOST_ACROSS = 5


def section(findings: Findings) -> Section | None:
    if (found := findings.effects) is None:
        return None
    effects = by_size(findings)
    content: list[Block] = [Text(" ".join(_summary(findings, effects)))]
    if effects:
        drawn = dict(list(effects.items())[: _fitting(effects)])
        rows = sum(1 + len(effect.shifts) for effect in drawn.values())
        caption = (
            "Each value against its axis's mean, with the other axes held level, and 95% intervals."
        )
        plots = [
            Plot("effects", caption, partial(_draw_effects, findings, drawn), 1.4 + 0.2 * rows)
        ]
        pairs = [(name, each) for name, each in found.pairs.items() if each.matters]
        plots += [
            _pair_plot(findings, number, *pair)
            for number, pair in enumerate(pairs[:_PAIRS_DRAWN], 1)
        ]
        content += [
            Plots(plots),
            axes_table(pd.DataFrame(axis_rows(findings))),
            _levels_table(findings, effects),
        ]
    if found.pairs:
        content.append(_pairs_table(findings))
    return Section("What matters", content)


def _summary(findings: Findings, effects: dict[str, Effect]) -> Iterator[str]:
    yield from in_words(findings)
    if tangled := [name for name in findings.levels if name not in effects]:
        yield (
            f"These designs cannot separate the effect of {join_words(tangled, 'or')} from the others'."
        )
    if others := [name for name in findings.study.axes if name not in findings.levels]:
        yield (
            f"Left out, for having one value in the complete trials, or too many: {join_words(others)}."
        )
    if any(effect.freedom for effect in effects.values()):
        yield (
            "Effects come from one fit of all the axes, so they hold on a partial or uneven grid. "
            "An axis that does nothing is said to matter at most one time in twenty."
        )
    elif effects:
        yield "The intervals here cover the games alone."


def _verdicts(frame: pd.DataFrame) -> list[blocks.Column]:
    return [
        blocks.numbers("Points", frame.effect, points),
        blocks.ranges("95% interval", frame.effect_low, frame.effect_high, points),
        blocks.numbers("p", frame.p_value, lambda p: "<0.001" if p < 0.001 else f"{p:.3f}"),
        blocks.texts(
            "Matters", frame.matters.map({True: "yes", False: "not shown"}), blocks.UNKNOWN
        ),
    ]


def axes_table(
    frame: pd.DataFrame, labels: Sequence[str] = ("axis", "best", "worst")
) -> ReportTable:
    """Of `axis_rows`."""
    names = [blocks.texts(name.capitalize(), frame[name]) for name in labels]
    caption = "Each axis's best value against its worst."
    return ReportTable("effects", caption, frame, [*names, *_verdicts(frame)])


def _levels_table(findings: Findings, effects: dict[str, Effect]) -> ReportTable:
    assert findings.effects
    mean = findings.effects.fit.mean
    frame = pd.DataFrame(
        [
            (
                name,
                label,
                int((findings.levels[name].codes == code).sum()),
                np.clip(mean + shift, 0, 1),
                shift,
                shift - radius,
                shift + radius,
            )
            for name, effect in effects.items()
            for code, (label, shift, radius) in enumerate(
                zip(findings.levels[name].labels, effect.shifts, effect.radii, strict=True)
            )
        ],
        columns=[
            "axis",
            "value",
            "designs",
            "adjusted_mean",
            "effect",
            "effect_low",
            "effect_high",
        ],
    )
    columns = [
        blocks.texts("Axis", frame.axis),
        blocks.texts("Value", frame.value),
        blocks.numbers("Designs", frame.designs, blocks.whole),
        blocks.numbers("Adjusted mean", frame.adjusted_mean, blocks.percent),
        blocks.numbers("Points", frame.effect, points),
        blocks.ranges("95% interval", frame.effect_low, frame.effect_high, points),
    ]
    return ReportTable(
        "effects-by-value", "Each value against its axis's mean.", frame, columns, is_folded=True
    )


def _pairs_table(findings: Findings) -> ReportTable:
    frame = pd.DataFrame(pair_rows(findings))
    frame[["axes", "values"]] = frame[["axes", "values"]].map(" with ".join)
    top = frame.head(max(_PAIRS_LISTED, frame.matters.sum()))
    return ReportTable(
        "interactions",
        "The clearest interactions, and the pair of values that departs most from the sum of its "
        "two effects.",
        frame,
        [blocks.texts("Axes", top["axes"]), blocks.texts("Values", top["values"]), *_verdicts(top)],
    )


def _fitting(effects: dict[str, Effect]) -> int:
    """How many axes the figure has room for."""
    return int((np.cumsum([1 + len(each.shifts) for each in effects.values()]) <= _MOST_ROWS).sum())


def _draw_effects(findings: Findings, effects: dict[str, Effect], axes: Axes) -> None:
    labels, headings, handles = list[str](), [], {}
    for name, effect in effects.items():
        headings.append(len(labels))
        places = len(labels) + 1 + np.arange(len(effect.shifts))
        labels += [name, *findings.levels[name].labels]
        verdict, colour, marker = (
            ("matters", plotting.BLUE, "o")
            if effect.matters
            else ("not shown to matter", plotting.GREY, "s")
        )
        axes.hlines(places, effect.shifts - effect.radii, effect.shifts + effect.radii, colour)
        (handles[verdict],) = axes.plot(effect.shifts, places, marker, color=colour, markersize=4.5)
    axes.axvline(0, color=plotting.INK, linewidth=0.8, zorder=1)
    axes.set_yticks(range(len(labels)), [plotting.shortened(label, 20) for label in labels])
    for place in headings:
        axes.get_yticklabels()[place].set_fontweight("bold")
    axes.set(
        ylim=(len(labels) - 0.4, -0.6), xlabel=f"Change in {findings.study.metric_words} (points)"
    )
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    plotting.as_percentages(axes.xaxis)
    plotting.title(axes, "Effect of each value")
    plotting.legend(axes, list(handles.values()), list(handles))


def _pair_plot(findings: Findings, number: int, name: Name, effect: Effect) -> Plot:
    """The axis with more values runs down."""
    if len(findings.levels[name[0]].labels) < len(findings.levels[name[1]].labels):
        name, effect = name[::-1], effect._replace(cells=effect.cells[:, ::-1])
    caption = (
        f"What each pair of {name[0]} and {name[1]} adds, beyond the sum of their own effects."
    )
    inches = 1.9 + 0.3 * len(findings.levels[name[0]].labels)
    return Plot(
        f"interaction-{number}", caption, partial(_draw_pair, findings, name, effect), inches
    )


def _draw_pair(findings: Findings, name: Name, effect: Effect, axes: Axes) -> None:
    down, across = (findings.levels[axis].labels for axis in name)
    grid, most = np.full((len(down), len(across)), np.nan), np.abs(effect.shifts).max()
    grid[*effect.cells.T] = effect.shifts
    axes.pcolormesh(grid, cmap="PuOr", vmin=-2.2 * most, vmax=2.2 * most, edgecolor="white")
    is_crowded = len(across) > _MOST_ACROSS
    for (row, column), shift in zip(effect.cells, effect.shifts, strict=True):
        text = blocks.signed(100 * shift, 0 if is_crowded else 1)
        axes.text(
            column + 0.5, row + 0.5, text, ha="center", va="center", size=7 if is_crowded else None
        )
    letters = 10 if is_crowded else 40 // len(across)
    axes.set_xticks(
        np.arange(len(across)) + 0.5,
        [plotting.shortened(v, letters) for v in across],
        rotation=90 * is_crowded,
    )
    axes.set_yticks(np.arange(len(down)) + 0.5, [plotting.shortened(value, 16) for value in down])
    axes.set(
        xlabel=plotting.shortened(name[1], 30),
        ylabel=plotting.shortened(name[0], 16),
        ylim=(len(down), 0),
        frame_on=False,
    )
    axes.tick_params(length=0)
    plotting.title(axes, f"Interaction (points of {findings.study.metric_words})")
