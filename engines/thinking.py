"""One move from a contender, to a given depth, by the clock, or with its reasons."""

import contextlib
import time
from typing import NamedTuple

import numpy as np

from engines.arrays import State
from engines.contenders import MAX_MINIMAX_DEPTH, MAX_SIMULATIONS, Contender, Uct, name_of
from engines.games.game import Game
from engines.players import Weigher
from engines.stopwatch import Pulse, no_pulse

_MARGIN_SECONDS = 0.05  # for the reply to reach a referee
_MAX_GROWTH = 8  # a short search is a poor guide to the pace of a far longer one
_SAFETY = 0.8  # of the time left, what the next search plans to use
_SECOND_OPINION = Uct(500)


class Candidate(NamedTuple):
    move: int
    share: float  # of the visits
    value: float  # for the side to move


class _OutOfTime(Exception):
    pass


def move_at_depth(
    contender: Contender, game: Game, state: State, depth: int, rng: np.random.Generator
) -> int:
    """Looks `depth` plies ahead, or searches `depth` times the usual simulations.

    Raises ValueError for a depth out of range.
    """
    unit = 1 if contender.counts_plies else contender.effort
    deepest = _most_effort(contender) // unit
    if not 1 <= depth <= deepest:
        raise ValueError(f"this agent takes a depth of 1 to {deepest}")
    return best_move(contender.with_effort(depth * unit), game, state, rng)


def move_in_time(
    contender: Contender, game: Game, state: State, seconds: float, rng: np.random.Generator
) -> int:
    """Searches ever harder, and plays by the last search to end. The first is never cut short."""
    started = time.monotonic()
    deadline = started + seconds - min(_MARGIN_SECONDS, seconds / 2)

    def watch_clock(work: int) -> None:
        if time.monotonic() >= deadline:
            raise _OutOfTime

    effort, move = 1, best_move(contender.with_effort(1), game, state, rng)
    has_choice = len(game.positions(state[None]).moves) > 1
    with contextlib.suppress(_OutOfTime):
        while has_choice:
            now = time.monotonic()
            growth = min(_MAX_GROWTH, _SAFETY * (deadline - now) / max(now - started, 1e-6))
            wanted = effort + 1 if contender.counts_plies else int(effort * growth)
            if min(wanted, _most_effort(contender)) <= effort:
                break
            effort, started = min(wanted, _most_effort(contender)), now
            move = best_move(contender.with_effort(effort), game, state, rng, watch_clock)
    return move


def best_move(
    contender: Contender,
    game: Game,
    state: State,
    rng: np.random.Generator,
    pulse: Pulse = no_pulse,
) -> int:
    return int(contender.player(game, rng, pulse)(state[None])[0])


def considered(
    contender: Contender, game: Game, state: State, rng: np.random.Generator, pulse: Pulse
) -> tuple[int, str | None, list[Candidate]]:
    """Its move, and the moves that a search tried, best first.

    If it keeps no such account, another player gives one, and that player's name comes between.
    """
    player = contender.player(game, rng, pulse)
    judge = player if isinstance(player, Weigher) else _SECOND_OPINION.player(game, rng, pulse)
    assert isinstance(judge, Weigher)
    best, moves, visits, values = judge.weigh(state)
    order = np.lexsort((-values, -visits, moves != best))
    tried = [
        Candidate(int(moves[n]), float(visits[n] / visits.sum()), float(values[n]))
        for n in order[visits[order] > 0]
    ]
    if judge is player:
        return best, None, tried
    return int(player(state[None])[0]), name_of(_SECOND_OPINION), tried


def _most_effort(contender: Contender) -> int:
    return MAX_MINIMAX_DEPTH if contender.counts_plies else MAX_SIMULATIONS
