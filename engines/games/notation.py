"""Errors and parsing helpers that the games' notations share."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

_FEN_TAG = re.compile(r'\[\s*FEN\s*"([^"]*)"\s*\]|"([^"]*)"', re.IGNORECASE)
_MAX_QUOTED_LENGTH = 40  # characters


class NotationError(ValueError):
    """Raised for text that names no legal move or reachable position."""


@contextmanager
def at_move(number: int) -> Iterator[None]:
    """Prefixes a NotationError raised in the block with the move's `number`."""
    try:
        yield
    except NotationError as error:
        raise NotationError(f"move {number}: {error}") from None


def not_legal(text: str, legal: Collection[str]) -> NotationError:
    """Returns the error for the move `text`, which lists the `legal` moves."""
    known = f"the legal ones are {', '.join(legal)}" if legal else "the game is over"
    return NotationError(f"{quoted(text)} is not a legal move; {known}")


def fen_and_moves(text: str) -> tuple[str, list[str]]:
    """Splits `FEN moves A B`. The moves are optional, and the FEN may be quoted or a [FEN] tag."""
    fen, *moves = re.split(r"\bmoves\b", text, maxsplit=1, flags=re.IGNORECASE)
    tag = _FEN_TAG.fullmatch(fen.strip())
    return (tag[1] or tag[2] or "" if tag else fen).strip(), "".join(moves).split()


def quoted(text: str) -> str:
    """Returns `text` in quotes for an error message, shortened if it is long."""
    return repr(text if len(text) <= _MAX_QUOTED_LENGTH else f"{text[:_MAX_QUOTED_LENGTH]}...")


def whole_number(text: str, what: str) -> int:
    """Parses `text` as a number from 0 to 999999. `what` names the field in the error."""
    if not re.fullmatch(r"[0-9]{1,6}", text):
        raise NotationError(f"{what} is {quoted(text)}, but must be a number from 0 to 999999")
    return int(text)
