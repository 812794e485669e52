"""The compiled interface between a game and everything that plays it.

A state is a flat int32 array, a move is an int64, and `rules` is a float64 array of settings and
data. Only the game knows what they mean: a move may pack a point of the plane, and the rules a
roster. There are two sides, 0 and 1. They need not alternate.

    reset(rules, state, seed)               writes a start position; `seed` deals what is random
    legal_moves(rules, state, moves) -> n   fills `moves` for an unfinished game; n is at least 1
    play(rules, state, move)                makes a legal move, in place
    side_to_move(state) -> 0 or 1
    outcome(rules, state) -> value          in [-1, 1] for side 0, or NaN while the game goes on
    heuristic(rules, state) -> value        a guess at an unfinished game's outcome, in (-1, 1)
    transform(state, moves, symmetry)       maps a state and its moves in place; 0 is the identity
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import float64, int32, int64, void

from engines.arrays import Moves, Rules, State
from engines.jit import address_of, caller, helper, kernel

UNFINISHED = np.nan

_RULES, _STATE, _MOVES = float64[::1], int32[::1], int64[::1]
_SIGNATURES = {
    "reset": void(_RULES, _STATE, int64),
    "legal_moves": int64(_RULES, _STATE, _MOVES),
    "play": void(_RULES, _STATE, int64),
    "side_to_move": int64(_STATE),
    "outcome": float64(_RULES, _STATE),
    "heuristic": float64(_RULES, _STATE),
    "transform": void(_STATE, _MOVES, int64),
}
_reset, _legal_moves, _play, _side_to_move, _outcome, _heuristic, _transform = map(
    caller, _SIGNATURES.values()
)


class Kernels(NamedTuple):
    """A game as compiled code sees it: its rules array, and the address of each kernel."""

    rules: Rules
    reset: int
    legal_moves: int
    play: int
    side_to_move: int
    outcome: int
    heuristic: int
    transform: int


@kernel
def no_symmetry(state: State, moves: Moves, symmetry: int) -> None:
    """Does nothing. This is the `transform` of a game whose only symmetry is the identity."""


def link(rules: Rules, *in_order: Callable[..., Any], **by_name: Callable[..., Any]) -> Kernels:
    """Compiles a game's kernels, ordered or named as in this module's docstring, with `rules`."""
    kernels = dict(zip(_SIGNATURES, in_order, strict=False)) | by_name
    return Kernels(rules, *(address_of(kernels[name], _SIGNATURES[name]) for name in _SIGNATURES))


# Compiled code calls a game through the helpers below.


@helper
def reset(game: Kernels, state: State, seed: int) -> None:
    _reset(game.reset, (game.rules, state, seed))


@helper
def legal_moves(game: Kernels, state: State, moves: Moves) -> int:
    count: int = _legal_moves(game.legal_moves, (game.rules, state, moves))
    return count


@helper
def play(game: Kernels, state: State, move: int) -> None:
    _play(game.play, (game.rules, state, move))


@helper
def side_to_move(game: Kernels, state: State) -> int:
    side: int = _side_to_move(game.side_to_move, (state,))
    return side


@helper
def outcome(game: Kernels, state: State) -> float:
    value: float = _outcome(game.outcome, (game.rules, state))
    return value


@helper
def heuristic(game: Kernels, state: State) -> float:
    value: float = _heuristic(game.heuristic, (game.rules, state))
    return value


@helper
def sign(game: Kernels, state: State) -> int:
    """Returns 1 if side 0 is to move, else -1, which turns side 0's value into the mover's."""
    return 1 - 2 * side_to_move(game, state)


@helper
def transform(game: Kernels, state: State, moves: Moves, symmetry: int) -> None:
    _transform(game.transform, (state, moves, symmetry))


@helper
def copy_state(source: State, target: State) -> None:
    """Copies `source` into the start of `target`."""
    for slot in range(len(source)):
        target[slot] = source[slot]
