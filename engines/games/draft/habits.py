"""Which classes a player places early, as in the ArlaZero poster."""

from collections.abc import Iterator

import numpy as np

from engines.arrays import Moves, States
from engines.events import Reading
from engines.games.draft.characters import DECK
from engines.games.draft.state import (
    CELLS,
    CLASS,
    COUNT,
    DECKS,
    FIGURES,
    MAGICIAN,
    SUPPORTER,
    USED,
)

_EARLY_PLIES = 6  # three of each side's nine
_KINDS = {
    "magicians and supporters placed early": [MAGICIAN, SUPPORTER],
    "magicians placed early": [MAGICIAN],
    "supporters placed early": [SUPPORTER],
}


def early_classes(states: States, moves: Moves) -> Iterator[Reading]:
    is_early = states[:, COUNT] < _EARLY_PLIES
    states, slots = states[is_early], moves[is_early] // CELLS
    rows, sides = np.arange(len(states)), states[:, COUNT] & 1
    classes = states[:, DECKS + CLASS :: FIGURES].reshape(-1, 2, DECK)[rows, sides]
    in_hand = states[rows, USED + sides, None] >> np.arange(DECK) & 1 == 0
    for name, kinds in _KINDS.items():
        is_one = np.isin(classes, kinds)
        offered = (is_one & in_hand).sum(1) / in_hand.sum(1)
        yield Reading("habit", name, float(is_one[rows, slots].sum()), len(states))
        yield Reading("habit_by_chance", name, float(offered.sum()), len(states))
