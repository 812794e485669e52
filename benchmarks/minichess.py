"""Minichess self-play, beside pgx's Gardner chess under mctx's Gumbel search.

Each plays 256 games at once, with 16 simulations a move, and starts a new game for each that ends.
Both networks take 12 piece planes through four 3 × 3 convolutions of 32 filters, with batch norm
folded in, to a 1 × 1 policy of 49 planes and a pooled value. The peer is one compiled JAX function.
"""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import mctx
import numpy as np
import pgx
import torch
from jax import numpy as jnp
from pgx.experimental import auto_reset

from benchmarks.comparison import Comparison, measure_rates
from engines.alphazero import SelfPlaySettings
from engines.alphazero.self_play import SelfPlay
from engines.games.minichess import MINICHESS
from engines.nets import NetworkSettings
from engines.nets.model import CPU, untrained_model
from engines.search import SearchSettings
from engines.stopwatch import no_progress

_GAMES, _SIMULATIONS = 256, 16
_NETWORK = NetworkSettings(depth=4, filters=32)
_PLANES, _MOVE_PLANES = 12, 49


def compare() -> Iterator[Comparison]:
    """Yields our self-play's speed beside the peer's."""
    # JAX starts a thread for each core that it may use, so both run in a new, pinned process.
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            ours, theirs = process.submit(_measure).result()
    finally:
        os.sched_setaffinity(0, cores)
    what = "Minichess self-play simulations a CPU second"
    yield Comparison(what, ours, "pgx with mctx", theirs, min_ratio=10)


def _measure() -> list[float]:
    return measure_rates(_ours(), _pgx())


def _ours() -> Callable[[], int]:
    torch.manual_seed(0)
    evaluate = untrained_model(MINICHESS.encoding({}), _NETWORK, CPU).evaluator(no_progress)
    games = SelfPlay(
        MINICHESS.game({}),
        SelfPlaySettings(episodes=_GAMES, train_every=1),
        SearchSettings("gumbel", _SIMULATIONS),
        np.random.default_rng(0),
        games_at_once=_GAMES,
        typical_plies=1,  # so that all begin at once, as the peer's do
    )

    def play() -> int:
        before = games.plies
        games.play(evaluate)
        return (games.plies - before) * _GAMES * _SIMULATIONS

    return play


def _pgx() -> Callable[[], int]:
    env, network = pgx.make("gardner_chess"), _peer_network()

    def evaluate(states: Any) -> tuple[Any, Any]:
        logits, values = network(states.observation[..., :_PLANES])
        return jnp.where(states.legal_action_mask, logits, jnp.finfo(logits.dtype).min), values

    def step(parameters: None, key: Any, actions: Any, states: Any) -> Any:
        after = jax.vmap(env.step)(states, actions)
        (logits, values), is_live = evaluate(after), ~after.terminated
        rewards = after.rewards[jnp.arange(_GAMES), states.current_player]
        output = mctx.RecurrentFnOutput(
            reward=rewards, discount=-1.0 * is_live, prior_logits=logits, value=values * is_live
        )
        return output, after

    def ply(states: Any, key: Any) -> Any:
        key, search_key, reset_key = jax.random.split(key, 3)
        logits, values = evaluate(states)
        root = mctx.RootFnOutput(prior_logits=logits, value=values, embedding=states)
        illegal = ~states.legal_action_mask
        found = mctx.gumbel_muzero_policy(None, search_key, root, step, _SIMULATIONS, illegal)
        advance = jax.vmap(auto_reset(env.step, env.init))
        return advance(states, found.action, jax.random.split(reset_key, _GAMES)), key

    compiled, key = jax.jit(ply), jax.random.key(0)
    carried = jax.jit(jax.vmap(env.init))(jax.random.split(key, _GAMES)), key

    def play() -> int:
        nonlocal carried
        carried = jax.block_until_ready(compiled(*carried))
        return _GAMES * _SIMULATIONS

    return play


def _peer_network() -> Callable[[Any], tuple[Any, Any]]:
    rng, filters, width = np.random.default_rng(0), _NETWORK.filters, _NETWORK.head_width

    def layer(*shape: int) -> tuple[Any, Any]:
        weights = rng.normal(size=shape) / np.sqrt(np.prod(shape[:-1]))
        return jnp.asarray(weights, jnp.float32), jnp.asarray(rng.normal(size=shape[-1]) / 10)

    inputs = [_PLANES] + [filters] * (_NETWORK.depth - 1)
    trunk = [layer(3, 3, planes, filters) for planes in inputs]
    policy, hidden, value = layer(filters, _MOVE_PLANES), layer(2 * filters, width), layer(width, 1)

    def dense(inputs: Any, weights: tuple[Any, Any]) -> Any:
        return inputs @ weights[0] + weights[1]

    def forward(features: Any) -> tuple[Any, Any]:
        for weights, bias in trunk:
            features = jax.lax.conv_general_dilated(
                features, weights, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
            )
            features = jax.nn.relu(features + bias)
        pooled = jnp.concatenate([features.mean((1, 2)), features.max((1, 2))], 1)
        values = jnp.tanh(dense(jax.nn.relu(dense(pooled, hidden)), value))
        return dense(features, policy).reshape(len(features), -1), values[:, 0]

    return forward
