"""Each player against its definition, worked out with SciPy or plain NumPy."""

import numpy as np
import pytest

from engines.arena import Games, play_games
from engines.events import GameCounts
from engines.games.voronoi import VORONOI, plans
from engines.games.voronoi.rules import SCALE, is_occupied
from engines.player_specs import baseline_name
from engines.rng import new_rng_state
from engines.settings import declared_settings, settings_from
from engines.stopwatch import no_progress
from tests.engines.games.voronoi.oracles import scipy_cells, scipy_score, sites_of, state_of, xy
from tests.helpers import children

SLIDES = ["uct", "rave", "lgp", "rlgp", "depth_one", "bca", "db", "one_round"]
SLIDES += ["b_uct", "attack_b_uct", "aggressive_b_uct"]


def player(kind, game, seed=0, **settings):
    baseline = settings_from(VORONOI.baselines[kind], settings)
    return baseline.player(game, np.random.default_rng(seed), no_progress)


def random_position(count, seed, **rules):
    rules = {"game_length": 10, **rules}
    points = np.random.default_rng(seed).integers(1, SCALE, (count, 2))
    return VORONOI.game(rules), state_of(points, **rules)


def score(game, first, second, games):
    starts = game.start(games, np.random.default_rng(0))
    return GameCounts.of(*play_games(game, Games.starting_at(starts), first, second)).score


@pytest.mark.parametrize("kind", SLIDES)
@pytest.mark.parametrize(
    "rules",
    [
        {"game_length": 2},
        {"game_length": 7, "one_round": True, "discretisation": 5},
        {"game_length": 60, "discretisation": 2},
    ],
    ids=["shortest", "one round", "longest, on the smallest grid"],
)
def test_every_player_makes_only_legal_moves_on_any_grid(kind, rules):
    game = VORONOI.game(rules)
    players = [
        player(kind, game, simulations=40, noise=0, before_last_move=True),
        player(kind, game, simulations=1, noise=1, discretisation=3, last_move=False, lgp_a=1e5),
    ]
    states = game.start(2, np.random.default_rng(0))
    for ply in range(rules["game_length"]):
        moves = np.concatenate([players[(ply + row) % 2](states[[row]]) for row in (0, 1)])
        assert not any(map(is_occupied, states, moves))
        assert all(0 <= each <= 1 for move in moves for each in xy(move))
        states = game.play(states, moves)
    assert not np.isnan(game.status(states)[1]).any()


@pytest.mark.parametrize("kind", SLIDES)
def test_every_player_beats_random(kind):
    game = VORONOI.game({"discretisation": 10})
    assert score(game, player(kind, game, simulations=400), player("random", game), 60) > 0.75


@pytest.mark.parametrize("kind", VORONOI.baselines)
def test_a_name_gives_its_player_back(kind):
    changed = {"last_move": False, "before_last_move": True, "noise": 1e-7, "discretisation": 7}
    baseline = settings_from(VORONOI.baselines[kind], changed)
    assert VORONOI.baseline(baseline_name(baseline)) == baseline
    assert all(
        f"{key}=" in baseline_name(baseline)
        for key in changed.keys() & declared_settings(baseline).keys()
    )


@pytest.mark.parametrize("seed", range(6))
def test_bca_plays_the_centroid_of_the_other_sides_biggest_cell(seed):
    game, state = random_position(3 + seed, seed)
    areas, centroids = (each[seed % 2 :: 2] for each in scipy_cells(sites_of(state)))
    (move,) = player("bca", game)(state[None])
    assert xy(move) == pytest.approx(centroids[areas.argmax()], abs=1e-8)


@pytest.mark.parametrize("made", [3, 4])
def test_depth_one_takes_the_most_that_its_own_grid_offers(made):
    game, state = random_position(made, made)
    own = game.for_player({"discretisation": 6})
    gains = [(-1) ** made * scipy_score(child) for child in children(own, state)]
    (move,) = player("depth_one", game, discretisation=6)(state[None])
    assert move == own.positions(state[None]).moves[np.argmax(gains)]


@pytest.mark.parametrize("komi", [-1, 1], ids=["all lose", "all win"])
def test_the_last_move_takes_the_most(komi):
    game, state = random_position(9, 1, discretisation=8, komi=komi)
    scores = [scipy_score(child) for child in children(game, state)]
    best = game.positions(state[None]).moves[np.argmin(scores)]
    states = np.tile(state, (5, 1))
    assert set(player("uct", game, simulations=1)(states)) == {best}
    assert len(set(player("uct", game, simulations=1, last_move=False)(states))) > 1


@pytest.mark.parametrize("komi", [-1, 1], ids=["all win", "all lose"])
def test_the_move_before_it_keeps_the_most_against_the_best_reply(komi):
    game, state = random_position(2, 3, game_length=4, discretisation=4, komi=komi)
    worst = [min(map(scipy_score, children(game, child))) for child in children(game, state)]
    best = game.positions(state[None]).moves[np.argmax(worst)]
    assert player("db", game, before_last_move=True)(state[None]) == [best]


@pytest.mark.parametrize("length", [2, 7, 10, 18])
def test_db_ends_with_each_site_on_its_centroid_whatever_the_other_side_does(length):
    game = VORONOI.game({"game_length": length})
    players = [player("db", game, last_move=False), player("random", game)]
    states = game.start(4, np.random.default_rng(0))
    for ply in range(length):
        states = game.play(states, players[ply % 2](states))
    for state in states:
        assert scipy_cells(sites_of(state, 0))[1] == pytest.approx(sites_of(state, 0), abs=1e-4)


def test_lloyds_algorithm_balances_the_free_sites_around_fixed_ones():
    game, state = random_position(4, 5)
    rules, plan = game.kernels.rules, np.empty(5, np.int64)
    left = plans.plan_defence(
        rules, state, 0, plans.key_points(rules), new_rng_state(np.random.default_rng(0)), plan
    )
    sites = np.array([*sites_of(state, 0), *map(xy, plan[:left])])
    misses = np.linalg.norm(scipy_cells(sites)[1] - sites, axis=1)
    assert left == 3 and misses[2:].max() < 0.005 and misses[:2].max() > 0.03


def test_one_round_searches_as_seldom_as_will_win():
    rules = {"game_length": 10, "one_round": True}
    _, state = random_position(5, 4, **rules)

    def ending(kinds, komi=0):
        game, states = VORONOI.game({**rules, "komi": komi}), state[None]
        for kind in kinds:
            states = game.play(states, player(kind, game, last_move=False)(states))
        return scipy_score(states[0])

    scores = [ending(["depth_one"] * b + ["bca"] * (5 - b)) for b in range(6)]
    assert np.argmin(scores) > 0
    for komi in np.add(scores, 1e-6):  # Blue wins below it
        first = next(each for each in scores if each < komi)
        assert ending(["one_round"] * 5, komi) == pytest.approx(first)
    # With no win in sight it plans anew at each move, and may do better than its first plan.
    assert ending(["one_round"] * 5, -1) <= min(scores)


@pytest.mark.parametrize("kind", ["lgp", "rlgp"])
@pytest.mark.parametrize("simulations", [1, 5, 12, 40, 90, 300])
def test_lgp_next_tries_the_point_that_the_formula_rates_highest(kind, simulations):
    """It keeps sums up to date, and this works them out afresh."""
    game, state = random_position(3, 0, discretisation=9, komi=0.2)
    g, a, b = 0.7, 30.0, 50.0

    def root_after(count):
        baseline = settings_from(
            VORONOI.baselines[kind], {"simulations": count, "lgp_g": g, "lgp_a": a, "lgp_b": b}
        )
        search = baseline._main_player(game, np.random.default_rng(0), no_progress)
        search.best_move(state)
        return search.tree.edges[:81]

    before, after = root_after(simulations), root_after(simulations + 1)
    points, tried = np.array([xy(move) for move in before["move"]]), before["visits"] > 0
    squares, wins = (
        ((points[:, None] - points[tried]) ** 2).sum(2),
        (before["value"][tried] + 1) / 2,
    )
    ratings = np.exp(-a * squares) @ wins / np.exp(-a * squares).sum(1)
    ratings += g * (1 - np.exp(-b * squares)).prod(1)
    ratings[tried] = wins + np.sqrt(0.25 * np.log(simulations) / before["visits"][tried])
    (chosen,) = np.flatnonzero(after["visits"] - before["visits"])
    assert ratings[chosen] == pytest.approx(ratings.max(), abs=1e-6)


def playouts(kind, count, **settings):
    """The final states of searches of one simulation, from the start."""
    game = VORONOI.game({})
    baseline = settings_from(VORONOI.baselines[kind], {"simulations": 1, **settings})
    search = baseline._main_player(game, np.random.default_rng(0), no_progress)
    for state in game.start(count, np.random.default_rng(0)):
        search.best_move(state)
        yield search.tree.state.copy()


def key_point_offsets(sites):
    keys = np.array([xy(point) for point in plans.key_points(VORONOI.game({}).kernels.rules)[0, 0]])
    apart = np.abs(sites[:, None] - keys).max(2)
    return apart.min(1), apart.argmin(1)


def test_balanced_playouts_put_one_site_within_the_noise_of_each_key_point():
    found = [key_point_offsets(sites_of(state, 1)) for state in playouts("b_uct", 50, noise=0.04)]
    assert all(sorted(nearest) == [0, 1, 2, 3, 4] for _, nearest in found)
    assert 0.038 < max(apart.max() for apart, _ in found) <= 0.0401


def test_attacking_playouts_attack_with_the_chance_that_halves_for_each_move_left():
    def is_attack(sites, ply):
        areas, centroids = (each[1 - ply % 2 :: 2] for each in scipy_cells(sites[:ply]))
        return np.allclose(sites[ply], centroids[areas.argmax()], atol=1e-5)

    games = [sites_of(state) for state in playouts("attack_b_uct", 300)]
    shares = [np.mean([is_attack(sites, ply) for sites in games]) for ply in (9, 8, 7)]
    assert shares[0] == 1 and shares[1:] == pytest.approx([0.5, 0.25], abs=0.08)


def test_aggressive_playouts_leave_the_key_points_half_the_time():
    ends = playouts("aggressive_b_uct", 200, noise=0)
    has_left = [key_point_offsets(sites_of(state, 1))[0].max() > 1e-3 for state in ends]
    assert np.mean(has_left) == pytest.approx(0.5, abs=0.1)


def test_plans_in_the_tree_keep_its_moves_near_the_key_points():
    game = VORONOI.game({})
    starts = game.start(30, np.random.default_rng(0))

    def furthest(plans_in_tree):
        moves = player("b_uct", game, simulations=50, noise=0.02, plans_in_tree=plans_in_tree)(
            starts
        )
        return key_point_offsets(np.array([xy(move) for move in moves]))[0].max()

    assert furthest(True) <= 0.02 + 0.025 < 0.1 < furthest(False)
