import re

import numpy as np
import pytest

from engines.games.checkers import CHECKERS
from engines.games.checkers.display import whole_moves
from engines.games.display import NotationError
from engines.games.game import perft
from tests.helpers import children, labelled_positions

PERFT = [7, 49, 302, 1469, 7361, 36768, 179740, 845931, 3963680, 18391564]  # OEIS A133046
LOOP = "B:WK8,9,17,K18,25,K26:B10,K14"


@pytest.fixture(scope="module")
def game():
    return CHECKERS.game({})


def read(game, text):
    return game.notation.parse_position(game, text)


def result(game, text):
    outcome = game.status(read(game, text)[None])[1][0]
    return None if np.isnan(outcome) else outcome


def test_perft_counts_whole_moves(game):
    (start,) = game.start(1, np.random.default_rng(0))
    assert [perft(game.endless(), start, depth) for depth in range(1, 11)] == PERFT


def test_labelled_positions(game):
    rows = labelled_positions("checkers")
    assert len(rows) == 100
    for row in rows:
        state = read(game, row["fen"])
        assert sorted(whole_moves(game, state)) == sorted(row["legal_moves"]), row["fen"]
        assert perft(game.endless(), state, 3) == row["perft3"], row["fen"]
        defeat = -1 if row["fen"][0] == "B" else 1
        assert result(game, row["fen"]) == (None if row["legal_moves"] else defeat)


def test_a_multi_jump_keeps_the_turn_for_the_jumper_alone(game):
    (state,) = children(game, read(game, "B:W6,8,15:B1,4"))[1:]
    assert game.status(state[None])[0] == [0]
    hops = game.positions(state[None]).moves
    assert [game.notation.format_move(state, hop) for hop in hops] == ["10x19"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("B:WK32:BK1,2:H78 moves 1-5", None),
        ("B:WK32:BK1,2:H79 moves 1-5", 0),
        ("B:WK32:BK1,2:H79 moves 2-7", None),  # a man moved
        ("B:WK32,K6:BK1:H79 moves 1x10", None),
        ("B:W5:BK1,K2:H79 moves 2-7", 1),  # White is blocked, which comes first
        ("B:WK32:BK1:F200 moves 1-5", None),
        ("B:WK32:BK1:F200 moves 1-5 32-28", 0),  # ply 400
    ],
)
def test_draws(game, text, expected):
    assert result(game, text) == expected


def test_the_draw_rule_is_a_setting():
    text = "B:WK32:BK1 moves 1-5 32-28 5-1"
    assert [result(CHECKERS.game({"quiet_plies": n}), text) for n in (3, 4)] == [0, None]


@pytest.mark.parametrize(
    "text",
    [
        "B:W21-32:B1-12",
        "B:B1,2,3,4,5,6,7,8,9,10,11,12:W32,31,21-30",
        " b : w 21-32 : b 1-6, 07-12. ",
        '[FEN "B:W21-32:B1-12."]',
        "B:W21-32:B1-12:H0:F1",
    ],
)
def test_ways_to_write_the_start(game, text):
    assert np.array_equal(read(game, text), game.start(1, np.random.default_rng(0))[0])


def test_a_multi_jump_may_be_given_by_its_ends(game):
    short, long = (read(game, f"B:W6,15,32:B1 moves {move}") for move in ("1x19", "1x10x19"))
    assert np.array_equal(short, long)
    assert np.array_equal(read(game, f"{LOOP} moves 14x5"), read(game, f"{LOOP} moves 14-5"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "starts with the side to move"),
        ("W21:B1", "starts with the side to move"),
        ("B:W21", "Black's pieces are missing"),
        ("B:W21:W22:B1", "two fields start with W"),
        ("B:21:B1", "must start with B or W"),
        ("B:W21;22:B1", "'21;22' is not a piece"),
        ("B:W33:B1", "'33' is not among the squares"),
        ("B:W0:B1", "'0' is not among the squares"),
        ("B:W30-21:B1", "not among the squares"),
        ("B:W21,K21:B1", "White has two pieces on square 21"),
        ("B:W12:B1-12", "both sides have a piece on square 12"),
        ("B:W20-32:B1", "White has 13 pieces"),
        ("B:W21:B30", "Black's man on 30 would have been crowned"),
        ("B:W2:B9", "White's man on 2 would have been crowned"),
        ("B:W:B1", "White has no pieces, so it cannot have just moved"),
        ("B:W21:B1:Hx", "the H field is 'X'"),
        ("B:W21-32:B1-12 moves 9-13 9-13", "move 2: '9-13' is not a legal move"),
        ("B:W6,15,32:B1 moves 1x10", "the legal ones are 1x10x19"),
        ("W:WK6,16,24:BK9,K10,17,18 moves 6x6", "'6x6' could be 6x13x22x15x6 or"),
    ],
)
def test_a_bad_position_says_what_is_wrong(game, text, message):
    with pytest.raises(NotationError, match=re.escape(message)):
        read(game, text)
