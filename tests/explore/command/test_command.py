"""`agent: command`, with real programs."""

import ast
import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

import explore
from explore import InputError
from tests.explore.command.conftest import PREAMBLE
from tests.helpers import ROOT, command, is_gone, table, wait_for

EXAMPLE = ROOT / "examples" / "trainer"


def children(folder):
    pids = map(int, (folder / "children").read_text().split())
    return [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]


def log_of(folder):
    return "".join(log.read_text() for log in folder.glob("out/**/attempt-1.log"))


@pytest.mark.slow
def test_the_example_imports_nothing_of_ours_and_learns(tmp_path):
    nodes = ast.walk(ast.parse((EXAMPLE / "train.py").read_text()))
    imports = [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    assert {getattr(x, "module", x.names[0].name) for x in imports} <= sys.stdlib_module_names
    overrides = [
        "--set",
        "learning_rate=[0, 0.003]",
        "--set",
        "exploration=0.2",
        "--set",
        "repeats=1",
    ]
    found = json.loads(command("run", "trainer", *overrides, "--json", cwd=tmp_path).stdout)
    best, idle = found["best"]
    assert best["learning_rate"] == 0.003 and best["win_rate"] > max(0.9, idle["win_rate"])
    assert (
        found["is_self_reported"] and "Self-reported" in Path(tmp_path, found["report"]).read_text()
    )
    assert table(tmp_path, "checkpoints").checkpoint.tolist() == [0, 1, 2, 3] * 2
    for arguments in (["rate"], ["tournament"]):
        assert "ran a command" in command(*arguments, cwd=tmp_path, status=2).stderr


def test_values_reach_the_program_as_they_were_written(sweep, tmp_path):
    hostile = "$(touch made); `x` {seed} 'a' *"
    sweep(
        "print(json.dumps(sys.argv[1:])); Path(sys.argv[-1], 'model').touch(); result(1)",
        '"{Note}", "--n={size}", {rate}, "{on}", "{id}", "{{size}}", "{budget_seconds}", "{dir}"',
        f'parameters: {{note: "{hostile}", size: 16, rate: 1e-3, on: true, id: "007"}}',
    )
    (words,) = (line for line in log_of(tmp_path).splitlines() if line.startswith("["))
    *given, folder = json.loads(words)
    assert given == [hostile, "--n=16", "0.001", "true", "007", "{size}", "60"]
    assert Path(folder, "model").exists() and not (tmp_path / "made").exists()


def test_results_are_found_among_other_output(sweep, tmp_path):
    code = r"""
    result(50, checkpoint=0)
    sys.stdout.buffer.write(b'{"loss": 0.3}\n\xff\xfe 10%\r{"Wins": 61.0, "losses": 39}\r\n')
    print('{"wins": 1, "losses": 1}', file=sys.stderr)
    print('  {"wins": 70, "draws": 4, "losses": 26, "elo": 3}', end="")
    """
    sweep(code)
    found = table(tmp_path, "checkpoints")[["checkpoint", "wins", "draws", "losses"]]
    assert found.to_numpy().tolist() == [[0, 50, 0, 50], [1, 61, 0, 39], [2, 70, 4, 26]]


@pytest.mark.slow
def test_a_parameter_may_have_any_name(sweep, tmp_path):
    names = ["wins", "trial", "actors", "init_from", "games", "budget", "checkpoint", "design"]
    words = ", ".join(f'"{{{name}}}"' for name in names)
    values = ", ".join(f"{name}: [7]" for name in names[1:])
    more = f"parameters: {{wins: [10, 90], {values}}}\nbudget: 60s"
    found = sweep("result(int(sys.argv[1]))", words, more, report=True)
    assert [(row["wins_parameter"], row["wins"]) for row in found["best"]] == [(90, 90), (10, 10)]
    assert table(tmp_path, "trials").trial_parameter.tolist() == [7, 7]


FAULTS = {
    "crash": ("print('epoch 1'); 1 / 0", "exited with status 1.*epoch 1.*ZeroDivisionError"),
    "crash after a result": ("result(5); sys.exit(3)", "exited with status 3"),
    "signal": ("os.kill(os.getpid(), signal.SIGKILL)", "killed by SIGKILL"),
    "silence": ("print('done')", "printed no result.*done"),
    "not JSON": ("print({'wins': 3, 'losses': 1})", "a result is JSON like"),
    "a rate": ("result(0.61)", "whole numbers"),
    "flood": ("while True: print('x' * 10_000)", "flooded its output"),
    "hang": ("signal.signal(15, signal.SIG_IGN); print('stuck'); time.sleep(600)", "hung.*stuck"),
}


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_the_trial_keeps_its_cost_and_leaves_no_child(sweep, tmp_path, fault):
    code, reason = FAULTS[fault]
    sweep(f"orphan()\n{code}", more="budget: 2s\ngrace: 1s" if fault == "hang" else "")
    trials = table(tmp_path, "trials")
    assert trials.failure.str.contains(f"(?s){reason}").all(), trials.failure[0]
    assert trials.state[0] == "failed" and trials.node_hours[0] > 0
    assert all(map(is_gone, children(tmp_path)))
    assert len(log_of(tmp_path)) < 18 * 2**20


def test_a_missing_program_is_named(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "agent: command\ncommand: no-such-trainer --fast\nbudget: 5s\n"
    )
    done = command("run", "s.yaml", "--no-report", cwd=tmp_path, status=1)
    assert "no-such-trainer: No such file or directory" in done.stdout + done.stderr


@pytest.mark.slow
def test_a_program_that_trains_until_it_is_stopped_is_complete(sweep, tmp_path):
    code = "signal.signal(15, lambda *_: sys.exit(result(80))); result(60); time.sleep(600)"
    sweep(code, more="budget: 2s\ngrace: 1s")
    (trial,) = table(tmp_path, "trials").itertuples()
    assert (trial.state, trial.wins) == ("complete", 80) and trial.train_seconds >= 3


@pytest.mark.slow
def test_the_whole_tree_is_metered(sweep, tmp_path):
    """The work is done by a daemon, whose parent has gone."""
    daemon = "import os, time\nos.fork() and os._exit(0)\nwhile time.process_time() < 2: pass\n"
    daemon += "open('done', 'w')"
    sweep(f"orphan({daemon!r})\nwhile not Path('done').exists(): time.sleep(0.1)\nresult(1)")
    assert 2 <= table(tmp_path, "ledger").query("phase == 'train'").cpu_seconds.item() < 3.5


@pytest.mark.slow
def test_no_child_outlives_a_killed_driver(launch, tmp_path):
    (tmp_path / "train.py").write_text(f"{PREAMBLE}orphan(); time.sleep(600)")
    (tmp_path / "tiny.yaml").write_text("agent: command\ncommand: python train.py\nbudget: 10m")
    driver = launch()
    wait_for(lambda: (tmp_path / "children").exists() and children(tmp_path))
    tree = psutil.Process(driver.pid).children(recursive=True)
    driver.kill()
    wait_for(lambda: all(map(is_gone, tree)))


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["resume_dir", "dir"])
def test_a_promotion_continues_a_program_only_if_it_can_resume(sweep, tmp_path, folder):
    code = """
    quality, seconds, saved = int(sys.argv[1]), float(sys.argv[2]), Path(sys.argv[3], "seconds")
    before = float(saved.read_text()) if saved.exists() else 0
    print(quality, before, seconds, file=open("segments", "a"))
    time.sleep(seconds)
    saved.write_text(str(before + seconds))
    result(quality)
    """
    more = "parameters: {quality: [10, 30, 60, 95]}\nbudget: 2s\nstrategy: halving"
    found = sweep(code, f'"{{quality}}", "{{budget_seconds}}", "{{{folder}}}"', more)
    segments = [line.split() for line in (tmp_path / "segments").read_text().splitlines()]
    own = [(float(before), float(more)) for quality, before, more in segments if quality == "95"]
    assert found["best"][0]["quality"] == 95 and len(own) > 1 and sum(own[-1]) == 2
    paid = sum(seconds for _, seconds in own)
    assert paid == 2 if folder == "resume_dir" else paid > 2 and not own[-1][0]
    trial = table(tmp_path, "trials").query("quality == 95").trial.item()
    assert table(tmp_path, "ledger").query(f"trial == {trial}").wall_seconds.sum() > paid

    checkpoints = table(tmp_path, "checkpoints").query("quality == 95")
    assert len(checkpoints) == len(own) and checkpoints.checkpoint.iloc[-1] == 3
    hourly = checkpoints.train_node_hours / checkpoints.train_seconds
    assert hourly.tolist() == pytest.approx([hourly.iloc[0]] * len(own), rel=0.25)


def test_a_burst_of_results_is_thinned_and_its_last_is_kept(sweep, tmp_path):
    sweep("for n in range(3000): result(n % 50)\nresult(99)")
    checkpoints = table(tmp_path, "checkpoints")
    assert checkpoints.wins.tolist()[:50] == list(range(50)) and checkpoints.wins.iloc[-1] == 99
    assert len(checkpoints) <= 52 + 10 * checkpoints.train_seconds.iloc[-1]


def test_ranges_and_seeds_are_passed_as_they_are_exported(sweep, tmp_path):
    more = "parameters: {n: {low: 1, high: 2, step: 1}, p: {low: 0, high: 1, points: 2}}"
    sweep("print(*sys.argv[1:]); result(1)", '"{n}", "{p}", "{seed}"', more)
    passed = {line for line in log_of(tmp_path).splitlines() if "wins" not in line}
    trials = table(tmp_path, "trials").itertuples()
    assert passed == {f"{row.n:d} {row.p:.1f} {row.seed}" for row in trials}


def test_a_study_refuses_another_grace_or_numbers_turned_to_text(sweep, tmp_path, load):
    sweep("result(1)", '"{clip}"', "parameters: {clip: [0.5, 1]}")
    for more in ["parameters: {clip: [0.5, 1]}\ngrace: 1m", "parameters: {clip: [0.5, 1, none]}"]:
        with pytest.raises(InputError, match=r"grace|values\.clip"):
            sweep("result(1)", '"{clip}"', more)
    wider = explore.load_space(tmp_path / "space.yaml")
    warnings = explore.forecast(wider, db=tmp_path / "studies.db")["warnings"]
    assert any("none" in warning for warning in warnings)


@pytest.mark.slow
def test_a_program_that_is_stopped_is_priced_by_its_budget(sweep, tmp_path):
    sweep("while True: result(1); time.sleep(0.1)", more="budget: 1s\ngrace: 1s\nrepeats: 2")
    longer = explore.load_space(tmp_path / "space.yaml", {"budget": "1h", "name": "long"})
    spent, db = table(tmp_path, "trials").node_hours.sum(), tmp_path / "studies.db"
    assert explore.forecast(longer, db=db)["node_hours"] == pytest.approx(1800 * spent, rel=0.3)
    seconds = explore.plan(longer, db=db, workers=1)["estimate"]["wall_seconds"]
    assert seconds == pytest.approx(7200, rel=0.01)


@pytest.mark.slow
def test_a_smoke_run_waits_for_a_first_result(sweep):
    code, more = "time.sleep(7); result(1); time.sleep(600)", "budget: 10m\ngrace: 0.1s"
    assert sweep(code, more=more, smoke=True)["complete"] == 1


@pytest.mark.alone
def test_a_forecast_regresses_on_the_parameters(sweep, tmp_path, load):
    code, more = "time.sleep(int(sys.argv[1]) / 4); result(50)", "repeats: 2\nparameters:\n  size: "
    sweep(code, '"{size}"', f"{more}[2, 8, 16]")
    untried = explore.load_space(tmp_path / "space.yaml", {"size": [4], "repeats": 100})
    found, spent = explore.forecast(untried, db=tmp_path / "studies.db"), table(tmp_path, "trials")
    means = 100 * spent.groupby("size").node_hours.mean()
    assert found["node_hours"] == pytest.approx(means[2] + (means[8] - means[2]) / 3, rel=0.25)
    assert found["node_hours"] < 0.75 * means.mean()


@pytest.mark.slow
def test_a_forecast_of_a_longer_budget_counts_the_start_up_once(sweep, tmp_path):
    code = "time.sleep(1 + float(sys.argv[1])); result(50)"
    sweep(code, '"{budget_seconds}"', "budget: 1s\ngrace: 1h\nrepeats: 3")
    longer = explore.load_space(tmp_path / "space.yaml", {"budget": "100s", "repeats": 1})
    found = explore.forecast(longer, db=tmp_path / "studies.db")
    assert 86400 * found["calendar_days"] == pytest.approx(101, rel=0.1)


def test_a_cluster_runs_it(sweep, tmp_path, dask):
    dask.add_workers(0)
    found = sweep("print('from afar'); result(77)", cluster=dask.profile)
    assert found["best"][0]["wins"] == 77 and "from afar" in log_of(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the command is missing"),
        ('command: [t, "{rat}"]\nparameters: {rate: 1}', "did you mean 'rate'"),
        ("command: [t]\nparameters: {rate: [1, 2]}", "the command does not take it"),
        ('command: [t, "{seed}"]\nparameters: {seed: [1, 2]}', "is filled in for you"),
        ("command: t 'open", "no closing quotation"),
        ("command: [t]\nevaluate: {games: 10}", "that is up to the command"),
        ("command: [t]\nneeds: {cores: 0}", "cores"),
    ],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(InputError, match=message):
        load(f"agent: command\nbudget: 1s\n{text}")


def test_only_the_objectives_opponent_counts_and_a_program_with_none_is_told(sweep):
    code = """
    if sys.argv[1] == "true":
        result(90, opponent="random")
    result(20, opponent="mcts")
    """
    found = sweep(
        code, '"{both}"', "parameters: {both: [true, false]}\nobjective: {opponent: random}"
    )
    assert [design["wins"] for design in found["best"]] == [90]
    assert 'results against "mcts", but none' in found["failures"][0]["failure"]


@pytest.mark.parametrize("style", ["", "|\n  ", ">\n  "])
@pytest.mark.parametrize("space", ["", " "])
def test_a_command_may_be_continued_with_a_backslash(load, style, space):
    lines = f"command: {style}python a.py{space}\\\n    --lr {{lr}} b\\ c ' \\ '\n"
    words = load(f"agent: command\n{lines}parameters: {{lr: 1}}\nbudget: 1s").program.words
    assert words == ("python", "a.py", "--lr", "{lr}", "b c", " \\ ")


@pytest.mark.parametrize("values", ["0.1,0.9", "0.1, 0.9", "0.1 0.9", "adam,sgd"])
def test_a_list_without_brackets_is_not_taken_for_one_text(load, values):
    text = 'agent: command\ncommand: [a, "{lr}"]\nbudget: 1s\nparameters:\n  lr: '
    with pytest.raises(InputError, match=r"lr: .* several values; write \[[\w.]+, [\w.]+\]"):
        load(text + values)
    assert load(f'{text}"{values}"').grid.fixed["lr"] == values


def test_a_control_character_reaches_the_program_but_no_terminal_or_figure(tmp_path):
    program = "import json, sys; print(json.dumps(dict(wins=len(sys.argv[1]), losses=1)))"
    (tmp_path / "s.yaml").write_text(
        f'agent: command\ncommand: [python, -c, "{program}", "{{x}}", "\\a"]\nbudget: 9s\n'
        'parameters: {x: ["\\e[2J", "\\x01"]}'
    )
    runs = [command(name, "s.yaml", cwd=tmp_path) for name in ("plan", "run")]
    output = "".join(done.stdout + done.stderr for done in runs)
    assert "x=\\x1b[2J" in output and not set(output) & set("\x1b\x01\a")
    assert sorted(table(tmp_path, "trials").wins) == [1, 4]
    figures = list(tmp_path.glob("out/*/figures/*.svg"))
    assert figures and all(ElementTree.fromstring(path.read_text()) is not None for path in figures)
