"""The draft as text. `drawing.py` has it as SVG.

A move is `pikeman@b1`. A position is `DECK / DECK / MOVES`, and a deck is fifteen names.
"""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from engines.arrays import State
from engines.games.display import NotationError, quoted
from engines.games.draft import (
    DECK_SIZE,
    LANE_LENGTH,
    PLIES,
    DraftRules,
    key_of,
)
from engines.games.draft.drawing import LANE_NAMES, DraftRenderer, cell_name
from engines.games.draft.rules import (
    CELLS,
    DECKS,
    OCCUPIED,
    PLY,
    STATE_SIZE,
    USED,
    stats_of,
    unit_key,
    unit_offset,
)
from engines.games.game import Game
from engines.settings import Values, settings_from
from engines.tables import identifier

_MOVE = re.compile(r"(.+?)\s*@\s*([a-c])([1-6])", re.IGNORECASE)


class DraftNotation:
    """Reads and writes positions and moves by the names of one roster's characters."""

    def __init__(self, characters: Sequence[Values]) -> None:
        self._characters = characters

    def parse_position(self, game: Game, text: str) -> State:
        parts = [part.split() for part in re.split(r"\s/(?!\S)", text)]
        if len(parts) not in (2, 3):
            raise NotationError(f"{quoted(text)} is not a position; write DECK / DECK / MOVES")
        state = np.zeros(STATE_SIZE, np.int32)
        state[DECKS:] = stats_of([*self._deck(parts[0]), *self._deck(parts[1])]).ravel()
        return game.replay(parts[2] if parts[2:] else [], state)

    def parse_move(self, game: Game, state: State, text: str) -> int:
        if state[PLY] == PLIES:
            raise NotationError(f"{quoted(text)} cannot be played; the game is over")
        if not (found := _MOVE.fullmatch(text.strip().removesuffix(","))):
            raise NotationError(f"{quoted(text)} is not a move; write a name, @, and a1 to c6")
        side, name = state[PLY] & 1, found[1]
        cell = LANE_NAMES.index(found[2].lower()) * LANE_LENGTH + int(found[3]) - 1
        deck = [unit_key(state, unit_offset(side, slot)) for slot in range(DECK_SIZE)]
        if key_of(name) not in deck:
            raise NotationError(f"{quoted(name)} is not in the deck of the side to move")
        if state[USED + side] >> (slot := deck.index(key_of(name))) & 1:
            raise NotationError(f"{quoted(name)} has been placed already")
        if state[OCCUPIED + side] >> cell & 1:
            raise NotationError(f"{quoted(text)} cannot be played; the cell is occupied")
        return slot * CELLS + cell

    def format_move(self, state: State, move: int) -> str:
        slot, cell = divmod(int(move), CELLS)
        name = self.character(state, unit_offset(state[PLY] & 1, slot))["name"]
        return f"{identifier(str(name))}@{cell_name(cell)}"

    def character(self, state: State, unit: int) -> Values:
        """Returns the roster's row for a `unit` of `state`."""
        return self._by_key[unit_key(state, unit)]

    def _deck(self, names: list[str]) -> list[Values]:
        deck: dict[int, Values] = {}
        for name in (n if key_of(n) in self._by_key else n.removesuffix(",") for n in names):
            if key_of(name) not in self._by_key:
                raise NotationError(f"the roster has no {quoted(name)}; write a space in one as _")
            if key_of(name) in deck:
                raise NotationError(f"{quoted(name)} is twice in one deck")
            deck[key_of(name)] = self._by_key[key_of(name)]
        if len(deck) != DECK_SIZE:
            raise NotationError(f"a deck has {len(deck)} characters, but needs {DECK_SIZE}")
        return list(deck.values())

    @cached_property
    def _by_key(self) -> dict[int, Values]:
        return {key_of(each["name"]): each for each in self._characters}


def build_notation(values: Values) -> DraftNotation:
    """Returns the notation for the roster in `values`."""
    return DraftNotation(settings_from(DraftRules, values).characters)


def build_renderer(game: Game) -> DraftRenderer:
    """Returns the renderer of `game`, which shows the characters of its roster."""
    assert isinstance(game.notation, DraftNotation)
    return DraftRenderer(game, game.notation.character)
