"""The answer in words, for a study whose designs are ranked by a league."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from measure.text import pluralize
from measure.units import format_number
from reports.blocks import Statement, chance, whole
from reports.findings import Findings
from reports.league import League

_NAMED = 8


def statements(findings: Findings, league: League) -> Iterator[Statement]:
    table = league.table
    best, rivals = table.iloc[0], table[1:][table.may_be_best[1:]]

    def lines(rows: pd.DataFrame) -> list[str]:
        return [
            f"{whole(row.elo)} Elo for {_cost(row)}: {findings.label(row.Index)}"
            for row in rows.itertuples()
        ]

    yield Statement(
        "Best design",
        f"{findings.label(best.name)} ({best['name']}). It is rated {whole(best.elo)} Elo, with "
        f"{league.anchor} at 0 (95% interval {whole(best.elo_low)} to {whole(best.elo_high)}), "
        f"from {pluralize(best.games, 'game')}. It takes {_cost(best)}.",
    )
    yield Statement("How sure", " ".join(_sureness(findings, league)))
    if len(rivals):
        count = f"{len(rivals):,} of the {pluralize(len(table) - 1, 'other design')}"
        more = ", among them" * (len(rivals) > _NAMED)
        yield Statement(
            "Cannot be told apart",
            f"{count} cannot be told apart from it{more}:",
            lines(rivals[:_NAMED]),
        )
    text = "Each of these is rated above all that think for less time:"
    yield Statement("Best for the cost", text, lines(table[table.on_front]))


def _sureness(findings: Findings, league: League) -> Iterator[str]:
    table, best = league.table, league.table.iloc[0]
    if len(table) == 1:
        yield "There is no other design to compare it with."
    elif findings.is_sure:
        yield "It is rated above every other design, with 95% confidence."
    elif table.may_be_best.sum() == 1:
        why = "so far" if league.shortfall else "with these weights, and another seed might not"
        yield f"No sure winner: it leads {why}."
    else:
        yield f"No sure winner. Its chance of being the best is {chance(best.chance_best)}."
        yield "The best of many noisy ratings is flattered. `explore rate` plays more games."
    if league.shortfall:
        yield league.shortfall
    if best.rests_on_sweep:
        yield f"Clean sweeps lie between it and {league.anchor}, so the true gap may be far larger."


def _cost(row: Any) -> str:
    joules = "" if pd.isna(row.joules_per_move) else f" and {format_number(row.joules_per_move)} J"
    return f"{format_number(1000 * row.think_seconds_per_move)} ms{joules} a move"
