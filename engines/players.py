"""Players. Each chooses a move in every game of a batch."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np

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
from engines.search.gumbel import GumbelSearch
from engines.search.puct import PuctSearch
from engines.search.settings import SearchSettings
from engines.search.tree import Evaluator, RootStatistics, Search
from engines.stopwatch import ProgressFn, no_progress

Player: TypeAlias = Callable[[States], Moves]


@runtime_checkable
class AnalysingPlayer(Protocol):
    """A player that can say why."""

    def analyse(self, state: State) -> RootStatistics: ...


def random_player(game: Game, rng: np.random.Generator) -> Player:
    """Picks uniformly among the legal moves."""

    def choose(states: States) -> Moves:
        _, moves, offsets = game.positions(states)
        return moves[rng.integers(offsets[:-1], offsets[1:])]

    return choose


def greedy_player(
    game: Game, capture_values: Callable[[Positions], Floats], rng: np.random.Generator
) -> Player:
    """Picks uniformly among the moves that capture the most."""

    def choose(states: States) -> Moves:
        positions = game.positions(states)
        return positions.moves[
            ragged.random_argmax(capture_values(positions), positions.offsets, rng)
        ]

    return choose


@dataclass(frozen=True)
class SearchPlayer:
    """Plays the search's best move."""

    search: Search
    evaluate: Evaluator

    def __call__(self, states: States) -> Moves:
        search, evaluate = self.search, self.evaluate
        batches = (states[at : at + search.trees] for at in range(0, len(states), search.trees))
        return np.concatenate([search.search(batch, evaluate).moves for batch in batches])

    def analyse(self, state: State) -> RootStatistics:
        found = self.search.search(state[None], self.evaluate)
        return RootStatistics(int(found.moves[0]), found.roots.moves, found.visits, found.values)


# One move from a contender, to a given depth, by the clock, or with its reasons.

_MARGIN_SECONDS = 0.05  # for the reply to reach a referee
_MAX_GROWTH = 8  # a short search is a poor guide to the pace of a far longer one
_SAFETY = 0.8  # of the time left, what the next search plans to use
_SECOND_OPINION = UctBaseline(500)


class CandidateMove(NamedTuple):
    move: int
    share: float  # of the visits
    value: float  # for the side to move


class _OutOfTime(Exception):
    pass


def move_at_depth(
    player_spec: PlayerSpec, game: Game, state: State, depth: int, rng: np.random.Generator
) -> int:
    """Looks `depth` plies ahead, or searches `depth` times the usual simulations.

    Raises ValueError for a depth out of range.
    """
    unit = 1 if player_spec.counts_plies else player_spec.effort
    deepest = _most_effort(player_spec) // unit
    if not 1 <= depth <= deepest:
        raise ValueError(f"this agent takes a depth of 1 to {deepest}")
    return best_move(player_spec.with_effort(depth * unit), game, state, rng)


def move_in_time(
    player_spec: PlayerSpec, game: Game, state: State, seconds: float, rng: np.random.Generator
) -> int:
    """Searches ever harder, and plays by the last search to end. The first is never cut short."""
    started = time.monotonic()
    deadline = started + seconds - min(_MARGIN_SECONDS, seconds / 2)

    def watch_clock(work: int) -> None:
        if time.monotonic() >= deadline:
            raise _OutOfTime

    effort, move = 1, best_move(player_spec.with_effort(1), game, state, rng)
    has_choice = len(game.positions(state[None]).moves) > 1
    with contextlib.suppress(_OutOfTime):
        while has_choice:
            now = time.monotonic()
            growth = min(_MAX_GROWTH, _SAFETY * (deadline - now) / max(now - started, 1e-6))
            wanted = effort + 1 if player_spec.counts_plies else int(effort * growth)
            if min(wanted, _most_effort(player_spec)) <= effort:
                break
            effort, started = min(wanted, _most_effort(player_spec)), now
            move = best_move(player_spec.with_effort(effort), game, state, rng, watch_clock)
    return move


def best_move(
    player_spec: PlayerSpec,
    game: Game,
    state: State,
    rng: np.random.Generator,
    on_progress: ProgressFn = no_progress,
) -> int:
    return int(player_spec.player(game, rng, on_progress)(state[None])[0])


def analyse_position(
    player_spec: PlayerSpec,
    game: Game,
    state: State,
    rng: np.random.Generator,
    on_progress: ProgressFn,
) -> tuple[int, str | None, list[CandidateMove]]:
    """Its move, and the moves that a search tried, best first.

    If it keeps no such account, another player gives one, and that player's name comes between.
    """
    player = player_spec.player(game, rng, on_progress)
    judge = (
        player
        if isinstance(player, AnalysingPlayer)
        else _SECOND_OPINION.player(game, rng, on_progress)
    )
    assert isinstance(judge, AnalysingPlayer)
    best, moves, visits, values = judge.analyse(state)
    order = np.lexsort((-values, -visits, moves != best))
    tried = [
        CandidateMove(int(moves[n]), float(visits[n] / visits.sum()), float(values[n]))
        for n in order[visits[order] > 0]
    ]
    if judge is player:
        return best, None, tried
    return int(player(state[None])[0]), baseline_name(_SECOND_OPINION), tried


def _most_effort(player_spec: PlayerSpec) -> int:
    return MAX_MINIMAX_DEPTH if player_spec.counts_plies else MAX_SIMULATIONS


# The searches that a network can guide, by the names in their settings.

_SEARCHES: dict[str, type[PuctSearch | GumbelSearch]] = {"puct": PuctSearch, "gumbel": GumbelSearch}


def make_search(game: Game, settings: SearchSettings, *, trees: int) -> Search:
    return _SEARCHES[settings.search](game, settings, trees=trees)
