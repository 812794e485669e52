"""The blocks that a page is made of, and helpers that build a table's columns.

A section returns blocks, and knows nothing of HTML or files. A string is a paragraph of plain text.
`templates/page.html` shows each kind of block, which it tells by the name of its class.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import pandas as pd

from measure.text import format_value
from measure.units import format_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UNKNOWN = "unknown"
MAX_TABLE_ROWS = 300  # of designs, on the page; the CSV file has all
MAX_PAGE_ROWS = 2000  # of any table, and the most points that a figure names
Formatter: TypeAlias = Callable[[Any], str]


class CodeBlock(NamedTuple):
    """Commands or a file's text, shown as written."""

    text: str


class Statement(NamedTuple):
    """One entry of the answer. Its fields are the keys of `answer` in JSON."""

    topic: str
    text: str
    items: Sequence[str] = ()  # a list below the text

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"items": list(self.items)}


class Statements(NamedTuple):
    """A list of statements, each under its topic."""

    entries: Sequence[Statement]


class KeyFigure(NamedTuple):
    """One of the few things that a page's first screen shows."""

    topic: str
    value: str
    note: str


class KeyFigures(NamedTuple):
    """Figures that stand side by side, over a `footnote`."""

    entries: Sequence[KeyFigure]
    footnote: str


class NamedPoint(NamedTuple):
    """A point of a plot, which the page names when it is pointed at."""

    x: float
    y: float
    text: str
    is_on_front: bool


class TargetLine(NamedTuple):
    """A line that the reader moves over a front, to find the cheapest point that reaches it."""

    start: float | None  # a value of the objective
    sign: int  # the factor that makes a better value a higher one
    is_rate: bool


class Plot(NamedTuple):
    """A figure of one panel, narrow enough to read on a phone."""

    name: str  # of its files
    caption: str
    draw: Callable[["Axes"], None]
    height_inches: float = 3.7
    key: Sequence[Sequence[str]] = ()  # a table below it in its files, where no page explains it
    points: Sequence[NamedPoint] = ()  # those on a front from the cheapest
    target: TargetLine | None = None


class Plots(NamedTuple):
    """Figures that stand side by side where there is room."""

    plots: Sequence[Plot]


class TableColumn(NamedTuple):
    """A column of a table, as the page shows it."""

    heading: str
    cells: Sequence[str]
    numbers: Sequence[float | None] | None = None  # to sort and filter by; None if it is text
    names_design: bool = False  # and so must stay in view


class ReportTable(NamedTuple):
    """A table on the page, and its CSV file."""

    name: str  # of its file
    caption: str
    data: pd.DataFrame  # for the file
    columns: Sequence[TableColumn]  # for the page
    has_filter: bool = False
    is_folded: bool = False  # until its caption is clicked
    charts: Mapping[str, Any] | None = None  # what opens below each row, for `templates/charts.js`

    def shown(self, max_rows: int = MAX_PAGE_ROWS) -> tuple[list[TableColumn], str]:
        """Returns the columns that are not blank, cut to `max_rows`, and the caption for those."""
        columns = [each._replace(cells=each.cells[:max_rows]) for each in self.columns]
        caption = self.caption
        if len(self.columns[0].cells) > max_rows:
            caption += f" Only the first {max_rows:,} rows are shown."
        return [column for column in columns if any(column.cells)], caption


class Attachment(NamedTuple):
    """A text file beside the page."""

    name: str
    text: str


Block: TypeAlias = str | CodeBlock | KeyFigures | Statements | Plots | ReportTable | Attachment


class PageSection(NamedTuple):
    """A heading of the page, and the blocks under it."""

    title: str
    blocks: Sequence[Block]


def plots_in(sections: Iterable[PageSection]) -> list[Plot]:
    """Returns all the plots of `sections`, in order."""
    blocks = (block for section in sections for block in section.blocks)
    return [plot for block in blocks if isinstance(block, Plots) for plot in block.plots]


def tables_in(sections: Iterable[PageSection]) -> list[ReportTable]:
    """Returns all the tables of `sections`, in order."""
    return [
        each for section in sections for each in section.blocks if isinstance(each, ReportTable)
    ]


def format_percent(rate: float) -> str:
    """Returns `rate` as a percentage with one decimal."""
    return f"{rate:.1%}"


def format_chance(chance: float) -> str:
    """Returns a simulated `chance` as a percentage, but never as 0% or 100%."""
    if chance < 0.01:
        return "under 1%"
    return "over 99%" if chance > 0.99 else f"{chance:.0%}"


def format_signed(number: float, places: int = 0) -> str:
    """Returns `number` with its sign, to so many decimal `places`."""
    return f"{round(number, places) + 0.0:+,.{places}f}".replace("-", "−")


def format_whole(number: float) -> str:
    """Returns `number` rounded to a whole number, with thousands separators."""
    return f"{round(number):,}".replace("-", "−")


def text_column(heading: str, values: Iterable[Any], missing: str = "") -> TableColumn:
    """Returns a column of `values` as text, with `missing` for those that are null."""
    return TableColumn(heading, [missing if pd.isna(v) else format_value(v) for v in values])


def flag_column(heading: str, flags: pd.Series, no: str = "", missing: str = "") -> TableColumn:
    """Returns a column that says "yes" where `flags` are true, and `no` where they are false."""
    return text_column(heading, flags.map({True: "yes", False: no}), missing)


def number_column(
    heading: str,
    values: Iterable[Any],
    formatter: Formatter = format_number,
    missing: str = UNKNOWN,
) -> TableColumn:
    """Returns a column that sorts by `values`, and shows `missing` for those that are null."""
    known = [None if pd.isna(value) else value for value in values]
    cells = [missing if value is None else formatter(value) for value in known]
    return TableColumn(heading, cells, [None if value is None else float(value) for value in known])


def count_column(heading: str, counts: Iterable[Any], missing: str = UNKNOWN) -> TableColumn:
    """Returns a column of `counts` as whole numbers."""
    return number_column(heading, counts, format_whole, missing)


def interval_column(
    lows: Iterable[Any],
    highs: Iterable[Any],
    formatter: Formatter = format_percent,
    missing: str = UNKNOWN,
    heading: str = "95% interval",
) -> TableColumn:
    """Returns a column of intervals from `lows` to `highs`, which sorts by the low end."""
    low, high = (number_column(heading, ends, formatter, missing) for ends in (lows, highs))
    pairs = zip(low.cells, high.cells, strict=True)
    return low._replace(cells=[a if a == b else f"{a} to {b}" for a, b in pairs])


def estimate_columns(
    heading: str, frame: pd.DataFrame, name: str, formatter: Formatter = format_percent
) -> list[TableColumn]:
    """Returns the column `name` of `frame`, and its interval from `name`_low and `name`_high."""
    interval = interval_column(frame[f"{name}_low"], frame[f"{name}_high"], formatter)
    return [number_column(heading, frame[name], formatter), interval]


def strength_columns(heading: str, frame: pd.DataFrame, formatter: Formatter) -> list[TableColumn]:
    """Returns the column `strength` of `frame`, and its interval from `low` to `high`."""
    strength = number_column(heading, frame.strength, formatter)
    return [strength, interval_column(frame.low, frame.high, formatter)]


def outcome_columns(frame: pd.DataFrame) -> list[TableColumn]:
    """Returns the columns of the games that each row of `frame` won, drew and lost."""
    headings = {"wins": "Won", "draws": "Drawn", "losses": "Lost"}
    return [count_column(heading, frame[name]) for name, heading in headings.items()]


def parameter_columns(parameters: pd.DataFrame) -> list[TableColumn]:
    """Returns a column for each axis of `parameters`, empty where the axis does not apply."""
    columns = (
        number_column(name, column.tolist(), format_value, "")
        if pd.api.types.is_any_real_numeric_dtype(column)
        else text_column(name, column.tolist())
        for name, column in parameters.items()
    )
    return [column._replace(names_design=True) for column in columns]


def design_column(labels: Iterable[Any]) -> TableColumn:
    """Returns a column of whole designs, by their `labels`."""
    return text_column("Design", labels)._replace(names_design=True)


def designs_caption(designs: int) -> str:
    """Returns the caption of a table of so many `designs`, which says whether all are shown."""
    if designs > MAX_TABLE_ROWS:
        return f"The first {MAX_TABLE_ROWS} designs; the CSV file has all."
    return "All designs."
