import numpy as np
import pytest

from engines.games.minichess import MINICHESS
from tests.helpers import encode, labelled_positions


def encoded(fen, **values):
    game = MINICHESS.game({}).endless()
    state = game.notation.parse_position(game, fen)
    positions = game.positions(state[None])
    names = [game.notation.format_move(state, move) for move in positions.moves]
    return encode(MINICHESS.encoding(values), positions), names


def test_the_boards_show_the_movers_pieces_from_its_own_side():
    fen = "2r1k/1p3/5/3P1/KNBQ1 b"
    signed = encoded(fen, board="signed")[0].planes[0, :, :, 0]
    assert signed.tolist() == [
        [0, 0, 4, 0, 6],
        [0, 1, 0, 0, 0],
        [0, 0, 0, 0, 0],
        [0, 0, 0, -1, 0],
        [-6, -2, -3, -5, 0],
    ]
    planes = encoded(fen, board="piece_planes")[0].planes[0]
    assert np.array_equal(planes @ [1, 2, 3, 4, 5, 6, -1, -2, -3, -4, -5, -6], signed)


@pytest.mark.parametrize("action_encoding", ["from_to", "move_types"])
def test_with_the_colours_exchanged_a_network_sees_the_same(action_encoding):
    for row in labelled_positions("minichess"):
        pieces, side, *_ = row["fen"].split()
        exchanged = f"{'/'.join(pieces.swapcase().split('/')[::-1])} {'b' if side == 'w' else 'w'}"
        ours, theirs = (
            encoded(fen, action_encoding=action_encoding)[0] for fen in (row["fen"], exchanged)
        )
        assert np.array_equal(ours.planes, theirs.planes)
        assert sorted(ours.actions) == sorted(theirs.actions)


def test_a_plane_is_a_destination_or_a_way_of_moving():
    def planes(action_encoding):
        found, names = encoded("4k/5/5/1P1P1/K1R2", action_encoding=action_encoding)
        return dict(zip(names, found.action_planes, strict=True))

    types, destinations = planes("move_types"), planes("from_to")
    assert types["b2b3"] == types["d2d3"] == types["c1c2"] != types["c1c3"]
    assert destinations["a1b1"] == destinations["c1b1"] != destinations["c1c2"]
    assert MINICHESS.shape({"action_encoding": "move_types"}).actions == 1225 + 1  # as in pgx
