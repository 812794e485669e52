"""What search and training rely on, for every game and every encoding."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engines import ragged
from engines.arrays import Buffers
from engines.games import GAMES
from engines.games.checks import CONTRACT_CHECKS
from engines.games.spec import CellShape, EncodingShape, GridShape
from engines.settings import declared_settings
from tests.engines.heuristics import heuristic
from tests.helpers import random_game

seeds = st.integers(0, 2**32)


def encodings(kind):
    for name, spec in GAMES.items():
        axes = {
            k: s.choices for k, s in declared_settings(spec.encoding_settings).items() if s.choices
        }
        for values in itertools.product(*axes.values()):
            chosen = dict(zip(axes, values, strict=True))
            if isinstance(spec.shape(chosen), kind):
                yield pytest.param(spec, chosen, id="-".join([name, *values]))


every_game = pytest.mark.parametrize("spec", GAMES.values(), ids=GAMES)
every_encoding, every_grid, every_cell_list = (
    pytest.mark.parametrize(("spec", "values"), list(encodings(kind)))
    for kind in (EncodingShape, GridShape, CellShape)
)


@every_game
@pytest.mark.parametrize("rule", CONTRACT_CHECKS)
@given(seed=seeds)
def test_what_check_holds_any_game_to(spec, rule, seed):
    assert CONTRACT_CHECKS[rule](spec, spec.game({}), np.random.default_rng(seed))


@every_game
def test_games_end_soon_and_then_have_no_moves(spec):
    game, rng = spec.game({}), np.random.default_rng(0)
    states = game.start(50, rng)
    for _ in range(10 * spec.typical_plies({})):
        live = np.isnan(game.status(states)[1])
        _, moves, offsets = game.positions(states[live])
        states[live] = game.play(states[live], moves[rng.integers(offsets[:-1], offsets[1:])])
    assert len(game.positions(states).moves) == 0


@every_game
def test_the_symmetries_differ_and_the_first_is_the_identity(spec):
    game = spec.game({})
    states = np.repeat(random_game(game, 0, 30)[-1:], game.symmetries, axis=0)
    mapped = game.transform(game.positions(states), np.arange(game.symmetries)).states
    assert np.array_equal(mapped[0], states[0])
    assert len(np.unique(mapped, axis=0)) == game.symmetries


@every_grid
@given(seed=seeds)
def test_moves_that_do_not_overflow_have_distinct_actions(spec, values, seed):
    game, encoding = spec.game({}), spec.encoding(values)
    positions = game.positions(random_game(game, seed, 120))
    encoded, shape = encoding.encode(positions, Buffers()), encoding.shape
    assert encoded.planes.shape[1:] == (shape.height, shape.width, shape.planes)
    assert encoded.features.shape == (len(positions.states), shape.features)
    assert np.array_equal(
        encoded.rows, ragged.repeat_rows(np.arange(len(positions.states)), positions.offsets)
    )
    assert 0 <= encoded.cells.min() <= encoded.cells.max() < shape.height * shape.width
    for cells, columns, size in [
        (np.zeros_like(encoded.cells), encoded.actions, shape.actions),
        (encoded.cells, encoded.action_planes, shape.action_planes),
    ]:
        assert 0 <= columns.min() <= columns.max() < size
        logits = np.stack([encoded.rows, cells, columns], axis=1)[columns != size - 1]
        assert len(np.unique(logits, axis=0)) == len(logits) > len(columns) / 2


@every_grid
@given(seed=seeds)
def test_each_symmetry_carries_position_and_policy_together(spec, values, seed):
    """A policy that follows the mapped moves lands on the actions of the mapped position's own."""
    game, encoding = spec.game({}), spec.encoding(values)
    states = np.repeat(random_game(game, seed, seed % 100)[-1:], game.symmetries, axis=0)
    carried = game.transform(game.positions(states), np.arange(game.symmetries))
    afresh = game.positions(carried.states)

    def targets(positions):
        encoded = encoding.encode(positions, Buffers())
        planes, features, *logits = encoded
        return planes.tolist(), features.tolist(), set(zip(positions.moves, *logits, strict=True))

    assert targets(carried) == targets(afresh)


@every_game
@given(seed=seeds)
def test_the_heuristic_stays_inside_the_results_and_ignores_symmetry(spec, seed):
    game, rng = spec.game({}), np.random.default_rng(seed)
    positions = game.positions(random_game(game, seed, 100))
    mapped = game.transform(positions, rng.integers(game.symmetries, size=len(positions.states)))
    values = [heuristic(game.kernels, state) for state in positions.states]
    images = [heuristic(game.kernels, state) for state in mapped.states]
    assert values == pytest.approx(images, rel=0, abs=1e-14)  # areas are summed in another order
    assert -1 < min(values) <= max(values) < 1


@every_encoding
def test_what_a_buffer_held_before_leaves_no_trace(spec, values):
    game, encoding, buffers = spec.game({}), spec.encoding(values), Buffers()
    for seed, plies in enumerate([5, 90, 40, 0]):
        positions = game.positions(random_game(game, seed, plies))
        reused, fresh = encoding.encode(positions, buffers), encoding.encode(positions, Buffers())
        assert all(map(np.array_equal, reused, fresh))


@every_cell_list
@given(seed=seeds)
def test_cells_are_linked_both_ways_and_moves_read_their_own_position(spec, values, seed):
    game, encoding = spec.game({}), spec.encoding(values)
    positions = game.positions(random_game(game, seed, 120))
    encoded, shape = encoding.encode(positions, Buffers()), encoding.shape
    cells = np.arange(len(encoded.features))
    pools = np.arange(len(positions.states) * shape.pools)
    assert np.array_equal(encoded.cell_pools, ragged.repeat_rows(pools, encoded.pool_offsets))
    owners, sources = (
        encoded.cell_pools // shape.pools,
        ragged.repeat_rows(cells, encoded.link_offsets),
    )
    links = list(zip(sources.tolist(), encoded.neighbours.tolist(), strict=True))
    assert sorted(links) == sorted((end, start) for start, end in set(links))
    assert np.array_equal(owners[sources], owners[encoded.neighbours])
    for outputs in (encoded.departures, encoded.arrivals):
        assert np.array_equal(owners[outputs // shape.action_planes], encoded.rows)
    reads = np.stack([encoded.departures, encoded.arrivals], axis=1)
    assert len(np.unique(reads, axis=0)) == len(positions.moves)
