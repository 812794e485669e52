import os
from pathlib import Path

import numpy as np
import pytest

from engines.arrays import Buffers
from engines.games.display import NotationError
from engines.games.game import perft
from engines.games.hive import HIVE
from engines.games.hive.rules import (
    IN_HAND,
    PLY,
    cell_at,
    cell_of,
    coordinates,
    level_of,
    pack,
    step,
)
from tests.engines.heuristics import heuristic
from tests.helpers import ROOT, labelled_positions, random_game, read_jsonl

# Other people's games, which are not ours to ship.
REAL_GAMES = Path(
    os.environ.get("HIVE_REAL_GAMES", ROOT.parent / "shared/data/hive-real-games.jsonl")
)

# White's queen has three neighbours (wS1, wA1, wG1), and Black's has two (bS1, bA1).
PRESSED = "Base;InProgress;Black[4];wS1;bS1 wS1-;wQ -wS1;bQ bS1-;wA1 -wQ;bA1 bS1/;wG1 \\wQ"


@pytest.fixture(scope="module")
def hive():
    return HIVE.game({}).endless()


@pytest.mark.parametrize(
    ("depth", "count"),
    [
        *enumerate([1, 4, 96, 1440, 21600, 516240, 12219480]),
        pytest.param(7, 181641900, marks=pytest.mark.slow),
    ],
)
def test_perft_matches_mzingas_table(hive, depth, count):
    assert perft(hive, hive.notation.parse_position(hive, "Base"), depth) == count


def test_positions_match_other_engines(hive):
    positions = labelled_positions("hive")
    assert len(positions) == 150
    for expected in positions:
        state = hive.notation.parse_position(hive, expected["game_string"])
        found = {
            "legal_moves": len(hive.positions(state[None]).moves),
            "perft2": perft(hive, state, 2),
            "state": hive.notation.header(hive, state).split(";")[0],
        }
        assert expected == expected | found


@pytest.mark.skipif(not REAL_GAMES.exists(), reason="the recorded games are not here")
def test_recorded_games_replay_to_their_results(hive):
    games = read_jsonl(REAL_GAMES)
    assert len(games) == 19
    for recorded in games:
        state = hive.notation.parse_position(hive, recorded["game_string"])
        expected = {"WhiteWins": 1, "Draw": 0, "BlackWins": -1}[recorded["result"]]
        assert hive.status(state[None])[1] == expected


@pytest.mark.parametrize(
    ("rules", "outcome"),
    [
        ({"max_plies": 8, "at_limit": "queen_pressure"}, np.nan),
        ({"max_plies": 7, "at_limit": "queen_pressure"}, -1),
        ({"max_plies": 7, "at_limit": "draw"}, 0),
        ({"surround": 4}, np.nan),
        ({"surround": 3}, -1),
        ({"surround": 2}, 0),
    ],
)
def test_rule_settings_decide_the_outcome(hive, rules, outcome):
    state = hive.notation.parse_position(hive, PRESSED)
    np.testing.assert_equal(HIVE.game(rules).status(state[None])[1][0], outcome)


def test_equal_pressure_is_a_draw(hive):
    state = hive.notation.parse_position(
        hive, "Base;InProgress;White[3];wS1;bS1 wS1-;wQ -wS1;bQ bS1-"
    )
    assert HIVE.game({"max_plies": 4, "at_limit": "queen_pressure"}).status(state[None])[1] == 0


def test_a_hive_plays_the_same_anywhere_on_the_torus(hive):
    state, encoding = random_game(hive, 3, 80)[-1], HIVE.encoding({})
    planes = encoding.encode(hive.positions(state[None]), Buffers()).planes
    for shift in range(32):
        moved = state.copy()
        for piece, place in enumerate(state[:PLY]):
            if place != IN_HAND:
                q, r = coordinates(cell_of(place))
                moved[piece] = pack(level_of(place), cell_at(q + shift, r + 3 * shift))
        assert perft(hive, moved, 2) == perft(hive, state, 2)
        assert np.array_equal(
            encoding.encode(hive.positions(moved[None]), Buffers()).planes, planes
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Base+M;NotStarted;White[1]", "no expansions"),
        ("Base;InProgress;Black[1];wQ", "move 1: 'wQ' is not legal"),
        ("Base;InProgress;Black[1];wS2", "not legal"),
        ("Base;InProgress;Black[1];pass", "not legal"),
        ("Base;InProgress;Black[1];wX1", "no piece 'wX1'"),
        ("Base;InProgress;White[2];wS1;bS1", "does not say where"),
        ("Base;InProgress;White[2];wS1;bS1 wA1-", "wA1, which is not on the board"),
        ("Base;InProgress;White[2];wS1;bS1 -wS1-", "is not a move"),
        ("Base;InProgress;White[5];wS1", r"the moves lead to 'InProgress;Black\[1\]'"),
    ],
)
def test_a_bad_position_is_refused_with_its_cause(hive, text, message):
    with pytest.raises(NotationError, match=message):
        hive.notation.parse_position(hive, text)


@pytest.mark.parametrize("text", ["Base;NotStarted;White[1]", " base; InProgress; white[1]; "])
def test_the_start_has_several_spellings(hive, text):
    assert perft(hive, hive.notation.parse_position(hive, text), 1) == 4


def test_no_move_follows_the_end(hive):
    won = next(p["game_string"] for p in labelled_positions("hive") if p["state"] == "WhiteWins")
    with pytest.raises(NotationError, match="after the end of the game"):
        hive.notation.parse_position(hive, f"{won};pass")


@pytest.mark.parametrize("grade", [0.2, 0.6])
def test_a_graded_result_counts_the_queens_neighbours(grade):
    states = np.concatenate([random_game(HIVE.game({}), seed, 120)[8:] for seed in range(8)])
    differences = []
    for state in states:
        filled = {cell_of(int(place)) for place in state[:22] if place != -1}
        white, black = (
            sum(step(cell_of(int(state[queen])), way) in filled for way in range(6))
            for queen in (0, 11)
        )
        differences.append(black - white)
    assert len(set(differences)) > 5
    game = HIVE.game({"max_plies": 8, "at_limit": "graded", "grade": grade})
    np.testing.assert_allclose(
        game.status(states)[1], np.clip(grade * np.array(differences), -1, 1)
    )
    guesses = [heuristic(game.kernels, state) for state in states]
    np.testing.assert_allclose(guesses, np.array(differences) / 6)
