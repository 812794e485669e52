"""A move is `pikeman@b1`. A position is `DECK / DECK / MOVES`, and a deck is fifteen names."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from engines.arrays import State
from engines.games.draft import LANE_LENGTH, PLIES
from engines.games.draft.roster import DECK_SIZE, key_of
from engines.games.draft.state import (
    CELLS,
    COUNT,
    DECKS,
    OCCUPIED,
    STATE_SIZE,
    USED,
    character,
    figures_of,
    key,
)
from engines.games.game import Game
from engines.games.notation import NotationError, at_move, quoted
from engines.settings import Values
from engines.tables import identifier

_LANES = "abc"
_MOVE = re.compile(r"(.+?)\s*@\s*([a-c])([1-6])", re.IGNORECASE)


class DraftNotation:
    def __init__(self, characters: Sequence[Values]) -> None:
        self._characters = characters

    def parse_position(self, game: Game, text: str) -> State:
        parts = [part.split() for part in re.split(r"\s/(?!\S)", text)]
        if len(parts) not in (2, 3):
            raise NotationError(f"{quoted(text)} is not a position; write DECK / DECK / MOVES")
        states = np.zeros((1, STATE_SIZE), np.int32)
        states[0, DECKS:] = figures_of([*self._deck(parts[0]), *self._deck(parts[1])]).ravel()
        for number, word in enumerate(parts[2] if parts[2:] else [], 1):
            with at_move(number):
                states = game.play(states, np.array([self.parse_move(game, states[0], word)]))
        state: State = states[0]
        return state

    def parse_move(self, game: Game, state: State, text: str) -> int:
        if state[COUNT] == PLIES:
            raise NotationError(f"{quoted(text)} cannot be played; the game is over")
        if not (found := _MOVE.fullmatch(text.strip().removesuffix(","))):
            raise NotationError(f"{quoted(text)} is not a move; write a name, @, and a1 to c6")
        side, name = state[COUNT] & 1, found[1]
        cell = _LANES.index(found[2].lower()) * LANE_LENGTH + int(found[3]) - 1
        deck = [key(state, character(side, slot)) for slot in range(DECK_SIZE)]
        if key_of(name) not in deck:
            raise NotationError(f"{quoted(name)} is not in the deck of the side to move")
        if state[USED + side] >> (slot := deck.index(key_of(name))) & 1:
            raise NotationError(f"{quoted(name)} has been placed already")
        if state[OCCUPIED + side] >> cell & 1:
            raise NotationError(f"{quoted(text)} cannot be played; the cell is occupied")
        return slot * CELLS + cell

    def format_move(self, state: State, move: int) -> str:
        slot, cell = divmod(int(move), CELLS)
        name = self.character(state, character(state[COUNT] & 1, slot))["name"]
        return f"{identifier(str(name))}@{_LANES[cell // LANE_LENGTH]}{cell % LANE_LENGTH + 1}"

    def character(self, state: State, unit: int) -> Values:
        """As the roster has it."""
        return self._by_key[key(state, unit)]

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
