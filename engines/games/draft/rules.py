"""The draft's kernels: the deal, the placements, and the result of their battle."""

from collections.abc import Iterator

import numpy as np

from engines.arrays import Indices, Moves, Rules, State, States
from engines.events import CheckpointReading
from engines.games.draft import LANE_LENGTH, LANES, PLIES, DraftRules, conflicts
from engines.games.draft.notation import DraftNotation
from engines.games.draft.roster import AREAS, DECK_SIZE, MOST_PROTECTION
from engines.games.draft.state import (
    AREA,
    ATTACK,
    BACK,
    BOOST,
    CELLS,
    CLASS,
    COUNT,
    DECKS,
    DEFENCE,
    FIGURES,
    GUARD,
    HEAL,
    HEALTH,
    MAGICIAN,
    MOVES,
    NEWCOMERS,
    OCCUPIED,
    REGULARS,
    ROSTER,
    ROUNDS,
    SKIP,
    STATE_SIZE,
    SUPPORTER,
    TARGET,
    TAUNT,
    USED,
    WHOLE,
    character,
    figures_of,
    placed,
)
from engines.games.game import Game
from engines.games.kernels import UNFINISHED, link
from engines.jit import count_bits, helper, kernel, lowest_bit, scratch
from engines.rng import RngState, random_below
from engines.settings import Values, settings_from


def build_game(values: Values) -> Game:
    for name, conflict in conflicts(values):
        raise ValueError(f"{name}: {conflict}")
    chosen = settings_from(DraftRules, values)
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
        max_moves=DECK_SIZE * CELLS,
        symmetries=1,  # an empty lane passes attacks down, and areas do not wrap round
        habits=early_classes,
    )


@kernel
def _reset(rules: Rules, state: State, seed: int) -> None:
    rng_state, drawn = scratch(1, np.uint64), scratch(DECK_SIZE, np.int64)
    rng_state[0] = seed
    regulars, listed = int(rules[REGULARS]), (len(rules) - ROSTER) // FIGURES
    split = DECK_SIZE - int(rules[NEWCOMERS])
    for slot in range(DECKS):
        state[slot] = 0
    for side in range(2):
        _draw(rng_state, 0, regulars, drawn[:split])
        _draw(rng_state, regulars, listed, drawn[split:])
        for slot in range(DECK_SIZE):
            for figure in range(FIGURES):
                source = ROSTER + drawn[slot] * FIGURES + figure
                state[character(side, slot) + figure] = rules[source]


@helper
def _draw(rng_state: RngState, first: int, end: int, drawn: Moves) -> None:
    """Distinct numbers of that range, in order, with every choice as likely."""
    for count in range(len(drawn)):
        number, place = first + random_below(rng_state, end - first - count), 0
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
    for slot in range(DECK_SIZE):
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


# Which classes a player places early, as in the ArlaZero poster.

_EARLY_PLIES = 6  # three of each side's nine
_KINDS = {
    "magicians and supporters placed early": [MAGICIAN, SUPPORTER],
    "magicians placed early": [MAGICIAN],
    "supporters placed early": [SUPPORTER],
}


def early_classes(states: States, moves: Moves) -> Iterator[CheckpointReading]:
    is_early = states[:, COUNT] < _EARLY_PLIES
    states, slots = states[is_early], moves[is_early] // CELLS
    rows, sides = np.arange(len(states)), states[:, COUNT] & 1
    classes = states[:, DECKS + CLASS :: FIGURES].reshape(-1, 2, DECK_SIZE)[rows, sides]
    in_hand = states[rows, USED + sides, None] >> np.arange(DECK_SIZE) & 1 == 0
    for name, kinds in _KINDS.items():
        is_one = np.isin(classes, kinds)
        offered = (is_one & in_hand).sum(1) / in_hand.sum(1)
        yield CheckpointReading("habit", name, float(is_one[rows, slots].sum()), len(states))
        yield CheckpointReading("habit_by_chance", name, float(offered.sum()), len(states))


# The battle that follows the last placement. It has no choices and no chance.
#
# A square is `side * CELLS + cell`, and a set of squares is the bits of one integer.

SQUARES = 2 * CELLS
FULL_STRENGTH = WHOLE * PLIES // 2
_BOARD, _LANE = (1 << CELLS) - 1, (1 << LANE_LENGTH) - 1
_EVEN_PLIES = sum(1 << ply for ply in range(0, PLIES, 2))
_MOST_PROTECTION = round(WHOLE * MOST_PROTECTION)


def _covered(steps: list[tuple[int, int]], cell: int) -> int:
    lane, depth = divmod(cell, LANE_LENGTH)
    inside = (
        (lane + down) * LANE_LENGTH + depth + back
        for down, back in steps
        if 0 <= lane + down < LANES and 0 <= depth + back < LANE_LENGTH
    )
    return sum(1 << each for each in inside)


COVERED = np.array([[_covered(steps, cell) for cell in range(CELLS)] for steps in AREAS.values()])


@helper
def aim(rule: int, cell: int, enemies: int) -> int:
    """The cell that a unit on `cell` aims at, among some enemies' cells."""
    lane = cell // LANE_LENGTH
    while not enemies & _LANE << lane * LANE_LENGTH:
        lane = (lane + 1) % LANES
    left = enemies & _LANE << lane * LANE_LENGTH
    for _ in range(LANE_LENGTH if rule == BACK else int(rule == SKIP)):
        if count_bits(left) > 1:
            left &= left - 1  # passes over the front unit
    return lowest_bit(left)


@helper
def damage(attack: int, boost: int, protection: int) -> int:
    return attack * (WHOLE + boost) * (WHOLE - min(protection, _MOST_PROTECTION)) // WHOLE**2


@helper
def lead(state: State, rounds: int) -> int:
    """Side 0's after the battle: a unit counts WHOLE, times the share of its health that's left."""
    health, total = scratch(SQUARES, np.int64), 0
    fight(state, rounds, health)
    for ply in range(state[COUNT]):
        unit, cell = placed(state, ply)
        share = -(-WHOLE * health[(ply & 1) * CELLS + cell] // state[unit + HEALTH])  # rounded up
        total += -share if ply & 1 else share
    return total


def survivors(state: State, rounds: int) -> Indices:
    """The health that is left on each square."""
    _fight(state, rounds, health := np.zeros(SQUARES, np.int64))
    return health


@kernel
def _fight(state: State, rounds: int, health: Indices) -> None:
    fight(state, rounds, health)


@helper
def fight(state: State, rounds: int, health: Indices) -> None:
    """Leaves each unit's health on its square. The board need not be full."""
    units, squares = scratch(SQUARES, np.int64), scratch(PLIES, np.int64)
    boosts, protection = scratch(SQUARES, np.int64), scratch(SQUARES, np.int64)
    living = taunting = 0  # `taunting` and `waiting` have a bit for each ply
    for ply in range(state[COUNT]):
        unit, cell = placed(state, ply)
        square = squares[ply] = (ply & 1) * CELLS + cell
        units[square], health[square] = unit, state[unit + HEALTH]
        living |= 1 << square
    for number in range(rounds):
        for square in squares[: state[COUNT]]:
            boosts[square], protection[square] = 0, state[units[square] + DEFENCE]
        side, waiting = number & 1, (1 << state[COUNT]) - 1
        while waiting and living & _BOARD and living >> CELLS:
            side ^= not waiting & _EVEN_PLIES << side
            ply = lowest_bit(waiting & _EVEN_PLIES << side)
            waiting ^= 1 << ply
            square = squares[ply]
            if not health[square]:
                continue
            unit, cell = units[square], square - side * CELLS
            if state[unit + CLASS] == SUPPORTER:
                helped = COVERED[state[unit + AREA], cell] << side * CELLS & living
                _support(state, unit, helped, units, health, boosts, protection)
                continue
            taunting |= state[unit + TAUNT] << ply
            side ^= 1
            aimed = _taunter(taunting & _EVEN_PLIES << side, squares, health) - side * CELLS
            if aimed < 0 or state[unit + CLASS] == MAGICIAN:
                aimed = aim(state[unit + TARGET], cell, living >> side * CELLS & _BOARD)
            hit = COVERED[state[unit + AREA], aimed] << side * CELLS & living
            living ^= _strike(state[unit + ATTACK], boosts[square], hit, health, protection)


@helper
def _taunter(plies: int, squares: Indices, health: Indices) -> int:
    """The square of the first of them that lives, or -1."""
    while plies:
        square: int = squares[lowest_bit(plies)]
        if health[square]:
            return square
        plies &= plies - 1
    return -1


@helper
def _strike(attack: int, boost: int, hit: int, health: Indices, protection: Indices) -> int:
    """Returns the squares of those that it kills."""
    killed = 0
    while hit:
        square = lowest_bit(hit)
        health[square] = max(0, health[square] - damage(attack, boost, protection[square]))
        killed |= (health[square] == 0) << square
        hit &= hit - 1
    return killed


@helper
def _support(
    state: State,
    unit: int,
    helped: int,
    units: Indices,
    health: Indices,
    boosts: Indices,
    protection: Indices,
) -> None:
    while helped:
        square = lowest_bit(helped)
        boosts[square] += state[unit + BOOST]
        protection[square] += state[unit + GUARD]
        health[square] = min(health[square] + state[unit + HEAL], state[units[square] + HEALTH])
        helped &= helped - 1
