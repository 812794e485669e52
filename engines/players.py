"""Players, which choose a move in every game of a batch, and ways to ask one for a single move.

Matches use whole batches. `uhp` and `play` ask for one move at a time: to a given depth, within a
time limit, or with the statistics of the search behind it.
"""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.random import Generator

from engines import ragged
from engines.arrays import Floats, Moves, State, States
from engines.games.game import Game, Positions
from engines.player_specs import (
    MAX_MINIMAX_DEPTH,
    MAX_SIMULATIONS,
    PlayerSpec,
    UctBaseline,
    baseline_name,
)
from engines.search.guided import Evaluator, GuidedSearch
from engines.search.tree import RootStatistics
from engines.stopwatch import ProgressFn, no_progress

Player: TypeAlias = Callable[[States], Moves]  # one legal move for each unfinished game

_REPLY_MARGIN_SECONDS = 0.05  # for a move to reach a referee
_MAX_EFFORT_GROWTH = 8  # a short search is a poor guide to the speed of a far longer one
_TIME_LEFT_SHARE = 0.8  # that the next search plans to use
_FALLBACK_ANALYSER = UctBaseline(500)


@runtime_checkable
class AnalysingPlayer(Protocol):
    """A player that can give the statistics behind its move."""

    def analyse(self, state: State) -> RootStatistics:
        """Searches `state`, and returns the best move with every move's visits and value."""


@dataclass(frozen=True)
class SearchPlayer:
    """An AnalysingPlayer that plays the best move of a network-guided search."""

    search: GuidedSearch
    evaluate: Evaluator

    def __call__(self, states: States) -> Moves:
        size = self.search.batch_size
        batches = (states[first : first + size] for first in range(0, len(states), size))
        return np.concatenate([self.search.run(batch, self.evaluate).moves for batch in batches])

    def analyse(self, state: State) -> RootStatistics:
        result = self.search.run(state[None], self.evaluate)
        best = int(result.moves[0])
        return RootStatistics(best, result.roots.moves, result.visits, result.values)


def random_player(game: Game, rng: Generator) -> Player:
    """Returns a player that picks uniformly among the legal moves."""

    def choose(states: States) -> Moves:
        _, moves, offsets = game.positions(states)
        return moves[rng.integers(offsets[:-1], offsets[1:])]

    return choose


def greedy_player(
    game: Game, capture_values: Callable[[Positions], Floats], rng: Generator
) -> Player:
    """Returns a player that picks uniformly among the moves that capture the most."""

    def choose(states: States) -> Moves:
        positions = game.positions(states)
        best = ragged.random_argmax(capture_values(positions), positions.offsets, rng)
        return positions.moves[best]

    return choose


def best_move(
    spec: PlayerSpec,
    game: Game,
    state: State,
    rng: Generator,
    on_progress: ProgressFn = no_progress,
) -> int:
    """Returns the player's move in `state`, at its usual effort."""
    return int(spec.player(game, rng, on_progress)(state[None])[0])


def move_at_depth(spec: PlayerSpec, game: Game, state: State, depth: int, rng: Generator) -> int:
    """Returns the player's move after `depth` plies, or `depth` times its usual simulations.

    Raises ValueError if `depth` is out of range for this player.
    """
    unit = 1 if spec.counts_plies else spec.effort
    max_depth = _max_effort(spec) // unit
    if not 1 <= depth <= max_depth:
        raise ValueError(f"this agent takes a depth of 1 to {max_depth}")
    return best_move(spec.with_effort(depth * unit), game, state, rng)


class _OutOfTime(Exception):
    """Interrupts a search at its deadline."""


def move_in_time(spec: PlayerSpec, game: Game, state: State, seconds: float, rng: Generator) -> int:
    """Returns the player's move within `seconds`, by iterative deepening.

    Each search takes more effort than the last, and the last to finish gives the move. The first
    is never interrupted.
    """
    started = time.monotonic()
    deadline = started + seconds - min(_REPLY_MARGIN_SECONDS, seconds / 2)

    def check_clock(work: int) -> None:
        if time.monotonic() >= deadline:
            raise _OutOfTime

    effort, move = 1, best_move(spec.with_effort(1), game, state, rng)
    has_choice = len(game.positions(state[None]).moves) > 1
    with contextlib.suppress(_OutOfTime):
        while has_choice:
            now = time.monotonic()
            growth = _TIME_LEFT_SHARE * (deadline - now) / max(now - started, 1e-6)
            growth = min(growth, _MAX_EFFORT_GROWTH)
            next_effort = effort + 1 if spec.counts_plies else int(effort * growth)
            next_effort = min(next_effort, _max_effort(spec))
            if next_effort <= effort:
                break
            effort, started = next_effort, now
            move = best_move(spec.with_effort(effort), game, state, rng, check_clock)
    return move


def _max_effort(spec: PlayerSpec) -> int:
    return MAX_MINIMAX_DEPTH if spec.counts_plies else MAX_SIMULATIONS


class CandidateMove(NamedTuple):
    """A root move that a search tried."""

    move: int
    share: float  # of the search's visits
    value: float  # for the side to move


def analyse_position(
    spec: PlayerSpec, game: Game, state: State, rng: Generator, on_progress: ProgressFn
) -> tuple[int, str | None, list[CandidateMove]]:
    """Returns the player's move in `state`, with the statistics of a search.

    Returns:
        The move; the name of the baseline that searched in its place if the player keeps no
        statistics, or else None; and the moves that the search tried, best first.
    """
    analyser = player = spec.player(game, rng, on_progress)
    if not isinstance(player, AnalysingPlayer):
        analyser = _FALLBACK_ANALYSER.player(game, rng, on_progress)
    assert isinstance(analyser, AnalysingPlayer)
    best, moves, visits, values = analyser.analyse(state)
    order = np.lexsort((-values, -visits, moves != best))
    candidates = [
        CandidateMove(int(moves[index]), float(visits[index] / visits.sum()), float(values[index]))
        for index in order[visits[order] > 0]
    ]
    if analyser is player:
        return best, None, candidates
    return int(player(state[None])[0]), baseline_name(_FALLBACK_ANALYSER), candidates
