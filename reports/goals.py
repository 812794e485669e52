"""What more compute would buy, and what a goal would cost, by the ladder's line."""

from typing import Any

from measure.elo import elo_of
from reports.blocks import whole
from reports.findings import Findings


def scaling(findings: Findings) -> dict[str, Any] | None:
    if findings.league or (line := findings.ladder.line()) is None:
        return None
    return {
        "elo_per_tenfold": line.slope,
        "elo_per_tenfold_low": line.slope - line.slope_radius,
        "elo_per_tenfold_high": line.slope + line.slope_radius,
        "cost": findings.ladder.cost,
        "goals": goal_rows(findings),
    }


def goal_rows(findings: Findings) -> list[dict[str, Any]]:
    ladder, study, (target, elo) = findings.ladder, findings.study, findings.goals
    goals = []
    if target < 1:  # no rating is enough to score everything
        words = f"score {100 * target:g}% against {study.opponent}"
        goals.append((words, elo_of(target), study.opponent))
    if elo is not None:
        goals.append((f"reach {whole(elo)} Elo", elo, ladder.anchor))
    goals += [
        (f"match {name}", 0, name) for name in ladder.opponents.name[::-1] if name != ladder.anchor
    ]
    return [
        {"goal": words, "node_hours": found.cost, "node_hours_low": found.low}
        | {"node_hours_high": found.high, "is_extrapolation": found.is_extrapolation}
        for words, lead, opponent in goals
        if (found := ladder.cost_of(lead, opponent))
    ]
