"""Matches between two players, with all games advancing together."""

import time

import numpy as np

from engines.arrays import Array, States
from engines.events import Result
from engines.games.game import Game
from engines.games.spec import GameSpec
from engines.players import Player, random_player
from engines.protocol import Evaluation
from engines.stopwatch import Pulse

_MAX_STAGE = 400  # plies; it takes time to get there, and later positions look no different


def openings(game: Game, count: int, plies: int, rng: np.random.Generator) -> States:
    """Distinct positions after `plies` random moves, so that no game can be played twice.

    A position that repeats an earlier one gets two more moves, until it differs or its game ends.
    A game that is too short to spare them relies on its players to vary.
    """
    states = game.start(count, rng)
    choose = random_player(game, rng)

    def advance(wanted: Array, steps: int) -> None:
        for _ in range(steps):
            rows = wanted & np.isnan(game.status(states)[1])
            states[rows] = game.play(states[rows], choose(states[rows]))

    advance(np.ones(count, bool), plies)
    while game.can_spare_plies:
        repeated = np.isnan(game.status(states)[1])
        repeated[np.unique(states, axis=0, return_index=True)[1]] = False
        if not repeated.any():
            break
        advance(repeated, 2)
    return states


def scattered(game: Game, count: int, plies: int, rng: np.random.Generator) -> States:
    """Unfinished random games, at even steps from the start to this many plies."""
    states, choose = game.start(count, rng), random_player(game, rng)
    stages = ((np.arange(count) + 0.5) * min(plies, _MAX_STAGE) / count).astype(int)
    for ply in range(stages[-1]):
        (rows,) = np.nonzero(stages > ply)
        after = game.play(states[rows], choose(states[rows]))
        goes_on = np.isnan(game.status(after)[1])
        states[rows[goes_on]] = after[goes_on]
    return states


class Examination:
    """A study's test of a player: a match with each opponent, from the study's own openings."""

    def __init__(
        self, spec: GameSpec, evaluation: Evaluation, opening_seed: int, games: range | None = None
    ) -> None:
        """A part of its games must start at an even one, to keep each opening's side."""
        self.game = game = spec.game(evaluation.rules)
        self._opponents = {name: spec.classic(name) for name in evaluation.opponents}
        rng = np.random.default_rng(opening_seed)
        starts = openings(game, evaluation.games, evaluation.opening_plies, rng)
        self._starts = starts[games.start : games.stop] if games else starts

    def results(
        self, player: Player, rng: np.random.Generator, pulse: Pulse
    ) -> dict[str, tuple[Result, Result]]:
        game, starts = self.game, self._starts
        return {
            name: play_match(game, starts, player, opponent.player(game, rng, pulse))
            for name, opponent in self._opponents.items()
        }


def play_match(
    game: Game, starts: States, player: Player, opponent: Player, *, alternate: bool = True
) -> tuple[Result, Result]:
    """Plays a game from each start, with `player` on side 0 and side 1 by turns, or else on 0.

    Returns `player`'s results on each side. Its thinking time is shared out by moves made.
    """
    states = starts.copy()
    own_sides = np.arange(len(states)) % 2 * alternate
    moves_made = np.zeros(len(states), np.int64)
    think_seconds = 0.0
    # The players take turns at the whole batch, so after one step all games wait for the same one.
    is_own_turn = True
    sides, outcomes = game.status(states)
    while np.isnan(outcomes).any():
        rows = np.isnan(outcomes) & ((sides == own_sides) == is_own_turn)
        if rows.any():
            started = time.monotonic()
            moves = (player if is_own_turn else opponent)(states[rows])
            if is_own_turn:
                think_seconds += time.monotonic() - started
                moves_made += rows
            states[rows] = game.play(states[rows], moves)
            sides, outcomes = game.status(states)
        is_own_turn = not is_own_turn

    def result(side: int) -> Result:
        values = outcomes[own_sides == side] * (1 - 2 * side)
        moves = int(moves_made[own_sides == side].sum())
        wins, draws, losses = (int(games.sum()) for games in (values > 0, values == 0, values < 0))
        share = moves / max(1, int(moves_made.sum()))
        return Result(side, wins, draws, losses, moves, think_seconds * share)

    return result(0), result(1)
