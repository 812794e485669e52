"""The section on more training: the best designs at a longer budget, and the compute frontier."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from measure.units import format_number
from reports import blocks, long_run, plotting
from reports.blocks import Block, PageSection, Plot, Plots, ReportTable, Statements, TableColumn
from reports.extrapolation import Extrapolation, obstacle
from reports.findings import Findings
from reports.sections.pareto import set_front_axes

_TITLE = "With more training"
_MAX_CURVES, _POINTS_PER_CURVE = 4, 25


def long_run_section(findings: Findings) -> PageSection | None:
    """Returns the study's extrapolation, or what it lacks for one."""
    if findings.league or not findings.study.learns or findings.designs.empty:
        return None
    if (forecast := findings.extrapolation) is None:
        text = f"This study cannot be extrapolated. {obstacle(findings.pooled)}"
        return PageSection(_TITLE, [text])
    text = (
        "Short trials favour what learns soonest. These forecasts continue each design's learning "
        "curve, and allow that learning may level off at any time. The extrapolate command gives "
        "them for any budget."
    )
    if findings.study.is_rate:
        text += f" {long_run.slope_sentence(forecast)}"
    content: list[Block] = [
        text,
        Statements(long_run.statements(findings, forecast, None)),
        Plots([_plot(findings, forecast)]),
        _frontier_table(findings, forecast.frontier),
        _designs_table(findings, forecast),
    ]
    if goals := long_run.goal_costs(findings, forecast):
        content.append(_goals_table(pd.DataFrame(goals)))
    return PageSection(_TITLE, content)


def _plot(findings: Findings, forecast: Extrapolation) -> Plot:
    """Returns the curves of the best two designs, of the frontier's last, and of the next best."""
    ranked = forecast.designs.design
    candidates = [*ranked.head(2), *forecast.frontier.design[::-1], *ranked]
    leaders = [*dict.fromkeys(candidates)][:_MAX_CURVES]
    columns = [
        blocks.count_column("Design", range(1, len(leaders) + 1)),
        *blocks.parameter_columns(findings.pooled.parameters.iloc[leaders]),
    ]
    key = list(zip(*([heading, *cells] for heading, cells, *_ in columns), strict=True))
    named = "; ".join(f"{n} is {findings.label(design)}" for n, design in enumerate(leaders, 1))
    caption = (
        "The expected curves of the best designs and of earlier leaders, with 95% intervals. "
        f"Dashes are beyond the results. Design {named}."
    )
    return Plot("long-run", caption, partial(_draw, findings, forecast, leaders), 4, key)


def _frontier_table(findings: Findings, points: pd.DataFrame) -> ReportTable:
    caption = "The compute frontier: the best design for each budget."
    return ReportTable("frontier", caption, findings.to_export(points), _columns(findings, points))


def _designs_table(findings: Findings, forecast: Extrapolation) -> ReportTable:
    designs, length = forecast.designs, long_run.format_length(forecast.length)
    top = designs.head(blocks.MAX_TABLE_ROWS)
    chances = blocks.number_column("Chance of being best", top.chance_best, blocks.format_chance)
    caption = f"With {length}. {blocks.designs_caption(len(designs))}"
    data, columns = findings.to_export(designs), [*_columns(findings, top), chances]
    return ReportTable("long-run", caption, data, columns, is_folded=True)


def _columns(findings: Findings, points: pd.DataFrame) -> list[TableColumn]:
    return [
        blocks.number_column("Node-hours (forecast training)", points.node_hours),
        blocks.number_column("Times the budget", points.multiple),
        *blocks.strength_columns("Expected", points, findings.study.format_strength),
        *blocks.parameter_columns(findings.pooled.parameters.iloc[points.design]),
    ]


def _goals_table(goals: pd.DataFrame) -> ReportTable:
    bases = goals.is_extrapolation.map({True: "extrapolation", False: "within the costs seen"})
    lows, highs = goals.node_hours_low, goals.node_hours_high
    columns = [
        blocks.text_column("Goal", goals.goal),
        blocks.number_column(
            "Node-hours (forecast training)", goals.node_hours, missing="not expected"
        ),
        blocks.interval_column(lows, highs, format_number, "unbounded"),
        blocks.text_column("Basis", bases),
        blocks.design_column(goals.design),
    ]
    caption = (
        "The cheapest way to each goal. Training may stop anywhere on the forecast curve, so this "
        "may be less than the answer's cost, which is of a checkpoint that was tested. A rating "
        "stands for the rate that it would give against the objective's opponent, if draws stay as "
        "common as they are."
    )
    return ReportTable("elo-goals", caption, goals, columns)


def _draw(findings: Findings, forecast: Extrapolation, leaders: list[int], axes: Axes) -> None:
    seen, ends = forecast.curves.doublings, forecast.designs.set_index("design").multiple
    legend, amounts = {}, []
    for number, (design, (colour, _)) in enumerate(zip(leaders, plotting.SERIES, strict=False), 1):
        last = max(seen[-1], np.log2(ends.get(design, 1)))
        doublings = np.union1d(np.linspace(seen[0], last, _POINTS_PER_CURVE), seen)
        points = forecast.points(np.full(len(doublings), design), doublings)
        hours = points.node_hours
        axes.fill_between(hours, points.low, points.high, color=colour, alpha=0.1, linewidth=0)
        for is_shown, style in ((doublings >= seen[-1], "--"), (doublings <= seen[-1], "-")):
            [line] = axes.plot(hours[is_shown], points.strength[is_shown], style, color=colour)
        legend[f"design {number}"] = line
        amounts.append(hours)
    set_front_axes(axes, "train_node_hours", pd.concat(amounts), findings.study)
    plotting.label_panel(axes, "Strength with more training", legend)
