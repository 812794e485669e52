"""What a page is made of. Sections build these, and know nothing of HTML or files."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import pandas as pd

from measure.text import format_value
from measure.units import format_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UNKNOWN = "unknown"
Format: TypeAlias = Callable[[Any], str]


class Text(NamedTuple):
    text: str


class Code(NamedTuple):
    text: str


class Statement(NamedTuple):
    topic: str
    text: str
    items: Sequence[str] = ()


class Statements(NamedTuple):
    entries: Sequence[Statement]


class Plot(NamedTuple):
    """One panel, narrow enough to read on a phone."""

    name: str  # of its files
    caption: str
    draw: Callable[["Axes"], None]
    inches_high: float = 3.7
    key: Sequence[Sequence[str]] = ()  # a table below it in its files, where no page explains it


class Plots(NamedTuple):
    """Side by side, where there is room."""

    plots: Sequence[Plot]


class Column(NamedTuple):
    heading: str
    cells: Sequence[str]
    numbers: Sequence[float | None] | None = None  # to sort by


class ReportTable(NamedTuple):
    """The page shows the columns that are not blank. The CSV file has the data, in full."""

    name: str
    caption: str
    data: pd.DataFrame
    columns: Sequence[Column]
    has_filter: bool = False
    is_folded: bool = False  # until its caption is clicked
    charts: Mapping[str, Any] | None = None  # by a row's first cell: what opens below it

    @property
    def shown(self) -> list[Column]:
        return [column for column in self.columns if any(column.cells)]


class Attachment(NamedTuple):
    """A file beside the page."""

    name: str
    text: str


Block: TypeAlias = Text | Code | Statements | Plots | ReportTable | Attachment


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]


def percent(rate: float) -> str:
    return f"{rate:.1%}"


def chance(share: float) -> str:
    """A simulated chance is never quite sure."""
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"


def signed(number: float, places: int = 0) -> str:
    return f"{round(number, places) + 0.0:+,.{places}f}".replace("-", "−")


def points(rate: float) -> str:
    return signed(100 * rate, 1)


def whole(number: float) -> str:
    return f"{round(number):,}".replace("-", "−")


def texts(heading: str, values: Iterable[Any], missing: str = "") -> Column:
    return Column(heading, [missing if pd.isna(value) else format_value(value) for value in values])


def numbers(
    heading: str, values: Iterable[Any], write: Format = format_number, missing: str = UNKNOWN
) -> Column:
    known = [None if pd.isna(value) else value for value in values]
    cells = [missing if value is None else write(value) for value in known]
    return Column(heading, cells, [None if value is None else float(value) for value in known])


def ranges(
    heading: str, lows: Iterable[Any], highs: Iterable[Any], write: Format, missing: str = UNKNOWN
) -> Column:
    low, high = (numbers(heading, ends, write, missing) for ends in (lows, highs))
    pairs = zip(low.cells, high.cells, strict=True)
    return low._replace(cells=[a if a == b == missing else f"{a} to {b}" for a, b in pairs])


def parameters(frame: pd.DataFrame) -> list[Column]:
    """An axis that does not apply is left empty."""
    return [
        numbers(name, column.tolist(), format_value, "")
        if pd.api.types.is_any_real_numeric_dtype(column)
        else texts(name, column.tolist())
        for name, column in frame.items()
    ]
