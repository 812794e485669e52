"""Outside engines as agents. The engine is our own `uhp`, behind a script that can spoil it."""

import shlex
import sys
from types import SimpleNamespace

import psutil
import pytest

import explore
from engines.events import Phase
from engines.games.hive import HIVE
from engines.stopwatch import Stopwatch, no_progress
from explore import InputError, SweepError
from explore.space.references import parse_opponent
from tests.engines.games.hive.test_uhp import REPEATED
from tests.helpers import EXPLORE, TINY_SPACE, command, table

OURS = shlex.join([*EXPLORE, "uhp", "--agent", "minimax"])
SHORT = {"games": 2, "rules": {"max_plies": 12}}
# An engine that answers `ok` to everything but `bestmove`, for which it runs its argument.
STAND_IN = """\
import sys, time
print("id stand-in\\r\\nok\\r", flush=True)
for line in sys.stdin:
    print(line, end="", file=open(sys.argv[0] + ".log", "a"), flush=True)
    if line.startswith("bestmove"):
        exec(sys.argv[1])
    if line == "options\\n":
        print("NumThreads;int;8;8;1;8")
    print("ok", flush=True)
"""


@pytest.fixture
def stand_in(tmp_path):
    (script := tmp_path / "my engine.py").write_text(STAND_IN)
    return SimpleNamespace(
        name=lambda code, limits="depth=1": (
            f"uhp:{limits},command={shlex.join([sys.executable, str(script), code])}"
        ),
        log=tmp_path / "my engine.py.log",
    )


@pytest.mark.parametrize(
    "typed",
    [
        "uhp:depth=4,command=Engine --a=B,c 'x y'",
        'UHP: depth = 4, Command = Engine  --a=B,c "x y" ',
        "uhp depth=4 timeout=1m command=Engine --a=B,c x\\ y",
    ],
)
def test_an_engine_as_people_type_it(typed):
    name = parse_opponent(HIVE, typed)
    assert name == "uhp:depth=4,command=Engine --a=B,c 'x y'" == parse_opponent(HIVE, name)
    assert shlex.split(HIVE.baseline(name).command) == ["Engine", "--a=B,c", "x y"]


@pytest.mark.parametrize(
    ("game", "typed", "message"),
    [
        ("hive", "uhp:depth=4", "names no program"),
        ("hive", "uhp:command=x,depth=4", "either a depth or a time"),
        ("hive", "uhp:depth=4,time=1s,command=x", "either a depth or a time"),
        ("hive", "uhp:time=20ms,command=x", "whole seconds"),
        ("hive", "uhp:depth=4,command='x", "no closing quotation"),
        ("checkers", "uhp:depth=4,command=x", "uhp plays only hive"),
    ],
)
def test_a_mistaken_engine_is_explained(game, typed, message):
    with pytest.raises(InputError, match=message):
        explore.match(game, typed, "random")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("sys.exit('out of bugs')", "ended after 'bestmove depth 1': 'out of bugs'"),
        ("time.sleep(99)", "no 'ok' within 1 s of 'bestmove depth 1'"),
        ("print('wQ wQ')", r"made an illegal move in Base;InProgress;White\[2\];w"),
        ("pass", "made an illegal move"),
        ("print('err no')", "answered 'bestmove depth 1' with 'err no'"),
        ("while True: print('thinking')", "wrote 10,000 lines"),
    ],
)
def test_an_engine_that_misbehaves_is_named_and_stopped(stand_in, code, message):
    with pytest.raises(SweepError, match=f"the engine `.*my engine.py.*` .*{message}"):
        explore.match("hive", stand_in.name(code, "depth=1,timeout=1"), "random", **SHORT)
    children = psutil.Process().children(recursive=True)
    assert not [
        each
        for each in children
        if each.status() != "zombie" and "my engine" in str(each.cmdline())
    ]


def test_a_missing_program_is_named(tmp_path):
    done = command(
        "match", "hive", "uhp:time=1,command=./nothing", "random", cwd=tmp_path, status=1
    )
    assert "the engine `./nothing` cannot be started: No such file" in done.stderr


def test_an_engine_gets_one_core_its_time_and_each_move_and_its_thinking_is_charged(stand_in):
    spans, game = [], HIVE.game({})
    stopwatch = Stopwatch(spans.append, Phase.EVALUATE)
    code = "exec('while time.process_time() < 0.5: pass'); print('bS1 wS1-')"
    program = HIVE.baseline(parse_opponent(HIVE, stand_in.name(code, "time=1h1m5s")))
    start = game.replay([])
    first = game.notation.parse_move(game, start, "wS1")
    reply = program.player(game, None, no_progress).move_after([first])
    stopwatch.report()
    assert game.notation.format_move(game.replay(["wS1"]), reply) == "bS1 wS1-"
    assert stand_in.log.read_text().splitlines() == [
        *(
            "options",
            "options set NumThreads 1",
            "newgame Base",
            "play wS1",
            "bestmove time 01:01:05",
        )
    ]
    assert spans[0].cpu_seconds > 0.45


@pytest.mark.slow
def test_our_own_engine_plays_a_tournament_as_the_agent_that_it_serves():
    engine = f"uhp:depth=2,command={OURS}"
    rules = {"max_plies": 30, "at_limit": "queen_pressure"}
    found = explore.tournament("hive", [engine], games=12, rules=rules, quiet=True)
    assert found["ratings"][0]["agent"] == engine and found["matches"][0]["wins"] >= 9


@pytest.mark.slow
def test_an_engine_that_draws_by_repetition_plays_on_where_that_is_no_rule(tmp_path):
    (script := tmp_path / "strict.sh").write_text(
        f"(echo options set ThreefoldRepetition True; cat) | {OURS} | sed -u 3,4d"
    )
    game, history = HIVE.game({}), []
    player = HIVE.baseline(f"uhp:depth=1,command=sh {script}").player(game, None, no_progress)
    for ply, text in enumerate([*REPEATED, *REPEATED[4:6]]):
        history.append(
            game.notation.parse_move(game, game.replay([*REPEATED, *REPEATED[4:]][:ply]), text)
        )
        state = game.replay([*REPEATED, *REPEATED[4:]][: ply + 1])
        assert player.move_after(history) in game.legal_moves(state)


@pytest.mark.slow
def test_a_study_is_evaluated_and_rated_against_an_engine_and_outlives_its_crash(load, tmp_path):
    (script := tmp_path / "flaky.sh").write_text(
        f"[ -e {tmp_path}/mended ] && exec {OURS}\nsed -u '/depth 2/Q' | {OURS}"
    )
    engine = f"uhp:depth=2,command=sh {script}"
    overrides = {
        "evaluate.opponents": [engine],
        "board": "simple",
        "depth": 1,
        "evaluate.checkpoints": 1,
    }
    where = {"db": tmp_path / "studies.db", "out": tmp_path, "quiet": True}
    (failure,) = explore.run(load(TINY_SPACE, overrides), **where)["failures"]
    assert "flaky.sh` ended after 'bestmove depth 2'" in failure["failure"]
    (tmp_path / "mended").touch()
    assert explore.run(load(TINY_SPACE, overrides), retry_failed=True, **where)["complete"] == 1
    explore.rate(**where)
    matches = table(tmp_path, "matches").query("opponent == @engine")
    assert {"selection", "ladder"} <= set(matches.purpose)
