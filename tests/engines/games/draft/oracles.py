"""Made-up rosters, and a reference battle in plain Python with exact fractions."""

import math
from fractions import Fraction

import numba
import numpy as np

from engines.games.draft import COLUMNS, DECK_SIZE, DRAFT
from engines.games.draft.rules import SQUARES, fight
from engines.tables import RecordTable

DEFAULTS = {name: column.default for name, column in COLUMNS.items()}
REACH = {
    "single": lambda down, back: down == back == 0,
    "line_2": lambda down, back: down == 0 and 0 <= back < 2,
    "line_3": lambda down, back: down == 0 and 0 <= back < 3,
    "column": lambda down, back: back == 0 and abs(down) <= 1,
    "cross": lambda down, back: abs(down) + abs(back) <= 1,
    "x": lambda down, back: abs(down) == abs(back) <= 1,
    "square": lambda down, back: max(abs(down), abs(back)) <= 1,
}


def roster(characters):
    return RecordTable.of("test", [DEFAULTS | character for character in characters])


@numba.njit
def _health(state, rounds):
    health = np.zeros(SQUARES, np.int64)
    fight(state, rounds, health)
    return health


def health_after(state, rounds):
    """[side, lane, depth]"""
    return _health(state, rounds).reshape(2, 3, 6)


def battle(first, second, rounds=1):
    """Each side is {cell: character} in order of placing. Returns the health on those cells."""
    sides = [list(side.items()) for side in (first, second)]
    assert len(first) - len(second) in (0, 1)
    characters = [
        {"name": f"{side}.{slot}", "health": 100} | (units[slot][1] if slot < len(units) else {})
        for side, units in enumerate(sides)
        for slot in range(DECK_SIZE)
    ]
    decks = [" ".join(f"{side}.{slot}" for slot in range(DECK_SIZE)) for side in range(2)]
    plies = range(len(first) + len(second))
    moves = " ".join(f"{n % 2}.{n // 2}@{sides[n % 2][n // 2][0]}" for n in plies)
    game = DRAFT.game({"roster": roster(characters)})
    health = health_after(game.notation.parse_position(game, " / ".join([*decks, moves])), rounds)
    return [
        {cell: health[side, "abc".index(cell[0]), int(cell[1]) - 1] for cell, _ in units}
        for side, units in enumerate(sides)
    ]


class Unit:
    def __init__(self, character, lane, depth):
        self.of, self.lane, self.depth = character, lane, depth
        self.health, self.has_acted = character["health"], False

    def share(self, name):
        return Fraction(str(self.of[name]))

    def covers(self, centre, other):
        return REACH[self.of["area"]](other.lane - centre.lane, other.depth - centre.depth)

    def aim(self, enemies):
        taunters = [each for each in enemies if each.of["taunt"] and each.has_acted]
        if taunters and self.of["class"] != "magician":
            return taunters[0]
        lanes = ([e for e in enemies if e.lane == (self.lane + down) % 3] for down in range(3))
        lane = sorted(next(filter(None, lanes)), key=lambda each: each.depth)
        return {"front": lane[0], "skip": lane[:2][-1], "back": lane[-1]}[self.of["target"]]


def reference_battle(armies, rounds):
    def living(side):
        return [unit for unit in armies[side] if unit.health]

    for number in range(rounds):
        for unit in armies[0] + armies[1]:
            unit.boost, unit.defence = 0, unit.share("defence")
        side, due = number % 2, [living(0), living(1)]
        while living(0) and living(1) and any(due := [[u for u in d if u.health] for d in due]):
            side = side if due[side] else 1 - side
            unit = due[side].pop(0)
            unit.has_acted = True
            if unit.of["class"] == "supporter":
                for ally in (each for each in living(side) if unit.covers(unit, each)):
                    ally.boost += unit.share("boost")
                    ally.defence += unit.share("guard")
                    ally.health = min(ally.of["health"], ally.health + unit.of["heal"])
                continue
            side = 1 - side
            aimed = unit.aim(living(side))
            for enemy in (each for each in living(side) if unit.covers(aimed, each)):
                let_through = 1 - min(enemy.defence, Fraction(9, 10))
                dealt = math.floor(unit.of["attack"] * (1 + unit.boost) * let_through)
                enemy.health = max(0, enemy.health - dealt)


def reference_lead(armies):
    first, second = (
        sum(math.ceil(Fraction(1000 * unit.health, unit.of["health"])) for unit in army)
        for army in armies
    )
    return first - second
