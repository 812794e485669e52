import csv
import inspect
import io
import json
import math
import re
import subprocess
import sys

import pytest

import explore
from explore.cli.output import print_run, print_table
from explore.errors import InputError
from measure.node import this_node
from tests.helpers import HIVE_SPACE, TINY_SPACE, command, command_process, labelled_positions

COSTS = "node_hours energy_mwh energy_method"
RESULTS = f"wins draws losses win_rate win_rate_low win_rate_high train_seconds {COSTS}"
CONTRACT = {
    "trials": f"trial state repeat board depth filters {RESULTS}",
    "checkpoints": f"trial checkpoint board depth filters {RESULTS}",
    "matches": "agent opponent side rules purpose wins draws losses",
    "ledger": f"trial attempt phase host wall_seconds cpu_seconds {COSTS}",
    "iterations": "trial policy_loss value_loss policy_entropy game_plies draw_share gate_accepted",
    "meters": "host meter_energy_mwh other_energy_mwh cpu_method hardware versions rules_version",
}


@pytest.mark.parametrize("arguments", [["--help"], ["plan", str(HIVE_SPACE)]])
def test_help_and_plan_import_nothing_heavy_and_write_nothing(tmp_path, arguments):
    python = [sys.executable, "-X", "importtime", "-m", "explore", *arguments]
    done = subprocess.run(python, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numba", "pandas", "optuna", "matplotlib", "sqlalchemy"}
    assert not list(tmp_path.iterdir())


def test_plan_counts_and_prices_the_shipped_space(tmp_path):
    arguments = ["--workers", 1, "--set", "repeats=1", "--json"]
    plan = json.loads(command("plan", HIVE_SPACE, *arguments, cwd=tmp_path).stdout)
    assert plan["configurations"] == plan["runs"] == math.prod(map(len, plan["axes"].values()))
    estimate = plan["estimate"]
    assert estimate["trial_train_seconds"] * plan["runs"] < estimate["wall_seconds"] < 2 * 40 * 60
    assert estimate["trial_evaluation_seconds"] < estimate["trial_train_seconds"] * 3 / 7


def test_more_workers_than_cores_slow_all_but_a_time_budget(load, tmp_path):
    space, cores = load(TINY_SPACE, {"budget": "9s", "repeats": 1000}), this_node().usable_cores
    roomy, crowded = (
        explore.plan(space, db=tmp_path / "none.db", workers=n)["estimate"]
        for n in (cores, 3 * cores)
    )
    assert roomy["trial_train_seconds"] == crowded["trial_train_seconds"] == 9
    assert crowded["trial_evaluation_seconds"] == 3 * roomy["trial_evaluation_seconds"]


def test_plan_takes_its_pace_from_the_study_and_warns_of_a_conflict(swept):
    plan = json.loads(command("plan", "tiny.yaml", "--json", cwd=swept.folder).stdout)
    assert (plan["finished"], plan["estimate"]["measured_trials"]) == (4, 4)
    assert plan["estimate"]["wall_seconds_left"] == 0
    assert "budget.time" in command("plan", "tiny.yaml", "--budget", "9s", cwd=swept.folder).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "bad.yaml"], "bad.yaml:5: unknown key 'dpeth'"),
        (["run", "tiny.yaml", "--budget", "-5s"], "positive amount"),
        (["run", "tiny.yaml", "--set", "depth"], "write KEY=VALUE"),
        (["run", "tiny.yaml", "--workers", "0"], "--workers"),
        (["run", "tiny.yaml", "--max-energy", "2kW"], "--max-energy: '2kW' is not an energy"),
        (["run", "tiny.yaml", "--db", "mysql://user:secret@localhost/x"], "give a path, sqlite"),
        (["run", "tiny.yaml", "--node", "node.yaml"], "node.yaml:1: pue: 0.5 is out of range"),
        (["run", "tiny.yaml", "--max-money", "-1"], "--max-money: -1.0 is out of range"),
        (["run", "tiny.yaml", "--max-money", "5"], "--max-money needs prices"),
        (["forecast", "tiny.yaml", "--node", "node.yaml"], "unknown country 'Atlantis'"),
        (["forecast", "tiny.yaml", "--person-year", "6 MW"], "'6 MW' is not an energy"),
        (["forecast", "tiny.yaml", "--probe", "soon"], "--probe: 'soon' is not a time"),
        (["forecast", "tiny.yaml", "--nodes", "0"], "--nodes: 0 is too few"),
        (["status"], "no such database"),
        (["report"], "no such database"),
        (["report", "--target-elo", "1e300"], "--target-elo: 1e+300 is out of range"),
        (["report", "--compare", "one"], "two or more"),
        (["rate", "--rounds", "5000"], "the limit is 1,000"),
        (["run", "tiny.yaml", "--rating", "5"], "--rating: 5 is out of range"),
        (["import", "runs.csv"], "runs.csv: cannot be read"),
        (["import", "tiny.yaml"], "no row names a result"),
        (["import", "tiny.yaml", "--column", "wins"], "write THEIRS=OURS"),
        (["export", "trails"], "did you mean 'trials'"),
        (["perft", "hvie", "1"], "did you mean 'hive'"),
        (["match", "hive", "random", "rnadom"], "did you mean 'random'"),
        (["match", "hive", "random", "random", "--set", "surround=9"], "use 2 to 6"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(tmp_path, arguments, message):
    (tmp_path / "tiny.yaml").write_text(TINY_SPACE)
    (tmp_path / "bad.yaml").write_text(TINY_SPACE.replace("depth", "dpeth"))
    (tmp_path / "node.yaml").write_text("pue: 0.5\ncountry: Atlantis")
    done = command(*arguments, cwd=tmp_path, status=2)
    assert message in done.stderr
    assert "secret" not in done.stderr
    assert done.stdout == ""
    assert {path.name for path in tmp_path.iterdir()} == {"tiny.yaml", "bad.yaml", "node.yaml"}


def test_a_target_for_a_rate_is_a_rate(swept):
    with pytest.raises(InputError, match="--target: 90 is out of range; write a rate like"):
        explore.report(db=swept.db, target=90)


def test_a_run_logs_plain_lines_and_ends_with_its_answers(swept, capsys):
    assert "\x1b" not in swept.log
    lines = [line for line in swept.log.splitlines() if line.startswith("trial ")]
    assert len(lines) == 4
    assert all("win rate" in line and "node-hours" in line and "left" in line for line in lines)
    assert (swept.folder / "out/tiny/figures/pareto.png").read_bytes().startswith(b"\x89PNG")
    print_run(swept.summary)
    printed = capsys.readouterr().out
    for part in (
        "4 complete",
        "95% interval",
        "Spent",
        "node-seconds",
        " Wh",
        "out/tiny/report.html",
    ):
        assert part in printed
    assert "Pareto plot: out/tiny/figures/pareto.png" in printed


def test_the_best_designs_fit_a_narrow_terminal(swept, capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "45")
    print_run(swept.summary)
    table = capsys.readouterr().out.split("\n\n")[2].splitlines()
    assert max(map(len, table)) <= 45
    assert table[-1].split() == ["depth", *(str(row["depth"]) for row in swept.summary["best"][:2])]


def test_a_table_keeps_a_users_text_whole_and_plain(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setenv("FORCE_COLOR", "1")
    name = "[bold]:smile:[/] " + "long " * 40 + "name"
    print_table(["study", "runs"], [[name, "1"], ["", "22"]], fit=True)
    assert capsys.readouterr().out.split("\n") == [
        f"{'study':{len(name)}}  runs",
        f"{name}  1",
        f"{'':{len(name)}}  22",
        "",
        "",
    ]


@pytest.mark.parametrize("name", [name for name in explore.__all__ if name.islower()])
def test_a_public_function_documents_each_of_its_arguments(name):
    function = getattr(explore, name)
    section = inspect.getdoc(function).partition("Args:\n")[2].partition("\n\n")[0]
    documented = re.findall(r"^    (\w+): ", section, re.MULTILINE)
    assert documented == list(inspect.signature(function).parameters)


@pytest.mark.parametrize("table", CONTRACT)
def test_csv_and_json_hold_the_same_table_with_its_promised_columns(swept, table):
    rows = json.loads(command("export", table, "--json", cwd=swept.folder).stdout)
    written = list(csv.DictReader(io.StringIO(command("export", table, cwd=swept.folder).stdout)))
    assert set(CONTRACT[table].split()) <= set(rows[0])
    for row, cells in zip(rows, written, strict=True):
        assert cells == {
            key: "" if value is None else value if isinstance(value, str) else json.dumps(value)
            for key, value in row.items()
        }


def test_results_are_utf_8_in_any_locale(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert (
        "240 configurations × 1 repeat" in command_process("plan", HIVE_SPACE, cwd=tmp_path).stdout
    )


def test_status_shows_progress_and_spend(swept, tmp_path):
    arguments = ["status", "--db", f"sqlite:///{swept.db}"]
    (study,) = json.loads(command(*arguments, "--json", cwd=tmp_path).stdout)
    assert study == {key: swept.summary[key] for key in study}
    assert command(*arguments, cwd=tmp_path).stdout.splitlines()[1].split()[:4] == [
        "tiny",
        "hive",
        "4",
        "4",
    ]


def test_perft_prints_a_count_for_each_position(tmp_path):
    assert command("perft", "hive", 4, cwd=tmp_path).stdout == "21600\n"
    positions = labelled_positions("hive")[::10]
    text = "\r\n".join(position["game_string"] for position in positions) + "\r\n\r\n"
    (tmp_path / "positions.txt").write_bytes(text.encode("utf-16"))
    counts = command("perft", "hive", 2, "--positions", "positions.txt", cwd=tmp_path).stdout
    assert counts.split() == [str(position["perft2"]) for position in positions]


def test_perft_names_every_bad_line(tmp_path):
    (tmp_path / "p.txt").write_text(
        "Base;NotStarted;White[1]\nBase;InProgress;Black[1];wQ\nchess\n"
    )
    done = command("perft", "hive", 1, "--positions", "p.txt", cwd=tmp_path, status=2)
    assert [line.split()[0] for line in done.stderr.splitlines()] == ["p.txt:2:", "p.txt:3:"]


def test_match_plays_a_stored_trial_from_any_folder(swept, tmp_path):
    arguments = ["match", "hive", "trial:1", "random", "--games", 11, "--db", swept.db]
    match = json.loads(command(*arguments, "--json", cwd=tmp_path).stdout)
    assert [sum(side.values()) for side in match["by_side"]] == [6, 5]
    assert match["wins"] + match["draws"] + match["losses"] == 11
    assert match["rules"]["max_plies"] == 12
    assert f"Win rate {match['win_rate']:.1%}" in command(*arguments, cwd=tmp_path).stdout


@pytest.mark.slow
def test_smoke_trains_all_60_designs_and_keeps_nothing(tmp_path):
    fixed = ["--set", "simulations=8", "--set", "learning_rate=1e-3"]
    done = command("run", HIVE_SPACE, "--smoke", *fixed, "--json", cwd=tmp_path)
    summary = json.loads(done.stdout)
    assert (summary["complete"], summary["failed"], summary["untrained"]) == (60, 0, [])
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_sweep_in_which_every_trial_fails_exits_with_1(tmp_path):
    (tmp_path / "tiny.yaml").write_text(TINY_SPACE)
    arguments = ["--set", "learning_rate=1e30", "--max-trials", 1]
    done = command("run", "tiny.yaml", *arguments, cwd=tmp_path, status=1)
    assert "Trial 0 failed: FloatingPointError" in done.stdout
