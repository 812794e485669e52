"""Players, which choose a move in every game of a batch, and ways to ask one for a single move.

Matches use whole batches. `uhp` and `play` ask for one move at a time: to a given depth, within a
time limit, or with the statistics of the search behind it.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Sequence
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
    Baseline,
    PlayerSpec,
)
from engines.search.evaluators import Evaluator
from engines.search.guided import GuidedSearch
from engines.search.tree import RootStatistics
from engines.stopwatch import ProgressFn, no_progress

Player: TypeAlias = Callable[[States], Moves]  # one legal move for each unfinished game

_REPLY_MARGIN_SECONDS = 0.05  # for a move to reach a referee
_MIN_PLAYOUTS = 30  # the mean of fewer is mostly noise


@runtime_checkable
class AnalysingPlayer(Protocol):
    """A player that can give the statistics behind its move."""

    def analyse(self, state: State, deadline: float = math.inf) -> RootStatistics:
        """Searches `state`, and returns the best move with every move's visits and value.

        The search ends early at the `time.monotonic` of `deadline`.
        """


class HistoryPlayer(Protocol):
    """A player that must be told a game's moves, and is quickest if it plays one game at a time."""

    def move_after(self, history: Sequence[int]) -> int:
        """Returns its move in the unfinished game that has had these moves."""


AnyPlayer: TypeAlias = Player | HistoryPlayer


def choose_moves(player: AnyPlayer, states: States, histories: Iterable[Sequence[int]]) -> Moves:
    """Returns the player's move in each of `states`. Only a HistoryPlayer reads `histories`."""
    if callable(player):
        return player(states)
    return np.array([player.move_after(history) for history in histories], np.int64)


@dataclass(frozen=True)
class SearchPlayer:
    """An AnalysingPlayer that plays the best move of a network-guided search."""

    search: GuidedSearch
    evaluate: Evaluator

    def __call__(self, states: States) -> Moves:
        size = self.search.batch_size
        batches = (states[first : first + size] for first in range(0, len(states), size))
        return np.concatenate([self.search.run(batch, self.evaluate).moves for batch in batches])

    def analyse(self, state: State, deadline: float = math.inf) -> RootStatistics:
        result = self.search.run(state[None], self.evaluate, deadline=deadline)
        best = int(result.moves[0])
        return RootStatistics(best, result.roots.moves, result.visits, result.values)


@dataclass(frozen=True)
class TimedPlayer:
    """An AnalysingPlayer that stops an open-ended one after so many `seconds` of each move."""

    player: AnalysingPlayer
    seconds: float

    def __call__(self, states: States) -> Moves:
        return np.array([self.analyse(state).best for state in states], np.int64)

    def analyse(self, state: State, deadline: float = math.inf) -> RootStatistics:
        return self.player.analyse(state, min(deadline, time.monotonic() + self.seconds))


@dataclass(frozen=True)
class ReplayingPlayer:
    """A HistoryPlayer that plays in a `game` of its own, with the same moves as the match's."""

    game: Game
    player: Player

    def move_after(self, history: Sequence[int]) -> int:
        states = self.game.replay([])[None]
        for move in history:
            states = self.game.play(states, np.array([move]))
        return int(self.player(states)[0])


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


class Turn(NamedTuple):
    """A position in which a player is asked for one move."""

    game: Game
    state: State
    history: Sequence[int]  # the moves that led to it


def best_move(
    spec: PlayerSpec, turn: Turn, rng: Generator, on_progress: ProgressFn = no_progress
) -> int:
    """Returns the player's move, at its usual effort."""
    player = spec.player(turn.game, rng, on_progress)
    return int(choose_moves(player, turn.state[None], [turn.history])[0])


def move_at_depth(spec: PlayerSpec, turn: Turn, depth: int, rng: Generator) -> int:
    """Returns the player's move after `depth` plies, or `depth` times its usual simulations.

    Raises ValueError if `depth` is out of range for this player.
    """
    unit = 1 if spec.counts_plies else spec.effort
    max_depth = (MAX_MINIMAX_DEPTH if spec.counts_plies else MAX_SIMULATIONS) // unit
    if not 1 <= depth <= max_depth:
        raise ValueError(f"this agent takes a depth of 1 to {max_depth}")
    return best_move(spec.with_effort(depth * unit), turn, rng)


def move_in_time(spec: PlayerSpec, turn: Turn, seconds: float, rng: Generator) -> int:
    """Returns the player's move after searching for `seconds`. A forced move takes no time."""
    deadline = time.monotonic() + seconds - min(_REPLY_MARGIN_SECONDS, seconds / 2)
    if len(moves := turn.game.legal_moves(turn.state)) == 1:
        return moves[0]
    if spec.counts_plies:
        return _deepen(spec, turn, deadline, rng)
    player = spec.open_ended().player(turn.game, rng, no_progress)
    if isinstance(player, AnalysingPlayer):
        return player.analyse(turn.state, deadline).best
    return int(choose_moves(player, turn.state[None], [turn.history])[0])


class _OutOfTime(Exception):
    """Interrupts a search at its deadline."""


def _deepen(spec: PlayerSpec, turn: Turn, deadline: float, rng: Generator) -> int:
    """Returns the move of the deepest search that ends in time. The first is never interrupted."""

    def check_clock(work: int) -> None:
        if time.monotonic() >= deadline:
            raise _OutOfTime

    move = best_move(spec.with_effort(1), turn, rng)
    with contextlib.suppress(_OutOfTime):
        for depth in range(2, MAX_MINIMAX_DEPTH + 1):
            move = best_move(spec.with_effort(depth), turn, rng, check_clock)
    return move


class CandidateMove(NamedTuple):
    """A root move that a search tried."""

    move: int
    visits: int
    value: float | None  # for the side to move; None if it rests on too few playouts


def analyse_position(
    spec: PlayerSpec, turn: Turn, rng: Generator, on_progress: ProgressFn
) -> tuple[int, list[CandidateMove]]:
    """Returns the player's move at `turn`, and the moves that it tried, best first.

    There are none of those if the player keeps no statistics.
    """
    player = spec.player(turn.game, rng, on_progress)
    if not isinstance(player, AnalysingPlayer):
        return int(choose_moves(player, turn.state[None], [turn.history])[0]), []
    best, moves, visits, values = player.analyse(turn.state)
    enough = _MIN_PLAYOUTS if isinstance(spec, Baseline) else 1  # a network plays nothing out
    order = np.lexsort((-values, -visits, moves != best))
    return best, [
        CandidateMove(
            int(moves[n]), int(visits[n]), float(values[n]) if visits[n] >= enough else None
        )
        for n in order[visits[order] > 0]
    ]
