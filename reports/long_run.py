"""Words a study's extrapolation, and gives it as JSON. `extrapolate` and the page both use this."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from measure.standings import Estimate, are_saturated
from measure.text import join_words, pluralize
from measure.units import TrainingLength, format_duration, format_energy, format_number
from reports.answer import format_node_hours
from reports.blocks import Statement, format_chance, format_signed, format_whole
from reports.data import StudyData, with_intervals
from reports.extrapolation import TARGET_DOUBLINGS, Extrapolation
from reports.findings import Findings
from reports.recommendation import format_expected, stronger_objective

_LIKELY = 0.65  # the chance from which a change of lead is named
_POOR_COVERAGE = 0.8


def format_length(length: TrainingLength) -> str:
    """Returns `length` as a sentence has it."""
    if length.seconds:
        return f"{format_duration(length.seconds)} of training"
    multiple = format_number(length.multiple or 1)
    return "the budget as it is" if multiple == "1" else f"{multiple} times the budget"


def statements(
    findings: Findings, forecast: Extrapolation, target: float | None
) -> list[Statement]:
    """Returns what the `forecast` of a study shows, with the cost of a `target` if there is one."""
    found = [_best(findings, forecast), *_ceiling(findings, forecast)]
    if len(forecast.designs) > 1:
        found.append(_lead(findings, forecast))
    if target is not None:
        found.append(_target(findings, forecast, target))
    return [*found, _backtest(findings.study, forecast)]


def long_run_json(
    findings: Findings, forecast: Extrapolation, target: float | None
) -> dict[str, Any]:
    """Returns a `forecast` as `extrapolate --json` prints it."""
    study, rows, changes = findings.study, findings.to_json_rows, forecast.lead_changes
    found = None if target is None else forecast.cheapest(target)
    return {
        "study": study.name,
        "objective": study.objective_json(),
        "axes": list(study.axes),
        "to": forecast.length._asdict(),
        "answer": [each.as_json() for each in statements(findings, forecast, target)],
        "designs": rows(forecast.designs),
        "frontier": rows(forecast.frontier),
        "lead_changes": rows(
            changes.assign(overtakes=[*map(findings.parameters, changes.overtakes)])
        ),
        "target": target,
        "cheapest": rows(forecast.target_row(found))[0] if found and found.is_expected else None,
        "currency": forecast.prices.currency,
        "backtest": forecast.backtest._asdict(),
    }


def scaling_json(findings: Findings) -> dict[str, Any] | None:
    """Returns `scaling` for `report --json`, or None if the study cannot be extrapolated."""
    if (forecast := findings.extrapolation) is None:
        return None
    slope = forecast.elo_per_tenfold if findings.study.is_rate else (None, None, None)
    return {
        **dict(zip(with_intervals("elo_per_tenfold"), slope, strict=True)),
        "cost": findings.ladder.cost,
        "goals": goal_costs(findings, forecast),
    }


def goal_costs(findings: Findings, forecast: Extrapolation) -> list[dict[str, Any]]:
    """Returns the cheapest `design` and its cost for each goal of `findings`, for JSON.

    The goals are its target, its rating, and each fixed opponent on its ladder. A rating stands for
    the rate that it would give against the objective's opponent.
    """
    study, ladder, (target, target_elo) = findings.study, findings.ladder, findings.goals
    goals = {}
    if target is not None:
        goals[f"{study.metric_label} {study.format_target(target)}{study.against}"] = target
    elos = dict(ladder.opponents.set_index("name").elo.sort_values(kind="stable"))
    if study.is_rate and (base := elos.get(study.opponent_label)) is not None:
        if target_elo is not None:
            goals[f"reach {format_whole(target_elo)} Elo"] = forecast.rate_for(target_elo - base)
        rivals = {name: elo for name, elo in elos.items() if name != ladder.anchor}
        goals |= {f"match {name}": forecast.rate_for(elo - base) for name, elo in rivals.items()}
    keys, rows = [*with_intervals("node_hours"), "is_extrapolation"], []
    for goal, rate in goals.items():
        found = forecast.cheapest(rate)
        [point] = findings.to_json_rows(forecast.target_row(found))
        rows.append(
            {"goal": goal, "design": findings.label(found.design)} | {k: point[k] for k in keys}
        )
    return rows


def slope_sentence(forecast: Extrapolation) -> str:
    """Returns the sentence on what ten times the training has been worth."""
    slope, low, high = map(format_signed, forecast.elo_per_tenfold)
    return (
        f"Over the checkpoints seen, the mean design gained {slope} Elo for each tenfold of "
        f"training (95% interval {low} to {high})."
    )


def _best(findings: Findings, forecast: Extrapolation) -> Statement:
    study, best = findings.study, forecast.designs.iloc[0]
    expected = format_expected(study, Estimate(best.strength, best.low, best.high))
    text = (
        f"{findings.label(best.design)}. Expect a {expected}, for {_format_costs(forecast, best)}."
    )
    if len(forecast.designs) > 1:
        text += f" Its chance of being the best there is {format_chance(best.chance_best)}."
    if forecast.left_out:
        text += (
            f" This leaves out {pluralize(forecast.left_out, 'design')}, whose cost is unknown or "
            "whose first checkpoint takes longer."
        )
    return Statement(f"Best with {format_length(forecast.length)}", text)


def _ceiling(findings: Findings, forecast: Extrapolation) -> Iterator[Statement]:
    if findings.study.is_rate and are_saturated(forecast.designs.strength.to_numpy(float)):
        cause = f"Several designs would win nearly every game{findings.study.against}"
        yield Statement("Ceiling", f"{cause}. {stronger_objective(findings.study)}.")


def _lead(findings: Findings, forecast: Extrapolation) -> Statement:
    first, changes = forecast.frontier.iloc[0], forecast.lead_changes
    likely = changes[changes.chance_ahead >= _LIKELY]
    text = f"At {format_node_hours(first.node_hours)}, the best is {findings.label(first.design)}."
    if len(likely) < len(changes):
        text += " Changes of lead between designs that cannot be told apart are not listed."
    elif changes.empty:
        text += " The lead never changes hands."
    items = [
        f"At {format_node_hours(row.node_hours)}, or {format_number(row.multiple)} times its "
        f"budget, {findings.label(row.design)} takes the lead. The chance that it is truly ahead "
        f"by {format_node_hours(row.ahead_at_node_hours)} is {format_chance(row.chance_ahead)}."
        for row in likely.itertuples()
    ]
    return Statement("The lead", text, items)


def _target(findings: Findings, forecast: Extrapolation, target: float) -> Statement:
    topic = f"Cheapest to reach {findings.study.format_target(target)}"
    limit = f"{2**TARGET_DOUBLINGS:,} times the budget"
    found = forecast.cheapest(target)
    row = forecast.target_row(found).iloc[0]
    if not found.is_expected:
        text = f"No design is expected to, within {limit}."
        if pd.notna(row.multiple_low):
            text += (
                f" The chance that {findings.label(found.design)} does is "
                f"{format_chance(found.chance)}, for at least "
                f"{format_node_hours(row.node_hours_low)}."
            )
        return Statement(topic, text)
    text = (
        f"{findings.label(found.design)}, with {format_length(TrainingLength(row.multiple))}, for "
        f"{_format_costs(forecast, row)}."
    )
    low, high = map(format_node_hours, (row.node_hours_low, row.node_hours_high))
    if pd.isna(row.multiple_high):
        text += (
            f" The 95% interval starts at {low}, and has no end: its chance of getting there "
            f"within {limit} is {format_chance(found.chance)}."
        )
    elif low != high:
        text += f" The 95% interval is {format_number(row.node_hours_low)} to {high}."
    return Statement(topic, text)


def _backtest(study: StudyData, forecast: Extrapolation) -> Statement:
    test = forecast.backtest
    text = (
        f"From the first {1 / test.multiple:.0%} of the training, the same method missed the last "
        f"results of {pluralize(test.designs, 'design')} by {study.format_gap(test.mean_error)} on "
        f"average. {test.coverage:.0%} lay in its 95% intervals, widened for their own noise."
    )
    if test.rank_correlation is not None:
        text += f" The rank correlation of forecasts and results was {test.rank_correlation:.2f}."
    if test.designs > 1:
        text += (
            f" Its pick ended at {study.format_strength(test.pick_result)}, and the early leader "
            f"at {study.format_strength(test.early_leader_result)}."
        )
    if test.coverage < _POOR_COVERAGE:
        text += " So these curves bend in ways that it did not foresee: trust it less."
    return Statement("Backtest", text)


def _format_costs(forecast: Extrapolation, row: pd.Series) -> str:
    parts = [format_node_hours(row.node_hours)]
    if pd.notna(row.energy_mwh):
        parts.append(format_energy(row.energy_mwh))
    if pd.notna(row.money):
        currency = forecast.prices.currency or ""
        parts.append(f"a cost of {format_number(row.money)} {currency}".rstrip())
    elif forecast.prices.has_prices:
        parts.append("no price, since its energy is unknown")
    return f"an estimated {join_words(parts)}" if pd.notna(row.node_hours) else "an unknown cost"
