"""Alpha-beta minimax to a fixed depth, over the game's own heuristic.

The search keeps its stack in arrays and returns to Python every few milliseconds, so that a deep
search can be timed and interrupted. A frame's values are from the view of its side to move.
"""

from typing import Any, NamedTuple

import numpy as np

from engines.arrays import Moves, Records, State, States
from engines.games import kernels
from engines.games.game import Game
from engines.games.kernels import Kernels
from engines.jit import helper, kernel
from engines.stopwatch import ProgressFn

_FRAME = np.dtype(
    [
        ("alpha", np.float64),  # the side to move can get this much ...
        ("beta", np.float64),  # ... and the other side will not allow this much
        ("sign", np.int64),  # 1 with side 0 to move, else -1
        ("count", np.int64),  # of legal moves
        ("tried", np.int64),  # how many of them have been searched
        ("best", np.int64),  # the move that last raised alpha
    ]
)
_DONE = -1
_STEPS_PER_CALL = 20_000
_DISCOUNT = 1e-6  # for each ply, so that quicker wins and slower losses score better


class _Stack(NamedTuple):
    """The search's state between calls, with a row for each level."""

    frames: Records  # _FRAME [depth]
    states: States  # [depth + 1, state_size]
    moves: Moves  # [depth, max_moves]


def minimax(
    game: Game, states: States, depth: int, rng: np.random.Generator, on_progress: ProgressFn
) -> Moves:
    """Returns the best move in each of `states`, looking `depth` plies ahead.

    Every game must be unfinished. Equally good moves are equally likely.
    """
    stack = _Stack(
        np.zeros(depth, _FRAME),
        np.empty((depth + 1, game.state_size), np.int32),
        np.empty((depth, game.max_moves), np.int64),
    )
    chosen = np.empty(len(states), np.int64)
    for row, state in enumerate(states):
        rng.shuffle(stack.moves[0, : _start(game.kernels, stack, state)])
        level = 0
        while level != _DONE:
            level = _search(game.kernels, stack, level)
            on_progress(0)
        chosen[row] = stack.frames["best"][0]
    return chosen


@kernel
def _start(game: Kernels, stack: _Stack, state: State) -> int:
    """Puts `state` at the root, and returns its number of legal moves."""
    kernels.copy_state(state, stack.states[0])
    return _push_frame(game, stack, 0, -np.inf, np.inf)


@kernel
def _search(game: Kernels, stack: _Stack, level: int) -> int:
    """Resumes the search at `level`, and returns the level at which it paused, or _DONE."""
    frames, states, moves = stack
    for _ in range(_STEPS_PER_CALL):
        frame = frames[level]
        if frame["tried"] == frame["count"] or frame["alpha"] >= frame["beta"]:
            level -= 1
            if level == _DONE:
                break
            _record_value(frames[level], moves[level], frame["sign"] * frame["alpha"])
            continue
        child = states[level + 1]
        kernels.copy_state(states[level], child)
        kernels.play(game, child, moves[level, frame["tried"]])
        outcome = kernels.outcome(game, child)
        if not np.isnan(outcome):
            _record_value(frame, moves[level], outcome * (1 - _DISCOUNT * level))
        elif level + 1 == len(frames):
            _record_value(frame, moves[level], kernels.heuristic(game, child))
        else:
            level += 1
            if kernels.sign(game, child) == frame["sign"]:
                _push_frame(game, stack, level, frame["alpha"], frame["beta"])
            else:
                _push_frame(game, stack, level, -frame["beta"], -frame["alpha"])
    return level


@helper
def _push_frame(game: Kernels, stack: _Stack, level: int, alpha: float, beta: float) -> int:
    """Starts the frame for the state at `level`, and returns its number of legal moves."""
    frame, state = stack.frames[level], stack.states[level]
    count = kernels.legal_moves(game, state, stack.moves[level])
    frame["alpha"], frame["beta"], frame["sign"] = alpha, beta, kernels.sign(game, state)
    frame["count"], frame["tried"] = count, 0
    return count


@helper
def _record_value(frame: Any, moves: Moves, value: float) -> None:
    """Finishes the move that `frame` was trying, whose `value` is for side 0."""
    if frame["sign"] * value > frame["alpha"]:
        frame["alpha"], frame["best"] = frame["sign"] * value, moves[frame["tried"]]
    frame["tried"] += 1
