"""Gumbel search beside mctx, on a made-up game whose rules and evaluator cost next to nothing.

A position is a number, and tables give its priors, its value and where each move leads. The two
searches must agree, or their speeds would mean nothing.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import mctx
import numba
import numpy as np
from scipy.special import softmax

from benchmarks.comparison import Comparison, measure_rates
from engines.arrays import Floats, Indices, Moves, Rules, State
from engines.games.game import Game, Positions
from engines.games.hive import HIVE
from engines.games.kernels import UNFINISHED, link
from engines.search import SearchSettings
from engines.search.guided import GumbelSearch

_POSITIONS, _MOVES, _GAMES, _SIMULATIONS = 4096, 57, 128, 32
_NUMBER, _SIDE = range(2)
_COMPILED: dict[str, Any] = {}  # a game holds only its kernels' addresses


def compare() -> Iterator[Comparison]:
    """Yields how well our Gumbel policies agree with mctx's, and the two searches' speeds."""
    rng = np.random.default_rng(0)
    successors = rng.integers(_POSITIONS, size=(_POSITIONS, _MOVES))
    logits = rng.normal(size=(_POSITIONS, _MOVES)).astype(np.float32)
    values = rng.uniform(-1, 1, _POSITIONS).astype(np.float32)
    searches = [search(successors, logits, values) for search in (_ours, _mctx)]

    # Rounding in float32 may tip a near tie, and the trees then part ways.
    agreeing = np.isclose(searches[0](), searches[1](), atol=1e-4).all(axis=1).sum()
    yield Comparison(
        "Gumbel policies equal to mctx's", agreeing, "those compared", _GAMES, min_ratio=0.98
    )

    def timed(search: Any) -> Any:
        return lambda: sum(len(search()) * _SIMULATIONS for _ in range(20))

    ours, theirs = measure_rates(*map(timed, searches))
    yield Comparison("Gumbel simulations a CPU second", ours, "mctx", theirs)


def _ours(successors: Indices, logits: Floats, values: Floats) -> Any:
    priors = softmax(logits, axis=1)
    search = GumbelSearch(
        _game(successors), SearchSettings(simulations=_SIMULATIONS), batch_size=_GAMES
    )
    roots = np.array([[number, 0] for number in range(_GAMES)], np.int32)

    def evaluate(positions: Positions) -> tuple[Floats, Floats]:
        numbers = positions.states[:, _NUMBER]
        return priors[numbers].ravel(), values[numbers]

    return lambda: search.run(roots, evaluate).policies.reshape(_GAMES, _MOVES)


def _mctx(*tables: Indices | Floats) -> Any:
    successors, logits, values = map(jax.numpy.asarray, tables)
    root = mctx.RootFnOutput(
        prior_logits=logits[:_GAMES], value=values[:_GAMES], embedding=jax.numpy.arange(_GAMES)
    )

    def step(parameters: None, key: Any, moves: Any, numbers: Any) -> Any:
        after, ones = successors[numbers, moves], jax.numpy.ones(_GAMES)
        output = mctx.RecurrentFnOutput(
            reward=0 * ones, discount=-ones, prior_logits=logits[after], value=values[after]
        )
        return output, after

    def policies(root: Any) -> Any:
        key = jax.random.key(0)
        found = mctx.gumbel_muzero_policy(None, key, root, step, _SIMULATIONS, gumbel_scale=0)
        return found.action_weights

    compiled = jax.jit(policies)
    return lambda: np.asarray(compiled(root))


def _game(successors: Indices) -> Game:
    def legal_moves(rules: Rules, state: State, moves: Moves) -> int:
        for move in range(_MOVES):
            moves[move] = move
        return _MOVES

    def play(rules: Rules, state: State, move: int) -> None:
        state[_NUMBER] = rules[state[_NUMBER] * _MOVES + move]
        state[_SIDE] ^= 1

    sources = {
        "reset": lambda rules, state, seed: None,
        "legal_moves": legal_moves,
        "play": play,
        "side_to_move": lambda state: np.int64(state[_SIDE]),
        "outcome": lambda rules, state: UNFINISHED,
        "heuristic": lambda rules, state: 0.0,
        "transform": lambda state, moves, symmetry: None,
    }
    _COMPILED.update({name: numba.njit(source) for name, source in sources.items()})
    kernels = link(successors.astype(float).ravel(), **_COMPILED)
    return replace(HIVE.game({}), kernels=kernels, state_size=2, max_moves=_MOVES)
