"""The cost of regaining an old strength, in words."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from measure.units import format_energy, format_number
from reports.blocks import UNKNOWN, Format, Statement, percent
from reports.findings import Findings
from reports.regaining import ENDS, INHERITED

_MOST_NAMED = 4


def statements(findings: Findings) -> Iterator[Statement]:
    if (table := findings.regaining.table).empty:
        return
    study, designs = findings.study, list(table.groupby("design"))
    text = (
        f"The old strength is the {study.metric_words} against {study.opponent} of the checkpoint "
        "that a design starts from, under that checkpoint's own rules."
    )
    if len(designs) > _MOST_NAMED:
        text += f" These are {_MOST_NAMED} of the {len(designs)} such designs."
    items = [_told(findings.label(design), rows) for design, rows in designs[:_MOST_NAMED]]
    yield Statement("Regaining the old strength", text, items)


def _told(label: str, rows: pd.DataFrame) -> str:
    first = rows.iloc[0]
    text = f"{label}: {percent(first.old)} before, and {percent(first['first'])} at once."
    for _, row in rows.iterrows():
        start = "the checkpoint" if row.start == INHERITED else "nothing"
        text += f" From {start}: {amount(row, 'node_hours', format_number, ' node-hours')}"
        is_known = pd.notna(row.trained_energy_mwh)
        text += f", or {amount(row, 'energy_mwh', format_energy)}." if is_known else "."
    return text


def amount(row: Any, cost: str, write: Format, unit: str = "") -> str:
    """With its interval. What was not reached is more than all the training that there was."""
    if pd.isna(most := row[f"trained_{cost}"]):
        return UNKNOWN
    middle, low, high = (
        f"over {write(most)}" if pd.isna(known := row[f"{cost}{end}"]) else write(known)
        for end in ENDS
    )
    return f"{middle}{unit}" + f" ({low} to {high})" * (low != high)
