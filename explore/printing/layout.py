"""Tables and lines of text."""

import shutil
import sys
import textwrap
from collections.abc import Sequence
from typing import Any, TypeAlias

Row: TypeAlias = dict[str, Any]
Table: TypeAlias = Sequence[Sequence[str]]  # the header first

_WIDEST = 100


def print_table(table: Table) -> None:
    print(*_laid_out(table), "", sep="\n")


def _laid_out(table: Table) -> list[str]:
    """Never wraps or shortens a cell, whatever the terminal's width."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def fitted(table: Table) -> Table:
    """A table that is too wide for the terminal is turned, and keeps as many rows as then fit."""

    def fits(candidate: Table) -> bool:
        return max(map(len, _laid_out(candidate))) <= shutil.get_terminal_size().columns

    if not sys.stdout.isatty() or fits(table):
        return table
    while len(table) > 2 and not fits(list(zip(*table, strict=True))):
        table = table[:-1]
    return list(zip(*table, strict=True))


def print_paragraph(text: str, bullet: str = "") -> None:
    """Later lines are commands to copy, and are left whole."""
    first, *commands = text.split("\n")
    width = min(_WIDEST, shutil.get_terminal_size((_WIDEST, 0)).columns)
    wrapper = textwrap.TextWrapper(
        width, bullet, " " * len(bullet), break_long_words=False, break_on_hyphens=False
    )
    print(wrapper.fill(first), *commands, sep="\n")
