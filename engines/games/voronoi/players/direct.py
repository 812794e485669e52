"""The players that grow no tree, and the full searches with which any may end a game."""

from collections.abc import Sequence

import numpy as np

from engines.arrays import Array, Moves, Rules, State, States
from engines.compiled import kernel, scratch
from engines.dice import Dice, below, seeded
from engines.games.game import Game
from engines.games.voronoi.players import plans
from engines.games.voronoi.rules import graded
from engines.games.voronoi.settings import MAX_SITES
from engines.games.voronoi.state import COUNT, GAME_LENGTH, MOVER, side_of, sites_due
from engines.players import Player
from engines.search.minimax import minimax
from engines.stopwatch import Pulse

_AT_A_TIME = 32  # games


def with_endings(
    game: Game, usual: Player, depths: Sequence[int], rng: np.random.Generator, pulse: Pulse
) -> Player:
    """Plays by minimax on the final score when the number of moves left is one of `depths`."""
    scored = graded(game)

    def choose(states: States) -> Moves:
        left = game.kernels.rules[GAME_LENGTH] - states[:, COUNT]
        moves, is_usual = np.empty(len(states), np.int64), ~np.isin(left, depths)
        moves[is_usual] = usual(states[is_usual])
        for depth in depths:
            moves[left == depth] = minimax(scored, states[left == depth], depth, rng, pulse)
        return moves

    return choose


def attacker(rng: np.random.Generator) -> Player:
    dice = seeded(rng)

    def choose(states: States) -> Moves:
        moves = np.empty(len(states), np.int64)
        _attack_all(states, dice, moves)
        return moves

    return choose


def defender(
    game: Game, rng: np.random.Generator, pulse: Pulse, *, attacks: bool = False
) -> Player:
    """Follows a balanced diagram. One that `attacks` does so only until it has a target."""
    rules, dice, room = game.kernels.rules, seeded(rng), np.empty(game.max_moves, np.int64)
    keys = plans.key_points(rules)

    def choose(states: States) -> Moves:
        moves = np.empty(len(states), np.int64)
        for first in range(0, len(states), _AT_A_TIME):
            some = slice(first, first + _AT_A_TIME)
            _plan_all(rules, states[some], keys, attacks, dice, room, moves[some])
            pulse(0)
        return moves

    return choose


@kernel
def _attack_all(states: States, dice: Dice, moves: Moves) -> None:
    for row in range(len(states)):
        moves[row] = plans.biggest_cell_attack(states[row], states[row, MOVER], dice)


@kernel
def _plan_all(
    rules: Rules, states: States, keys: Array, attacks: bool, dice: Dice, room: Moves, moves: Moves
) -> None:
    plan = scratch(MAX_SITES, np.int64)
    for row in range(len(states)):
        state: State = states[row]
        side, own = int(state[MOVER]), 0
        for site in range(state[COUNT]):
            own += side_of(state, site) == side
        if attacks and own < state[COUNT]:
            plans.attack(rules, state, side, sites_due(rules, side) - own, dice, room, plan)
            moves[row] = plan[0]
        else:
            left = plans.defend(rules, state, side, keys, dice, plan)
            moves[row] = plans.vacant(state, plan[below(dice, left)], dice)
