"""Several studies side by side."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from measure.intervals import arcsine, t_quantile
from measure.text import join_words, pluralize
from measure.units import format_energy
from reports import answer, blocks, plotting
from reports.blocks import (
    Block,
    Plot,
    Plots,
    ReportTable,
    Section,
    Statement,
    Statements,
    Text,
    percent,
)
from reports.effects import axis_rows
from reports.findings import Findings
from reports.sections import effects, fronts, method

MAX_COMPARED_STUDIES = len(plotting.SERIES)
_TEST_TERMS = ("game", "rules_version", "objective.", "evaluate.")
_ONLY_IN_COST = [f"evaluate.{key}" for key in ("games", "checkpoints", "opponents", "league_games")]


def sections(studies: Sequence[Findings]) -> list[Section]:
    found = [
        Section("The answer", [Statements(verdicts(studies))]),
        Section("Side by side", [_overview(studies), *_differences(studies)]),
        Section(
            "Strength for the cost", [Plots(plots)] if (plots := _front_plots(studies)) else []
        ),
        Section("What matters", [*_effects(studies)]),
    ]
    return [section for section in found if section.blocks]


def verdicts(studies: Sequence[Findings]) -> list[Statement]:
    found = [Statement("Comparison", " ".join(_comparison(studies)))]
    for each in studies:
        best = answer.best_design(each)
        found.append(
            Statement(each.study.name, f"Best design: {best.text} Spent: {answer.spend(each).text}")
        )
    return found


def _comparison(studies: Sequence[Findings]) -> Iterator[str]:
    differing = _differing(studies)
    unlike = [key for key in differing if key.startswith(_TEST_TERMS) and key not in _ONLY_IN_COST]
    ranked = sorted(
        (each for each in studies if len(each.designs)),
        key=lambda each: -each.designs.strength.iloc[0],
    )
    if unlike:
        yield (
            f"These studies were tested on different terms ({join_words(unlike)}), so their strengths "
            "do not compare."
        )
    elif len(ranked) < 2:
        yield (
            "Fewer than two of these studies have a complete trial, so there is nothing to "
            "compare yet."
        )
    else:
        yield from _lead(ranked[0], ranked[1], comparisons=len(ranked) - 1)
        if any(each.study.is_imported for each in studies):
            yield (
                "An imported study does not say how it was tested; this assumes that all were "
                "tested alike."
            )
    if dearer := [key for key in differing if key in _ONLY_IN_COST]:
        yield f"Costs include evaluation, which differs in {join_words(dearer)}."
    if len({tuple(each.study.status["node_kinds"]) for each in studies}) > 1:
        yield "They are not known to have run on like nodes, so their costs may not compare."


def _lead(first: Findings, second: Findings, comparisons: int) -> Iterator[str]:
    """The margin allows for the leader's having been picked from many designs."""
    ours, theirs = first.designs.iloc[0], second.designs.iloc[0]
    names = first.study.name, second.study.name
    gap = arcsine(ours.strength) - arcsine(theirs.strength)
    quantile = t_quantile(min(ours.freedom, theirs.freedom), comparisons * len(first.designs))
    yield (
        f"The best design of {names[0]} has {percent(ours.strength)}, and that of {names[1]} "
        f"{percent(theirs.strength)}."
    )
    if gap <= quantile * np.hypot(ours.error, theirs.error):
        yield "They cannot be told apart."
    elif first.best_is_repeated and second.best_is_repeated:
        yield f"That of {names[0]} is the stronger, with 95% confidence."
    else:
        yield (
            "That is more than chance seems to explain, but with so few seeds there is no sure "
            "winner."
        )


def _differing(studies: Sequence[Findings]) -> dict[str, list[str | None]]:
    """The settings on which the studies are known to differ."""
    settings = [{**each.study.settings, **each.study.fixed, **each.study.axes} for each in studies]
    keys = dict.fromkeys(key for own in settings for key in own)
    values = {
        key: [method.written(own[key]) if key in own else None for own in settings] for key in keys
    }
    return {key: row for key, row in values.items() if len(set(row) - {None}) > 1}


def _across(
    name: str, caption: str, studies: Sequence[Findings], rows: dict[str, list[Any]]
) -> ReportTable:
    """A column for each study."""
    frame = pd.DataFrame(
        [[key, *row] for key, row in rows.items()], columns=["", *(e.study.name for e in studies)]
    )
    return ReportTable(
        name,
        caption,
        frame,
        [blocks.texts(key, cells, blocks.UNKNOWN) for key, cells in frame.items()],
    )


def _overview(studies: Sequence[Findings]) -> ReportTable:
    rows = []
    for each in studies:
        status, price = each.study.status, each.study.full_space or {}
        best = each.designs.iloc[0] if len(each.designs) else {}
        cheapest, line = each.cheapest("strength").node_hours, each.ladder.line()
        rows.append(
            {"study": each.study.name, "complete": status["complete"]}
            | {"best": next(map(each.label, each.designs.index), None)}
            | {key: best.get(key) for key in ("strength", "low", "high", "fresh")}
            | {"target_node_hours": cheapest.min(), "elo_per_tenfold": line and line.slope}
            | {key: status[key] for key in ("node_hours", "energy_mwh")}
            | {"full_space_node_hours": price.get("node_hours")}
        )
    frame = pd.DataFrame(rows)
    columns = [
        blocks.texts("Study", frame.study),
        blocks.numbers("Complete trials", frame.complete, blocks.whole),
        blocks.numbers("Best result", frame.strength, percent),
        blocks.ranges("95% interval", frame.low, frame.high, percent),
        blocks.numbers("Fresh games", frame.fresh, percent),
        blocks.numbers(
            f"Node-hours to reach {100 * studies[0].goals.target:g}%",
            frame.target_node_hours,
            missing="not seen",
        ),
        blocks.numbers("Elo per tenfold", frame.elo_per_tenfold, blocks.signed),
        blocks.numbers("Node-hours spent", frame.node_hours),
        blocks.numbers("Energy spent", frame.energy_mwh, format_energy),
        blocks.numbers("Full space, node-hours", frame.full_space_node_hours),
    ]
    return ReportTable(
        "studies", "Each study's own report has the intervals and the methods.", frame, columns
    )


def _differences(studies: Sequence[Findings]) -> Iterator[Block]:
    if differing := _differing(studies):
        yield _across(
            "differences",
            f"They differ in {pluralize(len(differing), 'setting')}.",
            studies,
            differing,
        )
    else:
        yield Text("They differ in no setting that both record.")


def _effects(studies: Sequence[Findings]) -> Iterator[Block]:
    rows = [{"study": each.study.name} | row for each in studies for row in axis_rows(each)]
    if rows:
        frame = pd.DataFrame(rows).sort_values("axis", kind="stable")
        yield effects.axes_table(frame, ("axis", "study", "best", "worst"))


def _front_plots(studies: Sequence[Findings]) -> list[Plot]:
    return [
        Plot(
            file,
            f"Each study's front against {words}, with 95% intervals.",
            partial(_draw, studies, cost),
            4,
        )
        for cost, (file, words, _) in fronts.COSTS.items()
        if any(cost in each.fronts for each in studies)
    ]


def _draw(studies: Sequence[Findings], cost: str, axes: Axes) -> None:
    handles, labels, amounts = [], [], []
    for each, look in zip(studies, plotting.SERIES, strict=False):
        if (points := each.fronts.get(cost)) is not None:
            handles.append(fronts.draw_front(axes, points[points.on_front], cost, *look))
            labels.append(each.study.name)
            amounts.append(points[cost][points.on_front])
    fronts.finish(axes, studies[0], cost, pd.concat(amounts))
    if len({plotting.strength_words(each.study) for each in studies}) > 1:
        axes.set_ylabel("Each study's own objective (%)")
    plotting.title(axes, f"Strength against {fronts.COSTS[cost].words}")
    plotting.legend(axes, handles, labels)
