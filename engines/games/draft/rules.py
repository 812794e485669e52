"""The rules of the draft: the layout of a position, the deal, the placements and the battle.

A state holds the stats of both decks, so it means the same under any roster. A unit is a character
in a deck, named by the offset of its stats in the state. A side's cells are numbered from its
front, which faces the other side:

    lane a    0  1  2  3  4  5
    lane b    6  7  8  9 10 11        A move is `slot in the deck * CELLS + cell`.
    lane c   12 13 14 15 16 17
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from engines.arrays import Indices, Moves, Rules, State, States
from engines.events import CheckpointReading
from engines.games.display import Notation
from engines.games.draft import (
    AREAS,
    CLASSES,
    COLUMNS,
    DECK_SIZE,
    LANE_LENGTH,
    LANES,
    MAX_PROTECTION,
    PLIES,
    TARGETS,
    DraftRules,
    conflicts,
    key_of,
)
from engines.games.game import Game
from engines.games.kernels import UNFINISHED, link, no_symmetry
from engines.jit import count_bits, helper, kernel, lowest_bit, scratch
from engines.rng import RngState, random_below
from engines.settings import Values, settings_from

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
ROUNDS, MAIN_POOL_SIZE, NEWCOMERS, LEAD_VALUE, ROSTER = range(5)

_EARLY_PLIES = 6  # three of each side's nine
_HABITS = {
    "magicians and supporters placed early": [MAGICIAN, SUPPORTER],
    "magicians placed early": [MAGICIAN],
    "supporters placed early": [SUPPORTER],
}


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


def build_game(values: Values, notation: Notation) -> Game:
    """Compiles the draft under the rule settings in `values`."""
    for name, conflict in conflicts(values):
        raise ValueError(f"{name}: {conflict}")
    settings = settings_from(DraftRules, values)
    header = [settings.rounds, settings.main_pool_size, settings.newcomers, settings.lead_value]
    rules = np.concatenate([header, stats_of(settings.characters).ravel()], dtype=np.float64)
    return Game(
        link(rules, _reset, _legal_moves, _play, _side_to_move, _outcome, _heuristic, no_symmetry),
        endless_rules=rules,
        notation=notation,
        state_size=STATE_SIZE,
        max_moves=DECK_SIZE * CELLS,
        symmetries=1,  # an empty lane passes attacks down, and areas do not wrap round
        habits=early_classes,
    )


@kernel
def _reset(rules: Rules, state: State, seed: int) -> None:
    rng_state, drawn = scratch(1, np.uint64), scratch(DECK_SIZE, np.int64)
    rng_state[0] = seed
    main_pool_size, characters = int(rules[MAIN_POOL_SIZE]), (len(rules) - ROSTER) // STATS
    split = DECK_SIZE - int(rules[NEWCOMERS])
    for slot in range(DECKS):
        state[slot] = 0
    for side in range(2):
        _sample_sorted(rng_state, 0, main_pool_size, drawn[:split])
        _sample_sorted(rng_state, main_pool_size, characters, drawn[split:])
        for slot in range(DECK_SIZE):
            for stat in range(STATS):
                source = ROSTER + drawn[slot] * STATS + stat
                state[unit_offset(side, slot) + stat] = rules[source]


@helper
def _sample_sorted(rng_state: RngState, first: int, end: int, drawn: Indices) -> None:
    """Fills `drawn` with a sorted, uniform sample without replacement from [first, end)."""
    for count in range(len(drawn)):
        number, place = first + random_below(rng_state, end - first - count), 0
        while place < count and drawn[place] <= number:
            number, place = number + 1, place + 1
        for later in range(count, place, -1):
            drawn[later] = drawn[later - 1]
        drawn[place] = number


@kernel
def _legal_moves(rules: Rules, state: State, moves: Moves) -> int:
    side, count = state[PLY] & 1, 0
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
    side, (slot, cell) = state[PLY] & 1, divmod(move, CELLS)
    state[USED + side] |= 1 << slot
    state[OCCUPIED + side] |= 1 << cell
    state[MOVES + state[PLY]] = move
    state[PLY] += 1


@kernel
def _side_to_move(state: State) -> int:
    return int(state[PLY] & 1)


@kernel
def _outcome(rules: Rules, state: State) -> float:
    if state[PLY] < PLIES:
        return UNFINISHED
    lead = health_lead(state, int(rules[ROUNDS])) / PER_MILLE
    return float(np.tanh(rules[LEAD_VALUE] * lead) if rules[LEAD_VALUE] else np.sign(lead))


@kernel
def _heuristic(rules: Rules, state: State) -> float:
    """Returns the scaled lead after a battle between the units placed so far."""
    return health_lead(state, int(rules[ROUNDS])) / (FULL_STRENGTH + 1)


def early_classes(states: States, moves: Moves) -> Iterator[CheckpointReading]:
    """Yields how often these `moves` placed each class early, as in the ArlaZero poster.

    Each count comes with the count that random choices in the same `states` would give.
    """
    is_early = states[:, PLY] < _EARLY_PLIES
    states, slots = states[is_early], moves[is_early] // CELLS
    rows, sides = np.arange(len(states)), states[:, PLY] & 1
    classes = states[:, DECKS + CLASS :: STATS].reshape(-1, 2, DECK_SIZE)[rows, sides]
    in_hand = states[rows, USED + sides, None] >> np.arange(DECK_SIZE) & 1 == 0
    for name, kinds in _HABITS.items():
        is_one = np.isin(classes, kinds)
        offered = (is_one & in_hand).sum(1) / in_hand.sum(1)
        yield CheckpointReading("habit", name, float(is_one[rows, slots].sum()), len(states))
        yield CheckpointReading("habit_by_chance", name, float(offered.sum()), len(states))


# The battle follows the last placement, and has no choices and no chance. A square is
# `side * CELLS + cell`, and a set of squares is a bit mask.

SQUARES = 2 * CELLS
FULL_STRENGTH = PER_MILLE * PLIES // 2
_BOARD, _LANE = (1 << CELLS) - 1, (1 << LANE_LENGTH) - 1
_EVEN_PLIES = sum(1 << ply for ply in range(0, PLIES, 2))
_MAX_PROTECTION = round(PER_MILLE * MAX_PROTECTION)


def _area_mask(steps: list[tuple[int, int]], cell: int) -> int:
    lane, depth = divmod(cell, LANE_LENGTH)
    places = [(lane + down, depth + back) for down, back in steps]
    inside = [(y, x) for y, x in places if 0 <= y < LANES and 0 <= x < LANE_LENGTH]
    return sum(1 << y * LANE_LENGTH + x for y, x in inside)


_AREA_MASKS = np.array(
    [[_area_mask(steps, cell) for cell in range(CELLS)] for steps in AREAS.values()]
)


@helper
def aim(rule: int, cell: int, enemies: int) -> int:
    """Returns the cell in the set `enemies` that a unit on `cell` aims at, by its target rule."""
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
    """Returns the damage of one hit, rounded down. `boost` and `protection` are in thousandths."""
    unblocked = PER_MILLE - min(protection, _MAX_PROTECTION)
    return attack * (PER_MILLE + boost) * unblocked // PER_MILLE**2


@helper
def health_lead(state: State, rounds: int) -> int:
    """Returns side 0's lead after the battle.

    Each unit counts its remaining share of health, in thousandths.
    """
    health, total = scratch(SQUARES, np.int64), 0
    fight(state, rounds, health)
    for ply in range(state[PLY]):
        unit, cell = placement(state, ply)
        left = health[(ply & 1) * CELLS + cell]
        share = -(-PER_MILLE * left // state[unit + HEALTH])  # rounded up
        total += -share if ply & 1 else share
    return total


def final_health(state: State, rounds: int) -> Indices:
    """Returns [SQUARES]: the health that is left on each square after the battle."""
    _fight(state, rounds, health := np.zeros(SQUARES, np.int64))
    return health


@kernel
def _fight(state: State, rounds: int, health: Indices) -> None:
    fight(state, rounds, health)


@helper
def fight(state: State, rounds: int, health: Indices) -> None:
    """Runs the battle, and leaves each unit's health in `health` [SQUARES].

    In a round each living unit acts once, a side's units in the order of their placement. Side 0
    opens the even rounds, counted from 0. An attack passes the turn, and support keeps it. Boosts
    and guards end with the round. The board need not be full.
    """
    units, squares = scratch(SQUARES, np.int64), scratch(PLIES, np.int64)
    boosts, protection = scratch(SQUARES, np.int64), scratch(SQUARES, np.int64)
    living = taunting = 0  # `taunting` and `waiting` have a bit for each ply
    for ply in range(state[PLY]):
        unit, cell = placement(state, ply)
        square = squares[ply] = (ply & 1) * CELLS + cell
        units[square], health[square] = unit, state[unit + HEALTH]
        living |= 1 << square
    for number in range(rounds):
        for square in squares[: state[PLY]]:
            boosts[square], protection[square] = 0, state[units[square] + DEFENCE]
        side, waiting = number & 1, (1 << state[PLY]) - 1
        while waiting and living & _BOARD and living >> CELLS:
            side ^= not waiting & _EVEN_PLIES << side
            ply = lowest_bit(waiting & _EVEN_PLIES << side)
            waiting ^= 1 << ply
            square = squares[ply]
            if not health[square]:
                continue
            unit, cell = units[square], square - side * CELLS
            if state[unit + CLASS] == SUPPORTER:
                helped = _AREA_MASKS[state[unit + AREA], cell] << side * CELLS & living
                _support(state, unit, helped, units, health, boosts, protection)
                continue
            taunting |= state[unit + TAUNT] << ply
            side ^= 1
            aimed = _first_taunter(taunting & _EVEN_PLIES << side, squares, health) - side * CELLS
            if aimed < 0 or state[unit + CLASS] == MAGICIAN:
                aimed = aim(state[unit + TARGET], cell, living >> side * CELLS & _BOARD)
            hit = _AREA_MASKS[state[unit + AREA], aimed] << side * CELLS & living
            living ^= _strike(state[unit + ATTACK], boosts[square], hit, health, protection)


@helper
def _first_taunter(plies: int, squares: Indices, health: Indices) -> int:
    """Returns the square of the first living unit among those placed at `plies`, or -1."""
    while plies:
        square: int = squares[lowest_bit(plies)]
        if health[square]:
            return square
        plies &= plies - 1
    return -1


@helper
def _strike(attack: int, boost: int, hit: int, health: Indices, protection: Indices) -> int:
    """Damages the units on the squares `hit`, and returns the squares of those that die."""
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
    """Gives a supporter's boost, guard and healing to the units on the squares `helped`."""
    while helped:
        square = lowest_bit(helped)
        boosts[square] += state[unit + BOOST]
        protection[square] += state[unit + GUARD]
        health[square] = min(health[square] + state[unit + HEAL], state[units[square] + HEALTH])
        helped &= helped - 1
