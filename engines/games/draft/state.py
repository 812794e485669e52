"""How a draft's position, move and rules are laid out.

A state holds the stats of both decks, so it means the same under any roster. A unit is a character
in a deck, named by the offset of its stats in the state. A side's cells are numbered from its
front, which faces the other side:

    lane a    0  1  2  3  4  5
    lane b    6  7  8  9 10 11        A move is `slot in the deck * CELLS + cell`.
    lane c   12 13 14 15 16 17
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from engines.arrays import State
from engines.games.draft import LANE_LENGTH, LANES, PLIES
from engines.games.draft.roster import CLASSES, COLUMNS, DECK_SIZE, TARGETS, key_of
from engines.jit import helper
from engines.settings import Values

CELLS = LANES * LANE_LENGTH
PER_MILLE = 1000  # fractions are stored in thousandths
_KEY_BITS = 28  # in each of KEY_HIGH and KEY_LOW

# The slots of a character's stats.
STATS = 13
KEY_HIGH, KEY_LOW, CLASS, TARGET, AREA, GRADE, HEALTH, ATTACK = range(8)
DEFENCE, TAUNT, BOOST, GUARD, HEAL = range(8, STATS)
MAGICIAN, SUPPORTER = CLASSES.index("magician"), CLASSES.index("supporter")
SKIP, BACK = TARGETS.index("skip"), TARGETS.index("back")

# The slots of a state. USED and OCCUPIED are bit masks of deck slots and of cells, one a side.
PLY, USED, OCCUPIED, MOVES = 0, 1, 3, 5
DECKS = MOVES + PLIES
STATE_SIZE = DECKS + 2 * DECK_SIZE * STATS

# The slots of `rules`. The stats of all the roster's characters start at ROSTER.
ROUNDS, MAIN_POOL_SIZE, NEWCOMERS, ROSTER = range(4)


def stats_of(characters: Sequence[Values]) -> NDArray[np.int32]:
    """Converts roster rows to integer stats [characters, STATS]."""

    def stats(row: Values) -> list[int]:
        kinds = (COLUMNS[name].choices.index(row[name]) for name in ("class", "target", "area"))
        defence, boost, guard = (
            round(PER_MILLE * float(row[n])) for n in ("defence", "boost", "guard")
        )
        return [
            *divmod(key_of(row["name"]), 1 << _KEY_BITS),
            *kinds,
            *(int(row[name]) for name in ("grade", "health", "attack")),
            *(defence, int(row["taunt"]), boost, guard, int(row["heal"])),
        ]

    return np.array(list(map(stats, characters)), np.int32)


@helper
def unit_offset(side: int, slot: int) -> int:
    """Returns the offset in a state of the stats of one character in a side's deck."""
    return DECKS + (side * DECK_SIZE + slot) * STATS


@helper
def placement(state: State, ply: int) -> tuple[int, int]:
    """Returns the unit that was placed at this ply, and its cell."""
    slot, cell = divmod(int(state[MOVES + ply]), CELLS)
    return unit_offset(ply & 1, slot), cell


@helper
def unit_key(state: State, unit: int) -> int:
    """Returns the `key_of` a unit's name."""
    return int(np.int64(state[unit + KEY_HIGH]) << _KEY_BITS | state[unit + KEY_LOW])
