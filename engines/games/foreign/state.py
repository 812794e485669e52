"""How a foreign game's position is laid out.

    PLY  SIDE  OUTCOME  GUESS  WORDS  legal moves, a bit each  the game's own part

A move works all of that out at once, so that it is the only thing for which search has to call the
game. OUTCOME and GUESS hold the bits of a float32.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from engines.arrays import Floats, State, States

PLY, SIDE, OUTCOME, GUESS, WORDS, LEGAL = range(6)
WORD_BITS = 32
MAX_PLIES, HANDLE = range(2)  # the slots of `rules`
BAD_MOVES = "legal_moves must give at least one move, and only from 0 to ACTIONS - 1"


def words_for(actions: int) -> int:
    return -(-actions // WORD_BITS)


class Bridge(NamedTuple):
    """How one kind of foreign game keeps its part of a state."""

    start: State
    handle: int  # what its `play` finds in the rules
    play: Callable[..., None]  # a kernel
    own_state: Callable[[State], Any]  # as the game's functions take it
    observe: Callable[[States, Floats], None]  # fills [states, height, width, planes]
