"""Games from a file, from an installed package and from OpenSpiel."""

import functools
import json
import operator
import shutil
from pathlib import Path

import numpy as np
import pyspiel
import pytest

import explore
from engines.arrays import Buffers
from engines.games import spec_of
from engines.games.checks import random_game
from explore import InputError
from explore.space.games import MAX_CODE_BYTES, parse_game
from tests.helpers import CONNECT_FOUR, ONE_BOARD, QUICK, command, command_process, edited, table

EXAMPLE, NIM = CONNECT_FOUR.parent, Path(__file__).with_name("compiled_nim.py")


def game_of(name):
    return spec_of(parse_game(name)).game({})


@pytest.mark.slow
def test_the_example_is_short_and_keeps_to_the_contract(tmp_path):
    assert len(CONNECT_FOUR.read_text().splitlines()) < 120
    output = command("check", CONNECT_FOUR, cwd=tmp_path).stdout
    assert "keeps to the contract" in output and "slower" in output


def test_the_digests_that_stored_studies_hold_do_not_change(tmp_path):
    """The first of each pair is the label that 0.1.0 gave, and the second is this version's."""
    for game, then, now in [
        (edited(tmp_path, ONE_BOARD), "connect_four#9f1759bb", "mine#c87c7887"),
        (NIM, "compiled_nim#75abe473", "compiled_nim#fd959cfb"),
        ("openspiel:tic_tac_toe", "tic_tac_toe#82d6510c", "tic_tac_toe#8787c303"),
    ]:
        assert parse_game(game) == now and spec_of(parse_game(game)).has_label(then)


@pytest.mark.parametrize("name", [str(CONNECT_FOUR), "openspiel:connect_four"])
def test_a_position_is_the_moves_that_lead_to_it(tmp_path, name):
    """In the second a column is full, and in the third one of the seven moves wins."""
    (path := tmp_path / "positions.txt").write_text("start\n3 3 3 3 3 3\n0,1,0,1,0,1\n")
    assert explore.perft(name, 2, positions=path) == [7 * 7, 6 * 6, 6 * 7]


def test_the_example_agrees_with_openspiel_move_by_move():
    game, rng = game_of(CONNECT_FOUR), np.random.default_rng(0)
    for _ in range(200):
        ours, theirs = game.start(1, rng), pyspiel.load_game("connect_four").new_initial_state()
        while not theirs.is_terminal():
            assert game.positions(ours).moves.tolist() == theirs.legal_actions()
            assert game.status(ours)[0] == theirs.current_player()
            theirs.apply_action(move := rng.choice(theirs.legal_actions()))
            ours = game.play(ours, np.array([move]))
        assert game.status(ours)[1] == theirs.returns()[0]


def test_a_position_that_was_forgotten_is_played_up_to_again(monkeypatch):
    spec, game = spec_of(parse_game(CONNECT_FOUR)), game_of(CONNECT_FOUR)
    monkeypatch.setattr("engines.games.external.rules._MAX_CACHED_STATES", 0)
    states = random_game(game, np.random.default_rng(1), 12)[::-1].copy()
    planes = spec.encoding({}).encode(game.positions(states), Buffers()).planes
    assert planes.sum((1, 2, 3)).tolist() == list(range(len(states)))[::-1]


@pytest.mark.slow
def test_search_solves_a_compiled_game():
    """Nim is won by leaving heaps whose exclusive or is zero."""
    assert explore.check(str(NIM))["is_compiled"]
    spec, game, rng = spec_of(parse_game(NIM)), game_of(NIM), np.random.default_rng(0)
    choose = spec.baseline("minimax:depth=12").player(game, rng, lambda done: None)
    start = game.start(1, rng)
    after = game.positions(game.play(start, choose(start)))
    heaps = spec.encoding({}).encode(after, Buffers()).planes[0].sum((1, 2)).astype(int)
    assert functools.reduce(operator.xor, heaps) == 0


SLOW_GAMES = ["hex(board_size=4)", "dots_and_boxes", "nim"]


@pytest.mark.parametrize(
    "name", ["tic_tac_toe", *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_GAMES)]
)
def test_openspiels_games_keep_to_the_contract(name):
    found = explore.check(f"openspiel:{name}")
    assert sum(found["wins"]) + found["draws"] == found["games"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("openspiel:backgammon", "have no chance"),
        ("openspiel:kuhn_poker", "hide nothing"),
        ("openspiel:conect_four", "did you mean 'connect_four'"),
        ("openspiel:hex(size=3)", "Unknown parameter 'size'"),
        ("nowhere.py", "nowhere.py"),
        ("hvie", "did you mean 'hive'"),
    ],
)
def test_a_game_that_cannot_be_had_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        explore.check(name)


BROKEN = {
    "del observe, play": "must define play, observe",
    "def (": "SyntaxError",
    "raise SystemExit(3)": "loading it raised SystemExit",
    "ACTIONS = 10**9": "ACTIONS must be a whole number from 1 to 100,000",
    "ACTIONS = 6": "a move must be a whole number from 0 to 5, not 6",
    "SIDES = 'Red'": "SIDES must be two names",
    "def legal_moves(state): return [0, 0]": "list no move twice",
    "def legal_moves(state): yield 0": "must return a list",
    "def legal_moves(state): return [] if any(state) else [3]": "after the moves 3: .* only a pass",
    "def play(state, move): pass": "play must return the next state",
    "def play(state, move): return 1 / 0": r"play raised ZeroDivisionError.*mine.py, line \d+",
    "def side_to_move(state): return -1": "side_to_move must be 0 or 1, not -1",
    "def outcome(state): return False": "outcome must be None, or a number from -1 to 1, not False",
    "def outcome(state): return 0": "start must give a game that is not over",
    "def observe(state): return [1] * (1 + any(state))": "observe must keep the shape",
    "def observe(state): return [np.nan]": "finite numbers",
    "def square(move): return 6, move": "square must give a row below 6",
    "def heuristic(state): return 1": "strictly between -1 and 1",
    "drop, start = play, lambda: [0, 0]\n"
    "def play(state, move): state[:] = drop(state, move); return state": "leave its state as",
    "import itertools; drop, turns = play, itertools.count()\n"
    "def play(state, move): return drop(state, next(turns) % 7)": "always have the same result",
}


@pytest.mark.parametrize(("fault", "rule"), BROKEN.items(), ids=range(len(BROKEN)))
def test_a_broken_file_is_named_with_its_rule(tmp_path, load, fault, rule):
    path = edited(tmp_path, f"{ONE_BOARD}\n{fault}")
    with pytest.raises(InputError, match=f"mine.py: .*{rule}"):
        explore.check(path)
    with pytest.raises(InputError, match=f"space.yaml:1: .*mine.py: .*{rule}"):
        load("game: mine.py\nbudget: 1s\n")


@pytest.mark.slow
def test_a_function_that_numba_cannot_compile_is_explained(tmp_path):
    path = edited(tmp_path, "@njit\ndef side_to_move(state): return int(str(state[3]), 10)", NIM)
    with pytest.raises(InputError, match="compiling it raised"):
        explore.check(path)


def test_a_file_is_the_same_game_in_any_encoding_that_python_reads_and_with_any_comments(tmp_path):
    clean = parse_game(edited(tmp_path, ""))
    text = f"# café\nprint('hello')\n{CONNECT_FOUR.read_text()}".replace("\n", "\r\n")
    for saved in (text.encode("utf-8-sig"), f"# coding: cp1252\r\n{text}".encode("cp1252")):
        (tmp_path / "mine.py").write_bytes(saved)
        assert parse_game(tmp_path / "mine.py") == clean
    for encoding in ("utf-16", "cp1252"):  # Python itself would not run these
        (tmp_path / "mine.py").write_bytes(text.encode(encoding))
        with pytest.raises(InputError, match="save it as UTF-8"):
            parse_game(tmp_path / "mine.py")
    assert parse_game(edited(tmp_path, "VERSION = 2")) != clean
    with pytest.raises(InputError, match="limit"):
        parse_game(edited(tmp_path, "#" * MAX_CODE_BYTES))


def test_each_game_imports_the_modules_beside_itself(tmp_path):
    for plies in (5, 9):
        (folder := tmp_path / str(plies)).mkdir()
        (folder / "limits.py").write_text(f"MAX_PLIES = {plies}\n")
        spec = spec_of(parse_game(edited(folder, "from limits import MAX_PLIES")))
        assert spec.ply_range({})[1] == plies


@pytest.mark.slow
def test_an_installed_game_is_swept_by_its_name(tmp_path, monkeypatch):
    (record := tmp_path / "site" / "mine-1.0.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[az_explore.games]\nthree-heaps = heaps\n")
    shutil.copy(NIM, tmp_path / "site" / "heaps.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    (tmp_path / "nim.yaml").write_text(
        "game: Three Heaps\n" + "".join(f"{k}: {v}\n" for k, v in QUICK.items())
    )
    done = command_process("run", "nim", "--json", "--no-report", cwd=tmp_path)
    assert json.loads(done.stdout)["complete"] == 1 and "slower" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [
        {"game": str(CONNECT_FOUR), "action_encoding": "landing"},
        {"game": "openspiel:connect_four"},
    ],
)
def test_connect_four_learns_to_beat_random(tmp_path, design):
    changes = {"parameters": "{depth: 2, filters: 32, search: gumbel, simulations: 8}", **design}
    changes |= {"episodes": 64, "train_every": 2, "value_lambda": 0.7, "budget": "{iterations: 30}"}
    changes |= {"evaluate.games": 300, "evaluate.checkpoints": 1}
    space = explore.load_space(EXAMPLE, changes)
    explore.run(space, db=tmp_path / "studies.db", out=tmp_path, rating=0, report=False, quiet=True)
    untrained, trained = table(tmp_path, "checkpoints").itertuples()
    assert trained.win_rate_low > max(0.85, untrained.win_rate_high)


@pytest.mark.slow
def test_a_study_outlives_its_game_file_and_notices_new_rules(tmp_path, load):
    path, places = Path(edited(tmp_path, "")), {"db": tmp_path / "studies.db", "out": tmp_path}
    explore.run(load("game: mine.py", QUICK), rating=0, report=False, quiet=True, **places)
    assert explore.match(str(path), "trial:0", "random", games=4, **places)["games"] == 4
    assert "ladder" in explore.rate(workers=1, quiet=True, **places)["games"]

    edited(tmp_path, "MAX_PLIES = 6")
    assert (
        "game"
        in command_process("run", "space.yaml", "--budget", "1s", cwd=tmp_path, status=2).stderr
    )
    assert "no longer mine#" in command_process("rate", cwd=tmp_path, status=2).stderr
    path.unlink()
    assert Path(explore.report(**places)["report"]).exists()
    assert "cannot be played" in command_process("tournament", cwd=tmp_path, status=2).stderr


def test_a_cluster_gets_the_file_with_its_jobs(tmp_path, load, dask):
    dask.add_workers(0)
    path = Path(edited(tmp_path, ""))
    space = load("game: mine.py", QUICK)
    path.unlink()
    places = {"db": tmp_path / "studies.db", "out": tmp_path, "cluster": dask.profile}
    assert explore.run(space, rating=0, report=False, quiet=True, **places)["complete"] == 1
