"""Tells a spreadsheet's rows of totals from runs: `mean` and `sum` may be a parameter's values."""

import re
from collections.abc import Mapping

from explore.importing.columns import Column
from explore.importing.sheet import Line, Sheet
from reports.results import COUNTS

_TOTAL = re.compile(r"(grand |sub)?totals?:?", re.IGNORECASE)
_SUMMARY = re.compile(r"(sum|mean|average):?", re.IGNORECASE)


def without_totals(sheet: Sheet, columns: Mapping[int, Column]) -> Sheet:
    """They stand last, under a label of their own. Unless that is "total", no parameter is set."""
    parameters = [place for place, column in columns.items() if place and not column.is_fact]
    counts = [place for place, column in columns.items() if column.name in (*COUNTS, "games")]

    def is_total(above: list[Line], last: Line) -> bool:
        label, is_bare = last.cells[0], not any(last.cells[place] for place in parameters)
        if any(label == line.cells[0] for line in above):
            return False
        is_summary = bool(parameters and _SUMMARY.fullmatch(label))
        return bool(_TOTAL.fullmatch(label)) or (
            is_bare and (is_summary or _adds_up(above, last, counts))
        )

    rows, skipped = list(sheet.rows), list(sheet.skipped)
    while len(rows) > 2 and is_total(rows[:-1], rows[-1]):
        skipped.append(rows.pop())
    return sheet._replace(rows=rows, skipped=sorted(skipped))


def _adds_up(above: list[Line], last: Line, counts: list[int]) -> bool:
    def count(line: Line, place: int) -> int:
        return int(re.sub(r"[^0-9]", "", line.cells[place])[:20] or 0)

    sums = [sum(count(line, place) for line in above) for place in counts]
    is_labelled = not last.cells[0][:1].isdigit()
    return is_labelled and any(sums) and sums == [count(last, place) for place in counts]
