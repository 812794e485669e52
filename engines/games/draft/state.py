"""How a draft is laid out in arrays.

A state holds both decks' figures, so it means the same under any roster. A side's cells are
numbered from its front, which faces the other side:

    lane a    0  1  2  3  4  5
    lane b    6  7  8  9 10 11        A move is `slot in the deck * CELLS + cell`.
    lane c   12 13 14 15 16 17
"""

from collections.abc import Sequence

import numpy as np

from engines.arrays import State, States
from engines.games.draft import LANE_LENGTH, LANES, PLIES
from engines.games.draft.roster import CLASSES, COLUMNS, DECK_SIZE, TARGETS, key_of
from engines.jit import helper
from engines.settings import Values

CELLS = LANES * LANE_LENGTH
WHOLE = 1000  # shares are counted in thousandths
_KEY_BITS = 28  # in each of two figures

# A character's figures.
FIGURES = 13
KEY_HIGH, KEY_LOW, CLASS, TARGET, AREA, GRADE, HEALTH, ATTACK = range(8)
DEFENCE, TAUNT, BOOST, GUARD, HEAL = range(8, FIGURES)
MAGICIAN, SUPPORTER = CLASSES.index("magician"), CLASSES.index("supporter")
SKIP, BACK = TARGETS.index("skip"), TARGETS.index("back")

# A state. USED and OCCUPIED have a word for each side, with a bit for each slot or cell.
COUNT, USED, OCCUPIED, MOVES = 0, 1, 3, 5
DECKS = MOVES + PLIES
STATE_SIZE = DECKS + 2 * DECK_SIZE * FIGURES

# The rules. The roster's figures follow.
ROUNDS, REGULARS, NEWCOMERS, ROSTER = range(4)


def figures_of(characters: Sequence[Values]) -> States:
    """[characters, FIGURES]"""

    def figures(of: Values) -> list[int]:
        kinds = (COLUMNS[name].choices.index(of[name]) for name in ("class", "target", "area"))
        defence, boost, guard = (round(WHOLE * float(of[n])) for n in ("defence", "boost", "guard"))
        return [
            *divmod(key_of(of["name"]), 1 << _KEY_BITS),
            *kinds,
            *(int(of[name]) for name in ("grade", "health", "attack")),
            *(defence, int(of["taunt"]), boost, guard, int(of["heal"])),
        ]

    return np.array(list(map(figures, characters)), np.int32)


@helper
def character(side: int, slot: int) -> int:
    """Where its figures start."""
    return DECKS + (side * DECK_SIZE + slot) * FIGURES


@helper
def placed(state: State, ply: int) -> tuple[int, int]:
    """The character that was placed then, and its cell."""
    slot, cell = divmod(int(state[MOVES + ply]), CELLS)
    return character(ply & 1, slot), cell


@helper
def key(state: State, unit: int) -> int:
    return int(np.int64(state[unit + KEY_HIGH]) << _KEY_BITS | state[unit + KEY_LOW])
