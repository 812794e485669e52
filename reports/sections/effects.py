"""The section on what each axis does to the final strength, and which pairs of axes interact."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from measure.effects import Effect
from measure.intervals import FloatArray
from measure.text import join_words
from reports import blocks, plotting
from reports.blocks import Block, PageSection, Plot, Plots, ReportTable, TableColumn
from reports.effects import AxisEffects
from reports.findings import Findings
from reports.recommendation import effect_sentences

_MIN_PAIRS_LISTED, _MAX_PAIRS_DRAWN = 5, 2
_MAX_FIGURE_ROWS = 44
_MAX_UNCROWDED_COLUMNS = 5  # of an interaction's heat map


def effects_section(findings: Findings) -> PageSection | None:
    """Returns the effects of the axes and their interactions, if any axis varies."""
    effects = findings.effects
    if not effects.by_axis:
        return None
    pairs = [pair for pair in effects.by_pair.items() if pair[1].matters][:_MAX_PAIRS_DRAWN]
    plots = [_pair_plot(findings, number, *pair) for number, pair in enumerate(pairs, 1)]
    content: list[Block] = [" ".join(_sentences(findings)), Plots([_axes_plot(findings), *plots])]
    is_rate = findings.study.is_rate
    content.append(axes_table(pd.DataFrame(effects.axis_rows()), is_rate=is_rate))
    content.append(_levels_table(findings))
    if effects.by_pair:
        content.append(_pairs_table(effects, is_rate=is_rate))
    return PageSection("What matters", content)


def _sentences(findings: Findings) -> Iterator[str]:
    levels = findings.effects.levels
    yield f"By {findings.ranking_label}:"
    yield from effect_sentences(findings)
    if left_out := join_words([name for name in findings.study.axes if name not in levels]):
        yield f"Left out, for having one value so far, or too many: {left_out}."
    yield (
        "Effects come from one model of all the axes, so they hold on a partial or uneven grid. "
        "An axis that does nothing is said to matter at most one time in twenty."
    )


def axes_table(
    frame: pd.DataFrame, names: Sequence[str] = ("axis", "best", "worst"), *, is_rate: bool
) -> ReportTable:
    """Returns the table of a `frame` of `AxisEffects.axis_rows`, led by the columns `names`."""
    columns = [blocks.text_column(name.capitalize(), frame[name]) for name in names]
    caption = "Each axis's best value against its worst."
    return ReportTable("effects", caption, frame, [*columns, *_test_columns(frame, is_rate)])


def _levels_table(findings: Findings) -> ReportTable:
    study, effects = findings.study, findings.effects
    frame = pd.concat(
        pd.DataFrame(
            {
                "axis": name,
                "value": effects.levels[name].labels,
                "designs": [
                    (effects.levels[name].codes == c).sum() for c in range(len(effect.estimates))
                ],
                "adjusted_mean": effects.level_means[name][..., -1].mean(0),
                "effect": effect.estimates,
                "effect_low": effect.intervals[0],
                "effect_high": effect.intervals[1],
            }
        )
        for name, effect in effects.by_axis.items()
    )
    columns = [
        blocks.text_column("Axis", frame.axis),
        blocks.text_column("Value", frame.value),
        blocks.count_column("Designs", frame.designs),
        blocks.number_column("Adjusted mean", frame.adjusted_mean, study.format_strength),
        *_effect_columns(frame, study.is_rate),
    ]
    caption = "Each value against its axis's mean."
    return ReportTable("effects-by-value", caption, frame, columns, is_folded=True)


def _pairs_table(effects: AxisEffects, *, is_rate: bool) -> ReportTable:
    frame = pd.DataFrame(effects.pair_rows())
    frame[["axes", "values"]] = frame[["axes", "values"]].map(" with ".join)
    top = frame.head(max(_MIN_PAIRS_LISTED, frame.matters.sum()))
    columns = [blocks.text_column(name.capitalize(), top[name]) for name in ("axes", "values")]
    caption = (
        "The clearest interactions, and the pair of values that departs most from the sum of its "
        "two effects."
    )
    return ReportTable("interactions", caption, frame, [*columns, *_test_columns(top, is_rate)])


def _test_columns(frame: pd.DataFrame, is_rate: bool) -> list[TableColumn]:
    return [
        *_effect_columns(frame, is_rate),
        blocks.number_column("p", frame.p_value, lambda p: "<0.001" if p < 0.001 else f"{p:.3f}"),
        blocks.flag_column("Matters", frame.matters, "not shown"),
    ]


def _effect_columns(frame: pd.DataFrame, is_rate: bool) -> list[TableColumn]:
    formatter = partial(_format_change, is_rate=is_rate)
    return blocks.estimate_columns("Points" if is_rate else "Effect", frame, "effect", formatter)


def _format_change(change: float, places: int = 1, *, is_rate: bool) -> str:
    """Returns a `change` with its sign: a rate's in points, to so many decimal `places`."""
    if is_rate:
        return blocks.format_signed(100 * change, places)
    return f"{float(f'{change:.{places + 2}g}'):+g}".replace("-", "−")


def _axes_plot(findings: Findings) -> Plot:
    """Returns the plot of as many axes' effects as there is room for."""
    drawn, rows = {}, 0
    for name, effect in findings.effects.by_axis.items():
        if rows + 1 + len(effect.estimates) > _MAX_FIGURE_ROWS:
            break
        drawn[name], rows = effect, rows + 1 + len(effect.estimates)
    text = "Each value against its axis's mean, with the other axes held level, and 95% intervals."
    return Plot("effects", text, partial(_draw_axes, findings, drawn), 1.4 + 0.2 * rows)


def _draw_axes(findings: Findings, effects: dict[str, Effect], axes: Axes) -> None:
    labels, headings, legend = list[str](), [], {}
    names = dict(zip(effects, plotting.shorten_apart(effects, 20), strict=True))
    for name, effect in effects.items():
        headings.append(len(labels))
        xs, ys = effect.estimates, len(labels) + 1 + np.arange(len(effect.estimates))
        labels += [names[name], *plotting.shorten_apart(findings.effects.levels[name].labels, 20)]
        colour, marker = (plotting.BLUE, "o") if effect.matters else (plotting.GREY, "s")
        axes.hlines(ys, effect.intervals[0], effect.intervals[1], colour)
        verdict = "matters" if effect.matters else "not shown to matter"
        [legend[verdict]] = axes.plot(xs, ys, marker, color=colour, markersize=4.5)
    axes.axvline(0, color=plotting.INK, linewidth=0.8, zorder=1)
    axes.set_yticks(range(len(labels)), labels)
    for row in headings:
        axes.get_yticklabels()[row].set_fontweight("bold")
    axes.set_ylim(len(labels) - 0.4, -0.6)
    unit = " (points)" if findings.study.is_rate else ""
    axes.set_xlabel(f"Change in {findings.ranking_label}{unit}")
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    plotting.use_strength_ticks(axes.xaxis, findings.study)
    plotting.label_panel(axes, "Effect of each value", legend)


def _pair_plot(findings: Findings, number: int, pair: tuple[str, ...], effect: Effect) -> Plot:
    """Returns an interaction's heat map, in which the axis with more values runs down."""
    sizes = [len(findings.effects.levels[name].labels) for name in pair]
    grid = effect.estimates.reshape(sizes)
    if sizes[0] < sizes[1]:
        pair, grid = pair[::-1], grid.T
    unit = ", in points" if findings.study.is_rate else ""
    text = (
        f"What each pair of {pair[0]} and {pair[1]} adds to the {findings.ranking_label}{unit}, "
        "beyond the sum of their own effects."
    )
    draw = partial(_draw_pair, findings, pair, grid)
    return Plot(f"interaction-{number}", text, draw, 1.9 + 0.3 * max(sizes))


def _draw_pair(findings: Findings, pair: tuple[str, ...], grid: FloatArray, axes: Axes) -> None:
    down, across = (findings.effects.levels[name].labels for name in pair)
    limit = 2.2 * np.abs(grid).max()
    axes.pcolormesh(grid, cmap="PuOr", vmin=-limit, vmax=limit, edgecolor="white")
    is_crowded = len(across) > _MAX_UNCROWDED_COLUMNS
    places, size, angle, length = (0, "x-small", 90, 10)
    if not is_crowded:
        room = plotting.letters_across(axes) - 8 - min(16, max(map(len, down)))
        places, size, angle, length = 1, "medium", 0, max(5, room // len(across))
    for (row, column), estimate in np.ndenumerate(grid):
        text = _format_change(estimate, places, is_rate=findings.study.is_rate)
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=size)
    labels = plotting.shorten_apart(across, length)
    axes.set_xticks(np.arange(len(across)) + 0.5, labels, rotation=angle)
    axes.set_yticks(np.arange(len(down)) + 0.5, plotting.shorten_apart(down, 16))
    axes.set(xlabel=plotting.shorten(pair[1], 30), ylabel=plotting.shorten(pair[0], 16))
    axes.set(ylim=(len(down), 0), frame_on=False)
    axes.tick_params(length=0)
    unit = "points of" if findings.study.is_rate else "in"
    plotting.label_panel(axes, f"Interaction ({unit} {findings.ranking_label})", {})
