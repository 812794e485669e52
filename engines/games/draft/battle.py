"""The battle that follows the last placement. It has no choices and no chance.

A square is `side * CELLS + cell`, and a set of squares is the bits of one integer.
"""

import numpy as np

from engines.arrays import Indices, State
from engines.compiled import count_bits, helper, kernel, lowest_bit, scratch
from engines.games.draft.characters import AREAS, MOST_PROTECTION
from engines.games.draft.settings import LANE_LENGTH, LANES, PLIES
from engines.games.draft.state import (
    AREA,
    ATTACK,
    BACK,
    BOOST,
    CELLS,
    CLASS,
    COUNT,
    DEFENCE,
    GUARD,
    HEAL,
    HEALTH,
    MAGICIAN,
    SKIP,
    SUPPORTER,
    TARGET,
    TAUNT,
    WHOLE,
    placed,
)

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
