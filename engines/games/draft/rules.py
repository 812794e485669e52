"""The draft's kernels: the deal, the placements, and the result of their battle."""

import numpy as np

from engines.arrays import Moves, Rules, State
from engines.compiled import helper, kernel, scratch
from engines.dice import Dice, below
from engines.games.draft.battle import FULL_STRENGTH, lead
from engines.games.draft.characters import DECK
from engines.games.draft.habits import early_classes
from engines.games.draft.notation import DraftNotation
from engines.games.draft.settings import PLIES, DraftRules, conflicts
from engines.games.draft.state import (
    CELLS,
    COUNT,
    DECKS,
    FIGURES,
    MOVES,
    NEWCOMERS,
    OCCUPIED,
    REGULARS,
    ROSTER,
    ROUNDS,
    STATE_SIZE,
    USED,
    character,
    figures_of,
)
from engines.games.game import Game
from engines.games.kernels import UNFINISHED, link
from engines.settings import Values, pick


def build_game(values: Values) -> Game:
    for name, conflict in conflicts(values):
        raise ValueError(f"{name}: {conflict}")
    chosen = pick(DraftRules, values)
    settings = [chosen.rounds, chosen.regulars, chosen.newcomers]
    rules = np.concatenate([settings, figures_of(chosen.characters).ravel()], dtype=np.float64)
    kernels = link(
        rules,
        reset=_reset,
        legal_moves=_legal_moves,
        play=_play,
        side_to_move=_side_to_move,
        outcome=_outcome,
        heuristic=_heuristic,
        transform=_transform,
    )
    return Game(
        kernels,
        endless_rules=rules,
        notation=DraftNotation(chosen.characters),
        state_size=STATE_SIZE,
        max_moves=DECK * CELLS,
        symmetries=1,  # an empty lane passes attacks down, and areas do not wrap round
        habits=early_classes,
    )


@kernel
def _reset(rules: Rules, state: State, seed: int) -> None:
    dice, drawn = scratch(1, np.uint64), scratch(DECK, np.int64)
    dice[0] = seed
    regulars, listed = int(rules[REGULARS]), (len(rules) - ROSTER) // FIGURES
    split = DECK - int(rules[NEWCOMERS])
    for slot in range(DECKS):
        state[slot] = 0
    for side in range(2):
        _draw(dice, 0, regulars, drawn[:split])
        _draw(dice, regulars, listed, drawn[split:])
        for slot in range(DECK):
            for figure in range(FIGURES):
                source = ROSTER + drawn[slot] * FIGURES + figure
                state[character(side, slot) + figure] = rules[source]


@helper
def _draw(dice: Dice, first: int, end: int, drawn: Moves) -> None:
    """Distinct numbers of that range, in order, with every choice as likely."""
    for count in range(len(drawn)):
        number, place = first + below(dice, end - first - count), 0
        while place < count and drawn[place] <= number:
            number, place = number + 1, place + 1
        for later in range(count, place, -1):
            drawn[later] = drawn[later - 1]
        drawn[place] = number


@kernel
def _legal_moves(rules: Rules, state: State, moves: Moves) -> int:
    side, count = state[COUNT] & 1, 0
    cells, free = scratch(CELLS, np.int64), 0
    for cell in range(CELLS):
        cells[free] = cell
        free += not state[OCCUPIED + side] >> cell & 1
    for slot in range(DECK):
        if not state[USED + side] >> slot & 1:
            for index in range(free):
                moves[count + index] = slot * CELLS + cells[index]
            count += free
    return count


@kernel
def _play(rules: Rules, state: State, move: int) -> None:
    side, (slot, cell) = state[COUNT] & 1, divmod(move, CELLS)
    state[USED + side] |= 1 << slot
    state[OCCUPIED + side] |= 1 << cell
    state[MOVES + state[COUNT]] = move
    state[COUNT] += 1


@kernel
def _side_to_move(state: State) -> int:
    return int(state[COUNT] & 1)


@kernel
def _outcome(rules: Rules, state: State) -> float:
    return UNFINISHED if state[COUNT] < PLIES else float(np.sign(lead(state, int(rules[ROUNDS]))))


@kernel
def _heuristic(rules: Rules, state: State) -> float:
    """By the battle of those placed so far."""
    return lead(state, int(rules[ROUNDS])) / (FULL_STRENGTH + 1)


@kernel
def _transform(state: State, moves: Moves, symmetry: int) -> None:
    pass
