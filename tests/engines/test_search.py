import itertools
import types

import numpy as np
import pytest

from engines import ragged
from engines.games.hive import HIVE
from engines.players import SearchPlayer
from engines.search import SEARCHES, SearchSettings, guided
from engines.search.guided import make_search, with_noise
from tests.engines.toy_game import know_nothing, piles, sticks
from tests.helpers import children, labelled_positions, random_game

both_searches = pytest.mark.parametrize("kind", SEARCHES)


def build(kind, game, batch_size, **settings):
    return make_search(game, SearchSettings(search=kind, **settings), batch_size=batch_size)


def solve(game, state, depth):
    """The value for side 0 by plain minimax, where a game unfinished at `depth` counts as 0."""
    (side,), (outcome,) = game.status(state[None])
    if not np.isnan(outcome) or depth == 0:
        return np.nan_to_num(outcome)
    values = [solve(game, child, depth - 1) for child in children(game, state)]
    return min(values) if side else max(values)


def best_moves(kind, game, states, simulations):
    search = build(kind, game, 3, simulations=simulations, c_puct=2, considered_moves=256)
    return SearchPlayer(search, know_nothing)(states)  # with fewer trees than games


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("again", [False, True])
@both_searches
def test_search_finds_every_forced_win_of_a_solved_game(kind, again, side):
    game, won = sticks(again=again), 1 - 2 * side
    states = np.array([s for s in piles(*range(1, 9), side=side) if solve(game, s, 9) == won])
    assert len(states) >= 5
    after = game.play(states, best_moves(kind, game, states, 500))
    assert [solve(game, state, 9) for state in after] == [won] * len(states)


@both_searches
def test_search_surrounds_the_queen_when_it_can(kind):
    game = HIVE.game({})
    won = [p["game_string"] for p in labelled_positions("hive") if p["tag"] == "win"]
    states = []
    for text in won:
        state = game.notation.parse_position(game, "Base")
        for move in text.split(";")[3:-1]:
            state = game.play(state[None], np.array([game.notation.parse_move(game, state, move)]))[
                0
            ]
        if solve(game, state, 1) == 1 - 2 * game.status(state[None])[0][0]:
            states.append(state)
    assert len(states) >= 4
    states = np.array(states)
    outcomes = game.status(game.play(states, best_moves(kind, game, states, 400)))[1]
    assert np.array_equal(outcomes, 1 - 2 * game.status(states)[0])


@both_searches
def test_every_simulation_visits_one_root_move_whatever_else_is_in_the_batch(kind):
    game = HIVE.game({"max_plies": 31})
    states = random_game(game, 0, 30)
    search = build(kind, game, len(states), simulations=40, c_puct=1)
    together = search.run(states, know_nothing)
    assert np.all(np.add.reduceat(together.visits, together.roots.offsets[:-1]) == 40)
    alone = [search.run(state[None], know_nothing).visits for state in states]
    assert np.array_equal(together.visits, np.concatenate(alone))


def test_visits_follow_the_priors_when_values_are_equal():
    def biased(positions):
        return np.tile(np.float32([0.75, 0.25]), len(positions.states)), know_nothing(positions)[1]

    found = build("puct", sticks(again=False), 1, simulations=98, c_puct=1).run(piles(1000), biased)
    assert found.visits.tolist() == [74, 24]  # the maximum of P / (1 + n) evens out 75 : 25


@both_searches
def test_finished_games_are_never_evaluated(kind):
    seen = []

    def watch(positions):
        seen.extend(positions.states[:, 0])
        return know_nothing(positions)

    search = build(kind, sticks(again=False), 2, simulations=50, c_puct=1)
    search.run(piles(1, 3), watch)
    assert sorted(seen) == [1, 1, 1, 2, 3]
    with pytest.raises(ValueError, match="finished"):
        search.run(piles(0), watch)


def test_root_noise_is_a_dirichlet_mixture():
    offsets, priors = np.arange(0, 40_001, 4), np.tile(np.float32([1, 0, 0, 0]), 10_000)
    settings = SearchSettings(noise_fraction=0.25, noise_alpha=0.5)
    mixed = with_noise(priors, offsets, settings, np.random.default_rng(0)).reshape(-1, 4)
    np.testing.assert_allclose(mixed.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(mixed.mean(axis=0), [0.8125, 0.0625, 0.0625, 0.0625], atol=0.003)
    assert mixed[:, 1].var() == pytest.approx(0.25**2 * 3 / 16 / 3, rel=0.05)


def test_ragged_rows_are_sampled_by_weight_and_gathered_in_order():
    weights, offsets = np.tile([0.0, 1, 3], 10_000), np.arange(0, 30_001, 3)
    drawn = ragged.sample(weights, offsets, np.random.default_rng(0)) % 3
    np.testing.assert_allclose(np.bincount(drawn) / 10_000, [0, 0.25, 0.75], atol=0.015)
    assert ragged.entry_indices(np.array([0, 2, 3, 6]), np.array([2, 0])).tolist() == [
        3,
        4,
        5,
        0,
        1,
    ]


@pytest.mark.parametrize("again", [False, True])
@both_searches
def test_a_solver_gives_each_move_of_a_small_game_its_exact_value(kind, again):
    game, states = sticks(again=again), piles(*range(1, 9))
    found = build(kind, game, 8, simulations=600, solver=True).run(states, know_nothing)
    exact = np.array([solve(game, child, 9) for state in states for child in children(game, state)])
    wins = ragged.row_maxima(exact, found.roots.offsets)[found.choices]
    assert np.array_equal(exact[found.choices], wins)
    np.testing.assert_allclose(found.values[found.choices], wins, atol=1e-3)


@both_searches
def test_a_solver_plays_a_proven_win_that_has_had_few_visits(kind):
    def misjudges(positions):  # it thinks that whoever is to move loses
        priors = np.where(positions.moves == 1, 0.6, 0.4).astype(np.float32)
        return priors, np.full(len(positions.states), -1, np.float32)

    game, states = sticks(again=True), piles(3)  # two and then one wins
    found = build(kind, game, 1, simulations=12, solver=True).run(states, misjudges)
    assert found.moves.tolist() == [2] and found.values[found.choices] > 0.999


def test_a_search_ends_at_its_deadline_or_when_its_tree_is_full(monkeypatch):
    game, ticks = sticks(again=False), itertools.count(1)
    monkeypatch.setattr(guided, "time", types.SimpleNamespace(monotonic=lambda: next(ticks)))
    found = build("puct", game, 1, simulations=9999).run(piles(999), know_nothing, deadline=70)
    assert found.visits.sum() == 70
    monkeypatch.setattr(guided, "_MAX_EDGES", 100)
    assert build("puct", game, 1, simulations=9999).run(piles(999), know_nothing).visits.sum() == 49
