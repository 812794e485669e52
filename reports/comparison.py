"""The page of `report --compare`, which puts several studies side by side."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from measure.intervals import Z, t_quantile
from measure.objective import format_strength
from measure.text import join_words, pluralize
from measure.units import format_energy
from reports import answer, blocks, plotting, recommendation
from reports.blocks import Block, PageSection, Plot, Plots, ReportTable, Statement, Statements
from reports.findings import Findings
from reports.sections import effects, method, pareto, summary

MAX_COMPARED_STUDIES = len(plotting.SERIES)
# Strengths do not compare if studies differ in such a setting, unless it changes only their cost.
_EVALUATION_PREFIXES = ("game", "rules_version", "objective.", "evaluate.")
_COST_ONLY = [f"evaluate.{key}" for key in ("games", "checkpoints", "opponents", "league_games")]


def sections(studies: Sequence[Findings]) -> list[PageSection]:
    """Returns the sections of the page that compares `studies`."""
    candidates = [
        PageSection("The answer", [Statements(verdicts(studies)), summary.NODE_HOUR]),
        PageSection("Side by side", [_overview_table(studies), _differences_block(studies)]),
        PageSection("Strength for the cost", [*_front_plots(studies), *_fronts_table(studies)]),
        PageSection("What matters", [*_effects_table(studies)]),
    ]
    return [section for section in candidates if section.blocks]


def verdicts(studies: Sequence[Findings]) -> list[Statement]:
    """Returns the answer: how `studies` compare, and then each one's best design and spend."""
    statements = [Statement("Comparison", " ".join(_comparison(studies)))]
    for each in studies:
        best, spent = recommendation.best_design(each).text, answer.spend(each.study).text
        if len(each.designs):
            best += f" {recommendation.expectation(each).text}"
        statements.append(Statement(each.study.name, f"Best design: {best} Spent: {spent}"))
    return statements


def _comparison(studies: Sequence[Findings]) -> Iterator[str]:
    keys = _differing_settings(studies)
    are_imported = [each.study.is_imported for each in studies]
    unlike = [key for key in keys if key.startswith(_EVALUATION_PREFIXES) and key not in _COST_ONLY]
    ranked = [each for each in studies if len(each.designs)]
    ranked.sort(key=lambda each: -each.study.sign * each.standings.headline.value)
    if unlike:
        yield (
            f"These studies were tested on different terms ({join_words(unlike)}), so their "
            "strengths do not compare."
        )
    elif len(ranked) < 2:
        yield (
            "Fewer than two of these studies have a complete trial, so there is nothing to "
            "compare yet."
        )
    else:
        yield from _compare_leaders(ranked[0], ranked[1], comparisons=len(ranked) - 1)
        if any(are_imported):
            yield (
                "An imported study does not say how it was tested; this assumes that all were "
                "tested alike."
            )
    if any(key.startswith("budget.") for key in keys):
        yield "They trained under different budgets."
    if cost_only := [key for key in keys if key in _COST_ONLY]:
        yield f"Costs include evaluation, which differs in {join_words(cost_only)}."
    if any(are_imported) or len({frozenset(e.study.status["node_kinds"]) for e in studies}) > 1:
        yield "They are not known to have run on like nodes, so their costs may not compare."


def _compare_leaders(first: Findings, second: Findings, comparisons: int) -> Iterator[str]:
    """Yields whether the first's best design is stronger, allowing for so many `comparisons`."""
    leader, rival = first.standings.headline, second.standings.headline
    ours, theirs = (first.study.format_strength(each.value) for each in (leader, rival))
    yield (
        f"The best design of {first.study.name} is expected to have {ours}, and that of "
        f"{second.study.name} {theirs}."
    )
    higher, lower = (leader, rival)[:: first.study.sign]
    error = np.hypot(higher.value - higher.low, lower.high - lower.value) / Z
    if higher.value - lower.value <= t_quantile(0, comparisons) * error:
        yield "They cannot be told apart."
    elif first.best_is_repeated and second.best_is_repeated:
        yield f"That of {first.study.name} is the stronger, with 95% confidence."
    else:
        yield (
            "That is more than chance seems to explain, but with so few seeds there is no sure "
            "winner."
        )


def _differing_settings(studies: Sequence[Findings]) -> dict[str, list[str | None]]:
    """Returns each study's value of each setting on which they are known to differ.

    A value is None where it is unknown. The order of a list's values is no difference.
    """
    data = [each.study for each in studies]
    settings = [
        {
            **study.settings,
            "objective.at": f"{study.results.horizon:g}x",
            **study.fixed,
            **study.axes,
        }
        for study in data
    ]
    axes, differing = {name for study in data for name in study.axes}, {}
    for key in dict.fromkeys(key for own in settings for key in own):
        values = []
        for study, own in zip(data, settings, strict=True):
            value = own.get(key)
            if value is None and key in axes:
                value = "not varied"
            elif value is None and key.startswith("budget.") and not study.is_imported:
                value = "not set"
            values.append(value)
        known = [value for value in values if value is not None]
        if len({frozenset(value if isinstance(value, list) else [value]) for value in known}) > 1:
            differing[key] = [None if v is None else method.format_setting(v) for v in values]
    return differing


def _overview_table(studies: Sequence[Findings]) -> ReportTable:
    rows = []
    for each in studies:
        status, forecast = each.study.status, each.extrapolation if each.study.is_rate else None
        best = each.designs.iloc[0].to_dict() if len(each.designs) else {}
        if best:
            best |= dict(zip(("strength", "low", "high"), each.standings.headline, strict=True))
        rows.append(
            {
                "study": each.study.name,
                "complete": status["complete"],
                "best": next(map(each.label, each.designs.index), None),
                **{key: best.get(key) for key in ("strength", "low", "high", "fresh")},
                "target_node_hours": each.cheapest("strength").node_hours.min(),
                "elo_per_tenfold": forecast and forecast.elo_per_tenfold.value,
                **{key: status[key] for key in ("node_hours", "energy_mwh")},
                "full_space_node_hours": (each.study.full_space or {}).get("node_hours"),
            }
        )
    frame, first, target = pd.DataFrame(rows), studies[0].study, studies[0].goals.target
    reach = f"Node-hours to reach {'a target' if target is None else first.format_target(target)}"
    formatter = partial(format_strength, is_rate=_are_rates(studies))
    columns = [
        blocks.text_column("Study", frame.study),
        blocks.design_column(frame.best),
        blocks.count_column("Complete trials", frame.complete),
        *blocks.strength_columns("Expected", frame, formatter),
        blocks.number_column("Retested", frame.fresh, blocks.format_percent, ""),
        blocks.number_column(
            reach, frame.target_node_hours, missing="" if target is None else "not seen"
        ),
        blocks.number_column("Elo per tenfold", frame.elo_per_tenfold, blocks.format_signed),
        blocks.number_column("Node-hours spent", frame.node_hours),
        blocks.number_column("Energy spent", frame.energy_mwh, format_energy),
        blocks.number_column("Full space, node-hours", frame.full_space_node_hours),
    ]
    caption = "Each study's own report has the intervals and the methods."
    return ReportTable("studies", caption, frame, columns)


def _differences_block(studies: Sequence[Findings]) -> Block:
    if not (differing := _differing_settings(studies)):
        return "They differ in no setting that both record."
    rows = [[key, *values] for key, values in differing.items()]
    frame = pd.DataFrame(rows, columns=["", *(each.study.name for each in studies)])
    columns = [blocks.text_column(name, cells, blocks.UNKNOWN) for name, cells in frame.items()]
    caption = f"They differ in {pluralize(len(differing), 'setting')}."
    return ReportTable("differences", caption, frame, columns)


def _effects_table(studies: Sequence[Findings]) -> Iterator[ReportTable]:
    rows = [
        {"study": each.study.name} | row for each in studies for row in each.effects.axis_rows()
    ]
    if rows:
        frame = pd.DataFrame(rows).sort_values("axis", kind="stable")
        yield effects.axes_table(
            frame, ("axis", "study", "best", "worst"), is_rate=_are_rates(studies)
        )


def _are_rates(studies: Sequence[Findings]) -> bool:
    return all(each.study.is_rate for each in studies)


def _front_plots(studies: Sequence[Findings]) -> Iterator[Plots]:
    if not _are_rates(studies) and len({each.study.metric for each in studies}) > 1:
        return  # they share no axis
    plots = []
    for cost, (name, label, _) in pareto.FRONTS.items():
        if any(cost in each.fronts for each in studies):
            caption = f"Each study's front against {label}, with 95% intervals."
            points = [
                point._replace(text=f"{each.study.name}: {point.text}")
                for each in studies
                for point in pareto.named_points(each, cost, each.front(cost).assign(on_front=True))
            ]
            plots.append(
                Plot(name, caption, partial(_draw_fronts, studies, cost), 4, points=points)
            )
    if plots:
        yield Plots(plots)


def _fronts_table(studies: Sequence[Findings]) -> Iterator[ReportTable]:
    names = ["checkpoint", "node_hours", "strength", "low", "high"]
    rows = [
        (each.study.name, each.label(row.design), *(getattr(row, name) for name in names))
        for each in studies
        for row in each.front("node_hours")[::-1].itertuples()
    ]
    if not rows:
        return
    frame = pd.DataFrame(rows, columns=["study", "design", *names])
    formatter = partial(format_strength, is_rate=_are_rates(studies))
    columns = [
        blocks.text_column("Study", frame.study),
        *blocks.strength_columns("Expected", frame, formatter),
        blocks.number_column("Node-hours (to the checkpoint)", frame.node_hours),
        blocks.number_column("Checkpoint", frame.checkpoint, blocks.format_whole, "last"),
        blocks.design_column(frame.design),
    ]
    yield ReportTable("pareto", "Each study's front against node-hours.", frame, columns)


def _draw_fronts(studies: Sequence[Findings], cost: str, axes: Axes) -> None:
    legend, amounts = {}, []
    for each, style in zip(studies, plotting.SERIES, strict=False):
        if len(front := each.front(cost)):
            legend[each.study.name] = pareto.draw_front(axes, front, cost, style)
            amounts.append(front[cost])
    pareto.set_front_axes(axes, cost, pd.concat(amounts), studies[0].study)
    if len({plotting.strength_label(each.study) for each in studies}) > 1:
        axes.set_ylabel(f"Each study's own objective{' (%)' if studies[0].study.is_rate else ''}")
    plotting.label_panel(axes, f"Strength against {pareto.FRONTS[cost].label}", legend)
