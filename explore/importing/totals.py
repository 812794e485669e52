"""Tells a spreadsheet's rows of totals from runs: `mean` and `sum` may be a parameter's values."""

import re
from collections.abc import Mapping

from explore.importing.columns import Column
from explore.importing.sheet import Line, Sheet
from reports.results import COUNTS

_WORDS = re.compile(r"(grand |sub)?(totals?|sum|mean|average):?", re.IGNORECASE)


def without_totals(sheet: Sheet, columns: Mapping[int, Column]) -> Sheet:
    """They stand last, and have no parameter but a label in the first cell."""
    parameters = [place for place, column in columns.items() if place and not column.is_fact]
    counts = [p for p, column in columns.items() if column.name in (*COUNTS, "games")]
    rows, totals = list(sheet.rows), list[Line]()
    while len(rows) > 2 and not any(rows[-1].cells[place] for place in parameters):
        *above, last = rows
        label = last.cells[0]
        is_named = _WORDS.fullmatch(label) and (parameters or label.lower().startswith("total"))
        is_new = all(label != line.cells[0] for line in above)
        if not is_new or not (is_named or _adds_up(above, last, counts)):
            break
        totals.insert(0, rows.pop())
    return sheet._replace(rows=rows, skipped=sorted([*sheet.skipped, *totals]))


def _adds_up(above: list[Line], last: Line, counts: list[int]) -> bool:
    def count(line: Line, place: int) -> int:
        return int(re.sub(r"[^0-9]", "", line.cells[place])[:20] or 0)

    sums = [sum(count(line, place) for line in above) for place in counts]
    is_labelled = not last.cells[0][:1].isdigit()
    return is_labelled and any(sums) and sums == [count(last, place) for place in counts]
