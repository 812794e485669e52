"""A command's trial that is cut short, and a study whose command or version has changed."""

import json
import os
import re
import signal
import tempfile
import time
from pathlib import Path

import pytest

from engines import command as program_files
from explore import InputError
from explore.store.writer import StudyWriter
from explore.sweep.executor import LocalExecutor
from tests.helpers import execute, table

RESUMING = """
folder, seconds = Path(sys.argv[1]), float(sys.argv[2])
print(json.dumps([len(list(folder.iterdir())), seconds]), file=open("starts", "a"), flush=True)
if seconds == 4:
    result(10, checkpoint=0)
end = time.monotonic() + seconds
while time.monotonic() < end:
    (folder / str(time.monotonic())).touch()
    result(50)
    time.sleep(0.1)
result(90)
"""
WORDS = '"{resume_dir}", "{budget_seconds}"'


def starts(folder):
    return [json.loads(line) for line in (folder / "starts").read_text().splitlines()]


def share_no_disk(monkeypatch):
    access = os.access
    monkeypatch.setattr(os, "access", lambda p, mode: "trial-" not in str(p) and access(p, mode))
    monkeypatch.setattr("engines.command.trial._SENDING_FACTOR", 1)


@pytest.mark.parametrize("is_shared", [True, False])
@pytest.mark.slow
def test_an_interrupted_program_goes_on_from_its_files_with_the_rest_of_its_budget(
    sweep, tmp_path, monkeypatch, is_shared
):
    if not is_shared:
        share_no_disk(monkeypatch)
    add_snapshot, seen = StudyWriter.add_snapshot, []

    def add_and_interrupt(writer, trial, snapshot):
        add_snapshot(writer, trial, snapshot)
        if (tmp_path / "starts").exists() and len(starts(tmp_path)) == trial.attempt < 3:
            seen.append(trial.attempt)
            if seen.count(trial.attempt) == 2:  # by now the program has written files
                os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(StudyWriter, "add_snapshot", add_and_interrupt)
    endings = [sweep(RESUMING, WORDS, "budget: 4s")["stopped_by"] for _ in range(3)]
    assert endings == ["interrupted", "interrupted", None]
    (files, budgets), attempts = zip(*starts(tmp_path), strict=True), table(tmp_path, "attempts")
    assert 0 == files[0] < files[1] < files[2]
    assert budgets == pytest.approx(list(4 - attempts.from_train_seconds))
    assert 4 == budgets[0] > budgets[1] > budgets[2]
    checkpoints = table(tmp_path, "checkpoints")
    assert checkpoints.checkpoint.tolist() == [*range(len(checkpoints))]
    assert checkpoints.wins.tolist() == [10, *[50] * (len(checkpoints) - 2), 90]
    last = checkpoints.iloc[-1]
    assert last.train_seconds >= 4 and last.train_node_hours > attempts.node_hours.iloc[-1]


@pytest.mark.slow
def test_a_program_stops_before_its_hosts_wall_time_and_goes_on(sweep, tmp_path, monkeypatch):
    submit = LocalExecutor.submit

    def with_deadline(executor, worker, job):
        if getattr(job, "folder", None) and not job.snapshot:
            job = type(job)(**vars(job) | {"deadline_seconds": 1.5})
        submit(executor, worker, job)

    monkeypatch.setattr(LocalExecutor, "submit", with_deadline)
    assert sweep(RESUMING, WORDS, "budget: 2.5s")["best"][0]["wins"] == 90
    assert table(tmp_path, "attempts").state.tolist() == ["paused", "complete"]
    assert starts(tmp_path)[1][0] > 0 and starts(tmp_path)[1][1] < 1.5


def test_files_too_large_to_send_stay_where_the_log_says(sweep, tmp_path, monkeypatch):
    share_no_disk(monkeypatch)
    monkeypatch.setattr(program_files, "MAX_FOLDER_BYTES", 10)
    monkeypatch.setattr(tempfile, "tempdir", None)  # so that a worker reads its own TMPDIR
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "gettempdir", lambda: os.environ["TMPDIR"])
    sweep('Path(sys.argv[1], "model").write_text("x" * 100); result(1)', '"{dir}"')
    (log,) = tmp_path.glob("out/**/attempt-1.log")
    kept = re.search("Its files stay in (.*) on ", log.read_text())[1]
    assert Path(kept, "files", "model").read_text() == "x" * 100


def test_no_program_starts_before_its_attempt_is_stored(sweep, monkeypatch):
    begin = StudyWriter.begin
    monkeypatch.setattr(StudyWriter, "begin", lambda *given: time.sleep(1) or begin(*given))
    code = """
    import sqlite3
    result(*sqlite3.connect("studies.db").execute("SELECT count(*) FROM az_attempts").fetchone())
    """
    assert sweep(code)["best"][0]["wins"] == 1


def test_a_range_that_refines_a_list_runs_only_its_new_values(sweep, tmp_path):
    sweep("result(1)", '"{x}"', "parameters: {x: [1, 2]}")
    found = sweep("result(1)", '"{x}"', "parameters: {x: {low: 1, high: 2, step: 0.5}}")
    assert sorted(table(tmp_path, "trials").x) == [1, 1.5, 2] and found["complete"] == 3


AXIS = '"{x}"', "parameters: {x: [1, 2, 3]}"


def test_an_edited_script_is_refused_unless_the_edit_is_said_to_change_nothing(sweep):
    sweep("result(1)", *AXIS, max_trials=1)
    with pytest.raises(InputError, match=r"another version of train\.py.*--accept-edits"):
        sweep("result(1)  # a comment", *AXIS)
    assert sweep("result(1)  # a comment", *AXIS, max_trials=2, accept_edits=True)["complete"] == 2
    assert sweep("result(1)  # a comment", *AXIS)["complete"] == 3


@pytest.mark.parametrize(
    ("words", "more", "is_guarded"),
    [
        ("--config=a.yaml", "", True),
        ('"{config}.yaml"', "  config: [a]", True),
        ('"{config}{n}.yaml"', "  config: [b, a]\n  n: [1, 2]", True),
        ("-m, a", "", True),
        ("nothing", "guard: [train.py, a.py]", True),
        ("a.yaml", "guard: []", False),
        ("a.log, made.txt", "", False),
    ],
)
@pytest.mark.slow
def test_an_edit_during_a_sweep_stops_it(sweep, tmp_path, words, more, is_guarded):
    for name in ("a.yaml", "a2.yaml", "a.py", "a.log"):
        (tmp_path / name).touch()
    code = """
    for name in ("a.yaml", "a2.yaml", "a.py", "a.log", "made.txt"):
        print(file=open(name, "a"), flush=True)
    result(1)
    """
    given = code, f'"{{x}}", {words}', f"parameters:\n  x: [1, 2, 3]\n{more}"
    found = sweep(*given, max_trials=2)
    assert (found["stopped_by"], found["complete"]) == (
        ("edited", 1) if is_guarded else ("max-trials", 2)
    )
    assert is_guarded or sweep(*given)["complete"] == 3


def test_a_file_that_comes_after_failed_trials_is_guarded_from_then_on(sweep, tmp_path):
    given = "result(int(open(sys.argv[2]).read()))", '"{x}", wins.txt', AXIS[1]
    assert sweep(*given, max_trials=1)["failed"] == 1
    (tmp_path / "wins.txt").write_text("10")
    assert sweep(*given, max_trials=1, retry_failed=True)["complete"] == 1
    (tmp_path / "wins.txt").write_text("99")
    with pytest.raises(InputError, match=r"another version of wins\.txt"):
        sweep(*given)


@pytest.mark.slow
@pytest.mark.parametrize("earlier_results", [0, 500])
def test_a_program_with_nothing_left_to_do_ends_with_its_latest_result(
    sweep, tmp_path, monkeypatch, earlier_results
):
    add_snapshot = StudyWriter.add_snapshot

    def add_and_interrupt(writer, trial, snapshot):
        add_snapshot(writer, trial, snapshot)
        if trial.attempt == 1 and (tmp_path / "done").exists():
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(StudyWriter, "add_snapshot", add_and_interrupt)
    code = f"""
    if sys.argv[2] == "60":
        for wins in [1] * {earlier_results} + [63]:
            result(wins)
        time.sleep(0.5), Path("done").touch(), time.sleep(60)
    """
    assert sweep(code, WORDS)["stopped_by"] == "interrupted"
    assert sweep(code, WORDS)["best"][0]["wins"] == 63


def test_results_of_the_first_release_are_not_joined_unawares(sweep, tmp_path):
    sweep("result(1)", *AXIS, max_trials=1)
    execute(tmp_path / "studies.db", "UPDATE az_matches SET scoring_version = 1")
    with pytest.raises(InputError, match=r"earlier az-explore scored.*--mix-scoring"):
        sweep("result(1)", *AXIS)
    answer = sweep("result(1)", *AXIS, mix_scoring=True)["answer"]
    assert any(each["text"].endswith("The trials that have them: 0.") for each in answer)
