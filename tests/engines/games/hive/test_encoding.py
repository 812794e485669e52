import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engines.arrays import Buffers
from engines.games.hive import BOARD_PLANES, HIVE
from engines.games.hive.rules import PASS, cell_of, piece_of
from tests.helpers import labelled_positions, random_game

# One row, west to east, with White to move:   wA1  wQ  [wB1 on wS1]  bG1  bQ  bA1  bA2  bA3
ROW = (
    "Base;InProgress;White[6];wS1;bG1 wS1-;wQ -wS1;bQ bG1-;wB1 \\wS1;bA1 bQ-;wB1 wS1;bA2 bA1-;"
    "wA1 -wQ;bA3 bA2-"
)
HEXAGONAL_STEPS = [(1, 0), (0, 1), (-1, 1), (-1, 0), (0, -1), (1, -1)]


@pytest.fixture(scope="module")
def hive():
    return HIVE.game({})


def encode(hive, state, **values):
    return HIVE.encoding(values).encode(hive.positions(state[None]), Buffers())


@pytest.mark.parametrize(
    ("board", "planes"),
    [
        ("original", {0: [1, 5, 34, 9, 6, 10, 10, 10]}),
        ("symmetric", {0: [1, 5, 3, -2, -5, -1, -1, -1]}),
        ("simple", {0: [1, 10, 1, -1, -10, -1, -1, -1]}),
        (
            "hybrid",
            {
                0: [0, 1, 0, 0, 0, 0, 0, 0],
                1: [0, 0, 0, 0, 1, 0, 0, 0],
                2: [1, 0, 3, 0, 0, 0, 0, 0],
                3: [0, 0, 0, 2, 0, 1, 1, 1],
            },
        ),
        (
            "binary_planes",
            {
                0: [1, 0, 0, 0, 0, 0, 0, 0],
                2: [0, 0, 1, 0, 0, 0, 0, 0],
                3: [0, 0, 1, 0, 0, 0, 0, 0],
                4: [0, 1, 0, 0, 0, 0, 0, 0],
                5: [0, 0, 0, 0, 0, 1, 1, 1],
                6: [0, 0, 0, 1, 0, 0, 0, 0],
                9: [0, 0, 0, 0, 1, 0, 0, 0],
            },
        ),
    ],
)
def test_each_board_draws_a_known_position_in_the_centre(hive, board, planes):
    expected = np.zeros((10, 10, BOARD_PLANES[board]))
    for plane, row in planes.items():
        expected[4, 1:9, plane] = row
    state = hive.notation.parse_position(hive, ROW)
    assert np.array_equal(encode(hive, state, board=board, window=10).planes[0], expected)


def test_the_board_is_seen_from_the_side_to_move(hive):
    state = hive.notation.parse_position(hive, "Base;InProgress;Black[1];wA1")
    assert encode(hive, state, board="symmetric", window=3).planes.ravel()[4] == -1


def test_action_spaces_have_the_published_sizes_and_an_overflow():
    assert HIVE.shape({"action_encoding": "absolute", "window": 26}).actions == 7437 + 1
    assert HIVE.shape({"action_encoding": "tile_relative"}).actions == 1695 + 1


@pytest.mark.parametrize("action_encoding", ["absolute", "tile_relative"])
def test_a_hive_that_outgrows_the_window_keeps_its_moves(hive, action_encoding):
    state = hive.notation.parse_position(hive, ROW)
    overflows = []
    for window in (3, 10):
        values = {"action_encoding": action_encoding, "window": window}
        planes = encode(hive, state, **values).action_planes
        assert len(planes) == len(hive.positions(state[None]).moves)
        overflows.append(np.sum(planes == HIVE.shape(values).action_planes - 1))
    assert overflows[0] > 0 == overflows[1]


@pytest.mark.parametrize("window", [3, 6, 9])
@given(seed=st.integers(0, 2**32))
def test_moves_that_land_in_the_window_have_a_logit_each(hive, window, seed):
    positions = hive.positions(random_game(hive, seed, 60))
    absolute, relative = (
        HIVE.encoding({"action_encoding": name, "window": window}).encode(positions, Buffers())
        for name in ("absolute", "tile_relative")
    )
    lands_inside = absolute.action_planes != 12
    assert np.all(relative.action_planes[lands_inside] != 78)
    logits = np.stack([relative.rows, relative.cells, relative.action_planes], 1)[lands_inside]
    assert len(np.unique(logits, axis=0)) == len(logits)


def test_a_forced_pass_has_its_own_action(hive):
    text = next(p["game_string"] for p in labelled_positions("hive") if p["tag"] == "forced_pass")
    state = hive.notation.parse_position(hive, text)
    assert hive.positions(state[None]).moves.tolist() == [PASS]
    assert encode(hive, state).actions.tolist() == [HIVE.shape({}).actions - 2]


def targets_by_symmetry(hive, seed, action_encoding):
    """For each symmetry: the moves, the planes, and the cell at which each action lands."""
    states = np.repeat(random_game(hive, seed, 1 + seed % 100)[-1:], 12, axis=0)
    positions = hive.transform(hive.positions(states), np.arange(12))
    encoding = HIVE.encoding(
        {"action_encoding": action_encoding, "window": 26, "board": "original"}
    )
    encoded = encoding.encode(positions, Buffers())
    y, x = np.divmod(encoded.cells, 26)
    if action_encoding == "tile_relative":
        dx, dy = np.array([*HEXAGONAL_STEPS, (0, 0)])[encoded.action_planes % 7].T
        x, y = x + dx, y + dy
    return positions, encoded, np.stack([x, y], axis=1).reshape(12, -1, 2)


@pytest.mark.parametrize("action_encoding", ["absolute", "tile_relative"])
@given(seed=st.integers(0, 2**32))
def test_pieces_and_destinations_turn_as_one_rigid_figure(hive, action_encoding, seed):
    """Checked by plane geometry: from each action's cell, every piece is as far as it was."""
    positions, encoded, landings = targets_by_symmetry(hive, seed, action_encoding)
    if positions.moves[0] == PASS:
        return
    views = []
    for planes, cells in zip(encoded.planes[..., 0], landings, strict=True):
        y, x = np.nonzero(planes)
        dx, dy = x - cells[:, :1], y - cells[:, 1:]
        squared_distances = dx * dx + dx * dy + dy * dy
        views.append([sorted(zip(row, planes[y, x], strict=True)) for row in squared_distances])
    assert all(view == views[0] for view in views)


@given(seed=st.integers(0, 2**32))
def test_both_encodings_agree_on_the_piece_and_where_it_lands(hive, seed):
    positions, absolute, landings = targets_by_symmetry(hive, seed, "absolute")
    _, relative, relative_landings = targets_by_symmetry(hive, seed, "tile_relative")
    if positions.moves[0] == PASS:
        return
    assert np.array_equal(landings, relative_landings)
    assert np.array_equal(absolute.action_planes, piece_of(positions.moves) % 11)
    assert np.array_equal(absolute.action_planes, relative.action_planes // 7)
    assert len(set(cell_of(positions.moves[absolute.rows == 0]))) == len(
        np.unique(landings[0], axis=0)
    )
    references = (relative.actions // 77).reshape(12, -1)
    assert np.all(references == references[0])
