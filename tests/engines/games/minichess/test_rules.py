import re
from collections import Counter

import numpy as np
import pytest

from engines.games.display import NotationError
from engines.games.game import perft
from engines.games.minichess import MINICHESS
from engines.games.minichess.rules import BOARDS, PAWN, PLY
from engines.player_specs import GreedyBaseline
from engines.stopwatch import no_progress
from tests.helpers import children, labelled_positions, random_game

GARDNER = "rnbqk/ppppp/5/PPPPP/RNBQK"
PERFT = {  # Fairy-Stockfish's
    "gardner": [7, 53, 506, 4775, 52512, 572874, 6947252],
    "baby": [7, 53, 504, 4707, 50814, 547315, 6501717],
    "mallett": [8, 41, 422, 3180, 34647, 320095, 3627940],
}


@pytest.fixture(scope="module")
def chess():
    return MINICHESS.game({})


@pytest.fixture(scope="module")
def poster():
    return MINICHESS.game({"goal": "capture_king"})


def read(game, text):
    return game.notation.parse_position(game, text)


def moves_in(game, text):
    state = read(game, text)
    return sorted(game.notation.format_move(state, m) for m in game.positions(state[None]).moves)


def result(game, text):
    outcome = game.status(read(game, text)[None])[1][0]
    return None if np.isnan(outcome) else outcome


@pytest.mark.parametrize("layout", PERFT)
def test_perft_of_each_layout(layout):
    game = MINICHESS.game({"layout": layout}).endless()
    (start,) = game.start(1, np.random.default_rng(0))
    assert [perft(game, start, depth) for depth in range(1, 8)] == PERFT[layout]


def test_labelled_positions(chess):
    game, rows = chess.endless(), labelled_positions("minichess")
    assert len(rows) == 100
    for row in rows:
        assert moves_in(game, row["fen"]) == sorted(row["legal_moves"]), row["fen"]
        assert perft(game, read(game, row["fen"]), 3) == row["perft3"], row["fen"]
        if not row["legal_moves"]:
            defeat = -1 if " w " in row["fen"] else 1
            assert result(chess, row["fen"]) == defeat * row["in_check"]


@pytest.mark.parametrize(
    ("fen", "expected"),
    [
        ("4k/5/5/5/K4", 0),
        ("4k/5/5/5/KN3", 0),
        ("4k/5/5/5/KB3", 0),
        ("1b2k/5/5/5/KB3", 0),  # bishops of one colour
        ("2b1k/5/5/5/KB3", None),
        ("n3k/5/5/5/KN3", None),
        ("4k/5/5/5/KNN2", None),
        ("4k/5/5/P4/K4", None),
        ("4k/5/5/5/KR3 w - - 99 70", None),
        ("4k/5/5/5/KR3 w - - 99 70 moves b1b2", 0),
        ("4k/5/P4/5/KR3 w - - 99 70 moves a3a4", None),
        ("4k/5/4K/5/1R3 w - - 99 70 moves b1b5", 1),  # mate comes first
        ("4k/5/5/5/KR3 w - - 0 128 moves b1b2", None),
        ("4k/5/5/5/KR3 w - - 0 128 moves b1b2 e5e4", 0),  # ply 256
    ],
)
def test_draws(chess, fen, expected):
    assert result(chess, fen) == expected


def test_a_repetition_ends_a_game_just_when_a_count_of_its_positions_says(chess):
    """Two kings and a pair of blocked pawns repeat themselves in all sorts of ways."""
    endless, rng, repeated = chess.endless(), np.random.default_rng(0), 0
    for _ in range(60):
        state, seen = read(chess, "k4/5/4p/4P/K4 w - - 3 9"), Counter()
        while int(state[PAWN]).bit_count() == 2 and state[PLY] < 100:
            if not len(children(endless, state)):
                break
            key = *state[:BOARDS], state[PLY] % 2
            seen[key] += 1
            assert (chess.status(state[None])[1][0] == 0) == (seen[key] == 3)
            if seen[key] == 3:
                repeated += 1
                break
            state = rng.choice(children(endless, state))
    assert repeated > 10


def test_without_check_a_king_may_be_left_to_be_taken(chess, poster):
    pinned = "r3k/5/5/N4/K4"
    assert "a2c3" in set(moves_in(poster, pinned)) - set(moves_in(chess, pinned))
    assert result(poster, f"{pinned} moves a2c3") is None
    assert result(poster, f"{pinned} moves a2c3 a5a1") == -1
    assert result(poster, "4k/5/5/5/K4") is None  # a king can take a king


def test_without_check_a_pawn_becomes_a_queen_only(poster):
    assert [m for m in moves_in(poster, "4k/P4/5/5/K4") if m[:2] == "a4"] == ["a4a5q"]


def test_legal_moves_are_those_after_which_the_king_cannot_be_taken(chess, poster):
    for state in np.concatenate([random_game(chess, seed, 60) for seed in range(8)]):
        moves = poster.positions(state[None]).moves
        endless = poster.endless()
        safe = [
            move
            for move, child in zip(moves, children(endless, state), strict=True)
            if not np.any(np.abs(endless.status(children(endless, child))[1]) == 1)
        ]
        names = [chess.notation.format_move(state, m) for m in chess.positions(state[None]).moves]
        queening = [name for name in names if name[4:] in ("", "q")]
        assert [poster.notation.format_move(state, move) for move in safe] == queening


@pytest.mark.parametrize(
    ("fen", "best"),
    [
        ("3k1/P4/1r1n1/2P2/4K", {"c2b3"}),  # a rook before a knight, and before a promotion
        ("3k1/5/1b1n1/2P2/K4", {"c2b3", "c2d3"}),
        ("5/5/1q1k1/2P2/K4", {"c2d3"}),
    ],
)
def test_greedy_makes_the_best_capture(poster, fen, best):
    states = np.tile(read(poster, fen), (40, 1))
    moves = GreedyBaseline().player(poster, np.random.default_rng(0), no_progress)(states)
    assert {poster.notation.format_move(states[0], move) for move in moves} == best


@pytest.mark.parametrize(
    "text",
    [
        GARDNER,
        f"  {GARDNER}\tW  -  - 0 1 ",
        f"{GARDNER} w",
        f'[FEN "{GARDNER} w - - 0 1"]',
        f'"{GARDNER} w - - 0 0"',
        f"{GARDNER} moves",
    ],
)
def test_ways_to_write_the_start(chess, text):
    assert np.array_equal(read(chess, text), chess.start(1, np.random.default_rng(0))[0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a position has 5 ranks"),
        ("rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1", "5 ranks, as in"),
        ("rnbqk/ppppp/6/PPPPP/RNBQK", "rank 3 has 6 squares, not 5"),
        ("rnbqk/pppp/5/PPPPP/RNBQK", "rank 4 has 4 squares"),
        (f"{'r' * 9000}/ppppp/5/PPPPP/RNBQK", "rank 5 has 9000 squares"),
        ("rnbqk/ppxpp/5/PPPPP/RNBQK", "rank 4 has 'x'"),
        ("rnbqk/ppppp/5/PPPPP/RNBQ\N{KELVIN SIGN}", "which is no piece"),
        (f"{GARDNER} x", "must be w or b"),
        (f"{GARDNER} w KQ - 0 1", "no castling"),
        (f"{GARDNER} w - a3 0 1", "no en passant"),
        (f"{GARDNER} w - - -1 1", "the halfmove clock is '-1'"),
        (f"{GARDNER} w - - 0 {'9' * 30}", "the move number is"),
        (f"{GARDNER} w - - 0 1 a2a3", "up to 6 fields, not 7"),
        ("rnbq1/ppppp/5/PPPPP/RNBQK", "Black has 0 kings"),
        ("4k/5/5/5/K1K2", "White has 2 kings"),
        ("P3k/5/5/5/K4", "a pawn on a5"),
        ("4k/5/5/5/K3p", "a pawn on e1"),
        ("4k/5/P4/PPPPP/K4", "White has 6 pawns"),
        ("4k/5/5/PPPPP/KQQ2", "more pieces than its missing pawns"),
        ("4k/5/5/5/K3R w", "Black is in check, but it is White's move"),
        ("5/5/5/k4/K4", "Black is in check"),
        ("R3k/5/3N1/5/K3R b", "in check from 3 pieces"),
        (f"{GARDNER} moves a2a3 a2a3", "move 2: 'a2a3' is not a legal move; the legal ones"),
        ("4k/5/4K/5/1R3 moves b1b5 e5d5", "the game is over"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_position_says_what_is_wrong(chess, text, message):
    with pytest.raises(NotationError, match=re.escape(message)):
        read(chess, text)


def test_without_check_only_the_side_to_move_may_lack_its_king(poster):
    assert result(poster, "4R/5/5/5/K4 b") == 1
    with pytest.raises(NotationError, match="Black has 0 kings"):
        read(poster, "4R/5/5/5/K4 w")
