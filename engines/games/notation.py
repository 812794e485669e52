"""What the games' parsers have in common."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

_FEN_TAG = re.compile(r'\[\s*FEN\s*"([^"]*)"\s*\]|"([^"]*)"', re.IGNORECASE)
_MOST_QUOTED = 40  # characters


class NotationError(ValueError):
    """Text that names no legal move or reachable position."""


@contextmanager
def at_move(number: int) -> Iterator[None]:
    """Has an error say which move of a game is at fault."""
    try:
        yield
    except NotationError as error:
        raise NotationError(f"move {number}: {error}") from None


def not_legal(text: str, legal: Collection[str]) -> NotationError:
    known = f"the legal ones are {', '.join(legal)}" if legal else "the game is over"
    return NotationError(f"{quoted(text)} is not a legal move; {known}")


def fen_and_moves(text: str) -> tuple[str, list[str]]:
    """Splits `FEN moves A B`. The moves are optional, and the FEN may be quoted or a [FEN] tag."""
    fen, *moves = re.split(r"\bmoves\b", text, maxsplit=1, flags=re.IGNORECASE)
    tag = _FEN_TAG.fullmatch(fen.strip())
    return (tag[1] or tag[2] or "" if tag else fen).strip(), "".join(moves).split()


def quoted(text: str) -> str:
    return repr(text if len(text) <= _MOST_QUOTED else f"{text[:_MOST_QUOTED]}...")


def whole_number(text: str, what: str) -> int:
    if not re.fullmatch(r"[0-9]{1,6}", text):
        raise NotationError(f"{what} is {quoted(text)}, but must be a number from 0 to 999999")
    return int(text)
