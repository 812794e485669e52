"""Reads numbers with decimal points or commas. A file's clear cells settle its doubtful ones."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal

_SPACES = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(?!\d))")  # between thousands
_DOUBTFUL = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_BY_MARK = {
    mark: re.compile(
        rf"[-+]?(?:(?:\d{{1,30}}|[1-9]\d{{0,2}}(?:[{other}]\d{{3}}){{1,9}})(?:[{mark}]\d{{0,40}})?"
        rf"|[{mark}]\d{{1,40}})(?:[eE][-+]?\d{{1,2}})?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}


def is_number(text: str) -> bool:
    return bool(_marks(_tidy(text)))


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The one that these cells show, if they agree."""
    shown = {marks for cell in set(cells) if len(marks := _marks(_tidy(cell.rstrip("% ")))) == 1}
    return shown.pop() if len(shown) == 1 else None


def mark_of_column(cells: Sequence[str], file_mark: str | None, delimiter: str) -> str | None:
    """Its own, or else the one that the rest of the file and its delimiter agree on."""
    usual, other = {",": (".", ","), ";": (",", ".")}.get(delimiter, (file_mark, None))
    is_settled = file_mark == usual or not (other and any(other in cell for cell in cells))
    return decimal_mark(cells) or (usual if is_settled else None)


def parse_number(text: str, mark: str | None) -> Decimal:
    """`mark` is the decimal mark, if known. It matters only for a number such as 1,234."""
    tidy = _tidy(text)
    if not (marks := _marks(tidy)):
        raise ValueError(f"{text!r} is not a number")
    if _DOUBTFUL.fullmatch(tidy) and mark is None:
        whole = re.sub("[.,]", "", tidy)
        clear = tidy.rstrip("0").rstrip(".,") if tidy.endswith("0") else f"{tidy}0"
        raise ValueError(f"{text} may be {whole} or a fraction; write {whole} or {clear}")
    used = mark if mark and mark in marks else marks[0]
    return Decimal(tidy.replace("," if used == "." else ".", "").replace(",", "."))


def _tidy(text: str) -> str:
    return _SPACES.sub("", unicodedata.normalize("NFKC", text).replace("\u2212", "-"))


def _marks(text: str) -> str:
    """The decimal marks under which it is a number."""
    return "".join(mark for mark, pattern in _BY_MARK.items() if pattern.fullmatch(text))
