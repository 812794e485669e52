"""How people see a game: the interfaces of its notation and its SVG renderer.

A click target is a named shape that the page can highlight. A person makes a move by clicking its
targets in order.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Protocol
from xml.etree.ElementTree import Element

from engines.arrays import State

if TYPE_CHECKING:
    from engines.games.game import Game

ANYWHERE = "anywhere"  # a click on this target is the move `x,y`, in fractions of its size
_FEN_TAG = re.compile(r'\[\s*FEN\s*"([^"]*)"\s*\]|"([^"]*)"', re.IGNORECASE)
_MAX_QUOTED_LENGTH = 40  # characters


class NotationError(ValueError):
    """Raised for text that names no legal move or reachable position."""


class Notation(Protocol):
    """A game's positions and moves as text. The parsers raise NotationError."""

    def parse_position(self, game: "Game", text: str) -> State:
        """Returns the state of `game` that `text` describes."""

    def parse_move(self, game: "Game", state: State, text: str) -> int:
        """Returns the move that `text` names, which must be legal in `state` of `game`."""

    def format_move(self, state: State, move: int) -> str:
        """Returns the text for `move`, which is legal in `state`."""


class Renderer(ABC):
    """Draws and explains the positions of one game, and says where to click for each move."""

    def __init__(self, game: "Game") -> None:
        self.game = game

    @abstractmethod
    def render(self, state: State) -> list[Element]:
        """Returns SVG drawings of `state`, which stand side by side where there is room."""

    @abstractmethod
    def ending(self, state: State) -> str:
        """Returns a sentence on why the game in the finished `state` ended as it did."""

    def guide(self) -> list[str]:
        """Returns paragraphs that tell a newcomer how to play. The first has the goal."""
        return []

    def commentary(self, state: State) -> list[str]:
        """Returns sentences on what the drawings of `state` do not show, such as its score."""
        return []

    def click_targets(self, state: State, move: int) -> tuple[str, ...]:
        """Returns the names of the targets to click, in order, to make `move` in `state`.

        A move that has no targets, or shares them with another, is chosen by its name.
        """
        return ()

    def name(self, state: State, move: int) -> str | None:
        """Returns a readable name for `move` in `state`, or None if its notation will do."""
        return None

    def is_mid_move(self, before: State, after: State) -> bool:
        """Returns whether the engine's step from `before` to `after` is only part of a move."""
        return False

    def join_steps(self, steps: Sequence[str]) -> str:
        """Returns the notation of a whole move, from that of the engine's `steps`."""
        return steps[0]

    def split_steps(self, move: str) -> list[str]:
        """Returns the notation of the engine's steps, from that of a whole `move`."""
        return [move]


@contextmanager
def at_move(number: int) -> Iterator[None]:
    """Prefixes a NotationError raised in the block with the move's `number`."""
    try:
        yield
    except NotationError as error:
        raise NotationError(f"move {number}: {error}") from None


def limit_reached(plies: int, verdict: str = "") -> str:
    """Returns the ending of a game that was cut off after `plies`, with any `verdict` on it."""
    return f"The game reached its limit of {plies} moves{f', {verdict}' if verdict else ''}."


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
