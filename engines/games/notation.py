"""A game's text forms, and what the FEN-like ones have in common."""

import re
from typing import TYPE_CHECKING, Protocol

from engines.arrays import State

if TYPE_CHECKING:
    from engines.games.game import Game

_FEN_TAG = re.compile(r'\[\s*FEN\s*"([^"]*)"\s*\]|"([^"]*)"', re.IGNORECASE)
_MOST_QUOTED = 40  # characters


class NotationError(ValueError):
    """Text that names no legal move or reachable position."""


class Notation(Protocol):
    """The parsers raise NotationError."""

    def parse_position(self, game: "Game", text: str) -> State: ...
    def parse_move(self, game: "Game", state: State, text: str) -> int: ...
    def format_move(self, state: State, move: int) -> str: ...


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
