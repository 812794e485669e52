import json
import shutil
import subprocess

import pytest

from engines.games.hive import HIVE
from engines.player_specs import baseline_name
from explore import InputError, export, match, tournament
from explore.space.references import TrialRef, parse_player
from tests.helpers import EXPLORE, command, execute


def test_a_match_follows_its_seed_and_its_rules():
    def play(seed, **rules):
        return match("hive", "random", "random", games=200, seed=seed, rules=rules)

    short = {"max_plies": 29, "at_limit": "Queen Pressure"}
    assert play(1, **short) == play(1, **short) != play(2, **short)
    assert play(1, **short)["draws"] < 100 < 180 < play(1, max_plies=29)["draws"]


def test_weights_are_found_after_they_move_and_refused_if_damaged(swept_copy):
    db = swept_copy / "studies.db"

    def play(**options):
        return match("hive", "trial:0", "trial:0@0", games=6, db=db, **options)

    before, moved = play(), shutil.move(swept_copy / "out", swept_copy / "moved")
    with pytest.raises(InputError, match="weights are missing"):
        play()
    assert play(out=moved) == before
    shutil.move(moved, swept_copy / "out")
    (swept_copy / export("checkpoints", db=db).weights[0]).write_bytes(b"damaged")
    with pytest.raises(InputError, match="not the weights that were stored"):
        play()
    execute(db, "UPDATE az_checkpoints SET digest = NULL")  # as the first release stored them
    with pytest.raises(InputError, match="cannot load these weights"):
        play()


@pytest.mark.parametrize(
    ("agent", "message"), [("trial:9", "has no trial 9"), ("trial:0@7", "it has 0, 1, 2")]
)
def test_an_absent_checkpoint_is_named(swept, agent, message):
    with pytest.raises(InputError, match=message):
        match("hive", agent, "random", db=swept.db)


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        (" Random ", "random"),
        ("uct", "uct:simulations=1000"),
        ("UCT: Simulations = 5e2", "uct:simulations=500"),
        ("uct:exploration=2, simulations=7,", "uct:simulations=7,exploration=2.0"),
        ("minimax depth=3", "minimax:depth=3"),
        ("Trial : 7 @ 0 : simulations=100", "trial:7@0,simulations=100"),
    ],
)
def test_agents_as_people_type_them(typed, name):
    agent = parse_player(HIVE, typed)
    assert (str(agent) if isinstance(agent, TrialRef) else baseline_name(agent)) == name


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("minmax", "did you mean 'minimax'"),
        ("", "unknown agent"),
        ("uct:500", "like simulations=1000"),
        ("uct:simulation=5", "did you mean 'simulations'"),
        ("uct:simulations=1,000", "'000' is not a setting"),
        ("uct:simulations=1e9", "out of range"),
        ("uct:simulations=1,simulations=2", "set twice"),
        ("minimax:depth=0", "out of range"),
        ("random:depth=1", "has no settings"),
        ("trial", "names no trial"),
        ("trial:0,depth=2", "no setting 'depth'"),
    ],
)
def test_a_mistaken_agent_is_explained(typed, message):
    with pytest.raises(InputError, match=message):
        match("hive", typed, "random")


@pytest.mark.slow
def test_a_trial_can_be_given_more_thought(swept):
    def wins(agent):
        rules = {"max_plies": 14, "at_limit": "queen_pressure"}
        return match("hive", agent, "random", games=200, rules=rules, db=swept.db)["wins"]

    assert wins("trial:0,simulations=80,search=gumbel") > wins("trial:0") + 20


def test_a_tournament_rates_everyone_above_random(swept):
    agents = ["trial:0@0", "minimax:depth=2", "uct:simulations=200", "Minimax"]
    rules = ["--set", "max_plies=20", "--games", 30]
    done = command("tournament", "hive", *agents, *rules, "--json", cwd=swept.folder)
    result = json.loads(done.stdout)
    ratings = {row["agent"]: row for row in result["ratings"]}
    assert set(ratings) == {*agents[:3], "random"}
    assert ratings["random"]["elo"] == 0 < min(ratings[name]["elo_low"] for name in agents[1:3])
    assert [row["wins"] + row["draws"] + row["losses"] for row in result["matches"]] == [30] * 6
    assert (result["rules"]["max_plies"], result["rules"]["at_limit"]) == (20, "queen_pressure")


def test_a_tournament_with_no_arguments_rates_the_studys_best(swept, tmp_path):
    result = json.loads(command("tournament", "--games", 2, "--json", cwd=swept.folder).stdout)
    best = {f"trial:{row['trials'][0]}" for row in swept.summary["best"][:3]}
    assert best | {"random", "minimax:depth=2"} < {row["agent"] for row in result["ratings"]}
    with pytest.raises(InputError, match="no such database"):
        tournament("hive", db=tmp_path / "studies.db", study="tiny")
    assert len(tournament("hive", games=1, db=tmp_path / "studies.db", quiet=True)["ratings"]) == 4


def test_a_clean_sweep_is_marked(tmp_path):
    shown = command("tournament", "hive", "minimax", "--games", 4, cwd=tmp_path).stdout
    assert "minimax:depth=2  382 *" in shown  # 400 log10(4.5 / 0.5)
    assert "Clean sweeps" in shown
    with pytest.raises(InputError, match="nobody to play"):
        tournament("hive", ["random"])


@pytest.mark.slow
def test_a_trial_answers_a_referee_line_by_line(swept):
    arguments = [*EXPLORE, "uhp", "--agent", "trial:1"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, cwd=swept.folder, **pipes) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            return [reply.strip() for reply in iter(process.stdout.readline, "ok\n")]

        assert ask("")[0].startswith("id az-explore v")
        ask("newgame")
        for limit in ["depth 2", "time 00:00:00.1"] * 7:  # past the study's own limit of 12 plies
            (position,) = ask(f"play {ask(f'bestmove {limit}')[0]}")
    assert position.startswith("Base;InProgress;White[8];")
    assert process.returncode == 0


def test_a_tournament_of_named_agents_takes_its_game_from_the_study(swept):
    found = tournament(agents=["trial:0"], study="tiny", db=swept.db, games=2, quiet=True)
    assert len(found["ratings"]) == 2


def test_a_trial_can_be_given_a_time_for_each_move(swept):
    found = match("hive", "trial:0, time = 2 ms, solver=yes", "random", games=2, db=swept.db)
    assert found["agent"] == "trial:0,solver=true,time=0.002" and found["games"] == 2
    with pytest.raises(InputError, match="a time needs PUCT"):
        match("hive", "trial:0,time=2ms,search=gumbel", "random", db=swept.db)
