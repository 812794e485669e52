"""The boards, action encodings, symmetries and parameters that a game file declares."""

import numpy as np
import pyspiel
import pytest

import explore
from engines.games import is_same_game, spec_of
from explore import InputError
from explore.space.games import parse_game
from tests.helpers import (
    BREAKTHROUGH,
    CONNECT_FOUR,
    ONE_BOARD,
    command,
    edited,
    encode,
    random_game,
)

# Connect Four, in which a line of three may win, and the network may be shown the plies played.
PARAMETERS = """
from typing import Literal
four = outcome
def set_rules(goal: Literal["three", "four"] = "four"): globals().update(GOAL=goal)
def set_features(counts_plies=False): globals().update(EXTRA=int(counts_plies))
def outcome(state):
    for discs, result in zip(state, (1, -1) if GOAL == "three" else ()):
        if any(discs & discs >> step & discs >> 2 * step for step in (1, 6, 7, 8)):
            return result
    return four(state)
BOARDS["planes"] = lambda s: np.dstack([planes(s), np.full((6, 7, EXTRA), planes(s).sum())])
"""


def encoded_after(game, moves, **values):
    spec = spec_of(parse_game(game))
    played = spec.game(values)
    return encode(spec.encoding(values), played.positions(played.replay(moves.split())[None]))


@pytest.mark.slow
def test_check_lists_what_a_game_declares(tmp_path):
    output = command("check", CONNECT_FOUR, cwd=tmp_path).stdout
    assert "board: planes, signed\n  action_encoding: column, landing\n  symmetry: 2 " in output


def test_each_board_and_encoding_is_the_function_of_that_name():
    found = encoded_after(CONNECT_FOUR, "3 3 0", board="signed", action_encoding="landing")
    assert found.planes.shape == (1, 6, 7, 1)
    assert found.planes[0, 4:, :4, 0].tolist() == [[0, 0, 0, 1], [-1, 0, 0, -1]]
    assert (found.cells // 7).tolist() == [4, 5, 5, 3, 5, 5, 5]
    assert found.actions.tolist() == found.cells.tolist()
    by_default = encoded_after(CONNECT_FOUR, "3 3 0")
    assert by_default.planes.shape[3] == 2 and by_default.cells.tolist() == [*range(21, 28)]


@pytest.mark.parametrize(
    ("game", "encoding"),
    [(CONNECT_FOUR, "landing"), pytest.param(BREAKTHROUGH, "by_target", marks=pytest.mark.slow)],
)
def test_a_mirrored_sample_has_a_mirrored_board_and_mirrored_logits(game, encoding):
    spec = spec_of(parse_game(game))
    played, encoding = spec.game({}), spec.encoding({"action_encoding": encoding})
    positions = played.positions(random_game(played, 0, 20))
    is_mirrored = np.arange(len(positions.states)) % 3 > 0
    plain = encode(encoding, positions)
    mapped = encode(encoding, played.transform(positions, is_mirrored.astype(int)))
    expected = np.where(is_mirrored[:, None, None, None], plain.planes[:, :, ::-1], plain.planes)
    assert np.array_equal(mapped.planes, expected) and not np.array_equal(expected, plain.planes)
    rows, columns = np.divmod(plain.cells, width := plain.planes.shape[2])
    columns = np.where(is_mirrored[plain.rows], width - 1 - columns, columns)
    assert np.array_equal(mapped.cells, rows * width + columns)


def test_files_that_differ_only_in_what_a_network_sees_are_one_game(tmp_path):
    example, plain = parse_game(CONNECT_FOUR), parse_game(edited(tmp_path, ONE_BOARD))
    signed = parse_game(edited(tmp_path, f"{ONE_BOARD}\nobserve = signed"))
    assert plain == signed and is_same_game(example, signed)
    assert not is_same_game(example, parse_game(edited(tmp_path, "MAX_PLIES = 30")))


@pytest.mark.parametrize("constant", ["BOARDS = {}", "SYMMETRIES = [[6, 5, 4, 3, 2, 1, 0]]"])
def test_a_constant_with_no_function_is_the_files_own_affair(tmp_path, constant):
    spec = spec_of(parse_game(edited(tmp_path, f"{ONE_BOARD}\n{constant}")))
    assert spec.unread == ("symmetry",) and spec.game({}).symmetries == 1


def test_a_rule_changes_the_game_and_a_feature_the_board(tmp_path):
    path = edited(tmp_path, PARAMETERS)
    (lines := tmp_path / "lines.txt").write_text("0 0 1 1")
    counts = [explore.perft(path, 2, positions=lines, rules={"goal": g}) for g in ("four", "three")]
    assert counts == [[49], [42]]
    assert encoded_after(path, "0 0", counts_plies=True).planes[0, 0, 0].tolist() == [0, 0, 2]
    assert encoded_after(path, "0 0").planes.shape[3] == 2


def test_a_rule_that_is_set_once_serves_training_and_evaluation(tmp_path, load):
    text = f"game: {edited(tmp_path, PARAMETERS)}\nbudget: 1s"
    for key in ("goal", "evaluate.rules.goal"):
        space = load(text, {key: "Three"})
        assert space.grid.fixed["goal"] == space.evaluation.rules["goal"] == "three"
    with pytest.raises(InputError, match=r"tested on, in evaluate\.rules\.goal"):
        load(text, {"goal": "[three, four]"})
    with pytest.raises(InputError, match="under 'parameters'"):
        load(text, {"evaluate.rules.counts_plies": True})


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"size": 8}, "8 is out of range; use 5, 6, 7"),
        ({"size": "{low: 5, high: 7}"}, "list its values, from 5, 6, 7"),
        ({"board": "plane"}, "did you mean 'planes'"),
        ({"heads": "dense"}, "trained with size=5 cannot play with size=6"),
    ],
)
def test_a_space_is_held_to_what_its_game_declares(overrides, message):
    with pytest.raises(InputError, match=message):
        explore.load_space(BREAKTHROUGH.with_name("space.yaml"), overrides)


LINE = r".*\(mine.py, line \d+\)"
BROKEN = {
    "BOARDS = [planes]": "BOARDS must be a dict from words",
    "BOARDS['Planes'] = signed": "no name twice",
    "BOARDS['few'] = lambda s: np.ones((6, 7 + any(s)))": f"few must keep the shape{LINE}",
    "BOARDS['first'] = lambda s: planes(s).T.swapaxes(1, 2)": "are read as .rows, columns, planes",
    "BOARDS = {'planes', 'signed'}": "BOARDS must be a dict from words",
    "del BOARDS": "must define observe or BOARDS",
    "ACTION_ENCODINGS = {'column': ('by_column', 1)}": "a function and its number of planes",
    "SYMMETRIES = [('mirror', 'mirror_move')]": "must list pairs of functions",
    "ACTION_ENCODINGS = {'column': by_column}": "a function and its number of planes",
    "ACTION_ENCODINGS = {'column': (by_column, 0)}": "the planes of column must be a whole",
    "ACTION_ENCODINGS = {'one': (lambda s, m: (0, m // 2, 0), 1)}": "moves 0 and 1 at .0, 0, 0",
    "ACTION_ENCODINGS = {'low': (lambda s, m: (6, m, 0), 1)}": f"the move 0 a row below 6{LINE}",
    "ACTION_ENCODINGS = {'bare': (lambda s, m: m, 1)}": "a plane below 1, not 0",
    "SYMMETRIES = [mirror]": "must list pairs of functions",
    "SYMMETRIES = [(mirror, lambda m: m)]": f"after the moves .* lead to the mapped state{LINE}",
    "SYMMETRIES = [(mirror, lambda m: m + 1)]": "mirror must .* takes 6 to 7, which is not legal",
    "SYMMETRIES = [(mirror, lambda m: 3)]": "takes no legal move to 0",
    "SYMMETRIES = [(mirror, str)]": "must map a move to a whole number",
    "SYMMETRIES = [(lambda s: mirror(s)[::-1], mirror_move)]": "the symmetry 1",
    "SYMMETRIES = [(lambda s: s[2], mirror_move)]": f"IndexError{LINE}",
    "four = outcome\ndef outcome(s): return 1 if s[0] & 1 else four(s)": "must keep the outcome",
    "def set_rules(size=6): pass": r"must declare size like `size: Literal\[5, 6\] = 6`",
    "def set_rules(depth=True): pass": "its parameter depth has a name that az-explore uses",
    "def set_rules(odd=True): 1 / odd": f"with odd=false: set_rules raised ZeroDivisionError{LINE}",
    "def set_features(short=False): globals().update(MAX_PLIES=9 if short else 42)": (
        "with short=true: a feature must change neither the play"
    ),
    "def set_rules(a=True, b=True, c=True, d=True, e=True, f=True): pass": "32 combinations",
    "import numba\nhalf = numba.njit(lambda x: x / 2, cache=True)\n"
    "def set_rules(odd=True): pass": "must have no signature or cache",
}


@pytest.mark.parametrize(("fault", "rule"), BROKEN.items(), ids=range(len(BROKEN)))
def test_a_broken_declaration_is_named_with_its_rule(tmp_path, fault, rule):
    with pytest.raises(InputError, match=f"mine.py: .*{rule}"):
        parse_game(edited(tmp_path, fault))


def test_a_layout_quotes_the_games_docstrings():
    layout = spec_of(parse_game(CONNECT_FOUR)).layout({"action_encoding": "landing"})
    assert "the mover's discs, then the other's" in layout["board"]
    assert "the square on which the disc will land" in layout["action_encoding"]


def test_a_fault_that_only_play_meets_has_its_moves_and_its_line(tmp_path):
    rare = "drop = play\ndef play(s, m): return drop(s, m) if s != (0b10101, 0b1010) else 1 / 0"
    game = spec_of(parse_game(edited(tmp_path, rare))).game({})
    with pytest.raises(ValueError, match=f"after the moves 0 0 0 0 0 6: .*ZeroDivisionError{LINE}"):
        game.replay("000006")


@pytest.mark.slow
def test_the_compiled_example_keeps_to_the_contract_and_agrees_with_openspiel():
    assert explore.check(str(BREAKTHROUGH))["is_compiled"]
    for size in (6, 7):  # OpenSpiel gives a board of five rows only one row of pawns
        states = [
            pyspiel.load_game(f"breakthrough(rows={size},columns={size})").new_initial_state()
        ]
        for _ in range(4):
            states = [state.child(move) for state in states for move in state.legal_actions()]
        assert explore.perft(str(BREAKTHROUGH), 4, rules={"size": size}) == [len(states)]


def test_openspiels_games_have_the_boards_that_suit_them():
    def boards(name):
        return list(spec_of(parse_game(f"openspiel:{name}")).variants[0].boards)

    assert boards("tic_tac_toe") == ["observation", "turn_plane", "last_move", "flat"]
    assert boards("nim") == ["observation", "turn_plane"]
    last, turn, flat = (
        encoded_after("openspiel:tic_tac_toe", "4 0 5", board=board).planes[0]
        for board in ("last_move", "turn_plane", "flat")
    )
    assert np.flatnonzero(last[..., -1]).tolist() == [5]
    assert turn.sum((0, 1)).tolist() == [6, 1, 2, 9] and flat.shape == (1, 1, 54)
