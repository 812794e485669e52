"""UCT, minimax and random playouts, against exact answers."""

import functools

import numpy as np
import pytest

from engines.games.hive import HIVE
from engines.player_specs import (
    MinimaxBaseline,
    RandomBaseline,
    RaveBaseline,
    UctBaseline,
    baseline_name,
)
from engines.search import minimax, uct
from engines.search.uct import MAX_PLAYOUT_PLIES, play_out
from engines.stopwatch import no_progress
from tests.engines.heuristics import heuristic
from tests.engines.toy_game import piles, sticks
from tests.helpers import children, random_game


def choose(baseline, game, states, on_progress=no_progress):
    return baseline.player(game, np.random.default_rng(0), on_progress)(states)


def plain_minimax(game, state, depth):
    (side,), (outcome,) = game.status(state[None])
    if not np.isnan(outcome):
        return outcome
    if depth == 0:
        return heuristic(game.kernels, state)
    values = [plain_minimax(game, child, depth - 1) for child in children(game, state)]
    return min(values) if side else max(values)


def assert_optimal(game, states, moves, depth):
    for state, after in zip(states, game.play(states, moves), strict=True):
        assert plain_minimax(game, after, depth - 1) == plain_minimax(game, state, depth)


@pytest.mark.parametrize("depth", range(1, 8))
@pytest.mark.parametrize("again", [False, True])
def test_pruning_changes_no_value(again, depth):
    game = sticks(again=again)
    states = np.concatenate([piles(*range(1, 20), side=side) for side in (0, 1)])
    assert_optimal(game, states, choose(MinimaxBaseline(depth), game, states), depth)


def test_minimax_is_exact_in_hive():
    game = HIVE.game({"max_plies": 31, "at_limit": "graded"})
    states = random_game(game, 3, 30)[[9, 16, 23, 29, 30]]
    assert_optimal(game, states, choose(MinimaxBaseline(2), game, states), 2)


def test_a_long_search_pauses_and_goes_on_where_it_was():
    game, reports = HIVE.game({}), []
    states = random_game(game, 3, 30)[-1:]
    (move,) = choose(MinimaxBaseline(5), game, states, reports.append)
    assert len(reports) > 2

    def value(state, depth):  # of a line that both sides play by the compiled search
        if depth == 0 or not np.isnan(game.status(state)[1][0]):
            return plain_minimax(game, state[0], 0)
        best = minimax.minimax(game, state, depth, rng, no_progress)
        return value(game.play(state, best), depth - 1)

    rng = np.random.default_rng(1)
    values = [value(child[None], 4) for child in children(game, states[0])]
    assert values[game.positions(states).moves.tolist().index(move)] == max(values) > min(values)


def test_minimax_takes_the_quickest_win_and_picks_at_random_among_equals():
    assert set(choose(MinimaxBaseline(6), sticks(again=True), piles(*[2] * 30))) == {2}
    game = HIVE.game({})
    moves = choose(MinimaxBaseline(2), game, game.start(400, np.random.default_rng(0)))
    assert np.unique(moves, return_counts=True)[1] == pytest.approx([100] * 4, abs=30)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize(
    "baseline", [UctBaseline(2000), RaveBaseline(2000, rave_k=10)], ids=baseline_name
)
def test_uct_plays_a_solved_game_perfectly(baseline, again, side):
    game, states = sticks(again=again), piles(*range(1, 10), side=side)
    assert_optimal(game, states, choose(baseline, game, states), 10)


def test_rave_credits_each_move_that_the_side_made_once_a_playout():
    game, (state,), k = sticks(again=True), piles(9), 30.0
    credits = {1: [], 2: []}
    for simulations in range(1, 40):  # the same seed, so each search is the last and one more
        search = RaveBaseline(simulations, rave_k=k).player(
            game, np.random.default_rng(0), no_progress
        )
        search.best_move(state)
        steps = search.tree.path[
            : np.searchsorted(search.tree.path["move"][:9].clip(1, 2).cumsum(), 9) + 1
        ]
        for move in set(steps["move"][steps["sign"] == 1]):
            credits[move].append(game.status(search.tree.state[None])[1][0])
    for edge in search.tree.edges[:2]:
        beta = (edge["visits"] / (k + edge["visits"])) ** 0.5
        blend = beta * edge["total"] / edge["visits"] + (1 - beta) * np.mean(credits[edge["move"]])
        assert edge["value"] == pytest.approx(blend, abs=1e-6)
        assert edge["visits"] < edge["amaf_visits"] == len(credits[edge["move"]])


def test_a_tree_that_is_full_stops_growing_and_goes_on_searching(monkeypatch):
    monkeypatch.setattr(uct, "_MAX_EDGES", 7)
    game = sticks(again=False)
    search = UctBaseline(500).player(game, np.random.default_rng(0), no_progress)
    assert search.best_move(piles(5)[0]) == 2
    assert search.tree.size[0] == 3 and search.tree.nodes[0]["visits"] == 500


def test_uct_with_few_playouts_favours_no_part_of_the_move_list():
    game = HIVE.game({"max_plies": 3})
    moves = choose(UctBaseline(2), game, game.start(400, np.random.default_rng(0)))
    assert np.unique(moves, return_counts=True)[1] == pytest.approx([100] * 4, abs=30)


@pytest.mark.parametrize("side", [0, 1])
def test_playouts_average_to_the_exact_value_of_random_play(side):
    game = sticks(again=True)

    @functools.cache
    def exact(*state):
        (outcome,) = game.status(np.int32([state]))[1]
        following = children(game, np.int32(state))
        return np.mean([exact(*child) for child in following]) if len(following) else outcome

    states = piles(*[5] * 40_000, side=side)
    values, _ = play_out(game, states, np.random.default_rng(0))
    assert values.mean() == pytest.approx((1 - 2 * side) * exact(*states[0]), abs=0.015)
    assert np.all(states[:, 0] == 5)


def test_a_playout_that_will_not_end_is_a_draw():
    values, moves = play_out(sticks(again=False), piles(10**6), np.random.default_rng(0))
    assert (values.tolist(), moves) == ([0], MAX_PLAYOUT_PLIES)


@pytest.mark.parametrize(
    "baseline",
    [
        RandomBaseline(),
        UctBaseline(),
        UctBaseline(5, 1e-7),
        RaveBaseline(rave_k=2.5),
        MinimaxBaseline(3),
    ],
)
def test_a_name_gives_its_opponent_back(baseline):
    assert HIVE.baseline(baseline_name(baseline)) == baseline
