import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engines.arrays import Buffers
from engines.games.display import NotationError
from engines.games.game import perft
from engines.games.voronoi import VORONOI
from engines.games.voronoi.rules import SCALE, grid_points
from tests.engines.games.voronoi.oracles import (
    cells_of,
    exact_areas,
    scipy_cells,
    scipy_score,
    sites_of,
    state_of,
)

HALF = SCALE // 2
anywhere = st.integers(0, SCALE)
# Each of these makes ties: the edges, a coarse lattice, and a billionth to either side of both.
awkward = st.builds(
    lambda line, off: min(max(line * SCALE // 4 + off, 0), SCALE),
    st.integers(0, 4),
    st.integers(-1, 1),
)


def position(text, **rules):
    game = VORONOI.game(rules)
    return game, game.notation.parse_position(game, text)


@settings(max_examples=200)
@given(seed=st.integers(0, 2**32), count=st.integers(1, 60))
def test_areas_and_centroids_agree_with_scipy(seed, count):
    points = np.random.default_rng(seed).integers(1, SCALE, (count, 2))
    (areas, centroids), theirs = cells_of(state_of(points)), scipy_cells(points / SCALE)
    assert areas.sum() == pytest.approx(1, abs=1e-12)
    assert areas == pytest.approx(theirs[0], abs=1e-9)
    assert centroids == pytest.approx(theirs[1], abs=2e-9)


@settings(max_examples=300)
@given(
    st.lists(st.tuples(*[awkward | awkward | anywhere] * 2), min_size=1, max_size=12, unique=True)
)
def test_awkward_sites_have_the_areas_that_exact_arithmetic_gives(points):
    areas, _ = cells_of(state_of(points))
    assert areas.sum() == pytest.approx(1, abs=1e-12)
    assert areas == pytest.approx(exact_areas(points), abs=1e-12)


def circle(radius):
    """All its points with whole coordinates."""
    steps = range(-radius, radius + 1)
    return [(x, y) for x in steps for y in steps if x * x + y * y == radius * radius]


@pytest.mark.parametrize(
    "points",
    [
        pytest.param([(n * SCALE // 59, n * SCALE // 59) for n in range(60)], id="diagonal"),
        pytest.param([(n * SCALE // 8, 0) for n in range(9)], id="along an edge"),
        pytest.param([(HALF + n, HALF) for n in range(30)], id="in a line, a billionth apart"),
        pytest.param([(HALF + x, HALF + y) for x, y in circle(325)], id="60 on a tiny circle"),
        pytest.param(
            [(HALF + x * 1234567, HALF + y * 1234567) for x, y in circle(325)], id="60 on a circle"
        ),
        pytest.param([(0, 0), (0, 1), (1, 0), (1, 1), (SCALE, SCALE)], id="crowding a corner"),
    ],
)
def test_the_worst_cases(points):
    areas, centroids = cells_of(state_of(points))
    assert areas == pytest.approx(exact_areas(points), abs=1e-12)
    assert areas @ centroids == pytest.approx([0.5, 0.5], abs=1e-9)


@given(seed=st.integers(0, 2**32), komi=st.floats(-0.3, 0.3), one_round=st.booleans())
def test_red_wins_if_its_lead_is_above_the_komi(seed, komi, one_round):
    rules = {"komi": komi, "one_round": one_round, "game_length": 7}
    state = state_of(np.random.default_rng(seed).integers(1, SCALE, (7, 2)), **rules)
    assert VORONOI.game(rules).status(state[None])[1] == [np.sign(scipy_score(state) - komi)]
    assert len(sites_of(state, 0)) == 4


@pytest.mark.parametrize(("komi", "outcome"), [(-0.2001, 1), (-0.2, 0), (-0.1999, -1)])
def test_a_lead_of_just_the_komi_is_a_draw(komi, outcome):
    game, state = position("0.1,0.3 0.7,0.3", game_length=2, komi=komi)
    assert game.status(state[None])[1] == [outcome]


@pytest.mark.parametrize(
    ("one_round", "sides"), [(False, [0, 1, 0, 1, 0]), (True, [0, 0, 0, 1, 1])]
)
def test_the_order_of_play(one_round, sides):
    rules = {"game_length": 5, "one_round": one_round}
    states = np.array([state_of([(n, n) for n in range(made)], **rules) for made in range(5)])
    assert VORONOI.game(rules).status(states)[0].tolist() == sides


@given(seed=st.integers(0, 2**32), width=st.integers(2, 9))
def test_the_moves_are_the_free_points_of_the_players_own_grid(seed, width):
    game, rng = VORONOI.game({"game_length": 60, "discretisation": 3}), np.random.default_rng(seed)
    views, states, taken = (
        [game, game.for_player({"discretisation": width})],
        game.start(1, rng),
        set(),
    )
    for _ in range(59):
        view = views[rng.integers(2)]
        moves = view.positions(states).moves
        free = set(grid_points(round(view.max_moves**0.5))) - taken
        assert sorted(moves) == sorted(free) if free else len(set(moves) - taken) == len(moves) == 1
        taken.add(move := rng.choice(moves))
        states = game.play(states, np.array([move]))


@pytest.mark.parametrize("one_round", [False, True])
def test_perft_counts_sites(one_round):
    game, state = position("0.1,0.1 0.2,0.2", discretisation=5, one_round=one_round)
    assert perft(game.endless(), state, 3) == 24 * 23 * 22


@pytest.mark.parametrize(
    "typed",
    [
        "(0.25, 0.5), (1, 0)",
        " .25 , .5 ;  1.0,−0 ",
        "[ 2.5e-1,0.50 ]\t[1,0]",
        "0.25,0.5, 1,0",
        "0.2500000001,0.5 1,0",
    ],
)
def test_positions_as_people_type_them(typed):
    assert np.array_equal(
        position(typed)[1], state_of([(SCALE // 4, HALF), (SCALE, 0)], game_length=10)
    )


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("0.5,0.5 0.1,0.1 0.10,.1", r"move 3: '0.10,.1' is occupied, by Blue's site of move 2"),
        ("0.5,0.5 0.5000000001,0.5", "nine decimal places"),
        ("1.0000000001,0.5", r"move 1: '1.0000000001,0.5' is outside the square"),
        ("0.5,-1e-30", "outside the square"),
        ("1e999,0", "outside the square"),
        ("nan,0.5", "is not a point"),
        ("0.5 0.5", "is not a point"),
        ("0,5,0,5", "is not a point"),
        ("0.1,0.1 (0.2,0.2", "is not a point"),
        ("()", "is not a point"),
        (";", "holds no point"),
        ("0,0 0,1 1,0 1,1 .5,.5", "move 5: .* the game is over"),
    ],
)
def test_a_bad_point_is_refused_by_name(typed, message):
    with pytest.raises(NotationError, match=message):
        position(typed, game_length=4)


def test_the_planes_show_sites_on_and_off_the_grid_from_the_movers_side():
    game, state = position("0.125,0.375 0.75,0.875 0.125,0.625", discretisation=4)
    encoding = VORONOI.encoding({"discretisation": 4})
    encoded = encoding.encode(game.positions(state[None]), Buffers())
    own, other, colour, stage, owner, *_ = np.moveaxis(encoded.planes[0], 2, 0)
    assert {(x, y): own[y, x] for y, x in np.argwhere(own)} == {(2, 3): 0.5, (3, 3): 0.5}
    assert {(x, y): other[y, x] for y, x in np.argwhere(other)} == {(0, 1): 1, (0, 2): 1}
    assert (colour == 1).all() and stage == pytest.approx(np.full((4, 4), 0.3))
    assert (owner[3, 3], owner[0, 0]) == (1, -1)
    assert set(range(16)) - set(encoded.actions) == {4, 8}
