"""`run --track` and `report --watch`. Each tracker's own reader is the oracle."""

import socket
import subprocess
import sys
import threading
import time

import pytest

import explore
from explore import InputError, tracking
from explore.api import watch
from explore.tracking import _without_secrets
from tests.helpers import TINY_SPACE, command, sweep, table, wait_for

TRAINER = """\
agent: command
command: [python, -c, "{code}", "{x}"]
parameters:
  x: [1, 2]
  code: "import sys; [print('{\\"loss\\": %s, \\"a b/../é\\": 5}' % (int(sys.argv[1]) / n))
    for n in (1, 2)]"
objective: {metric: loss}
budget: 9s
"""


@pytest.fixture(autouse=True)
def no_server(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def scalars(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder)).Reload()
    return {tag: {e.step: e.value for e in events.Scalars(tag)} for tag in events.Tags()["scalars"]}


def test_tensorboard_reads_back_losses_strength_and_cost(load, tmp_path):
    sweep(load(TINY_SPACE), tmp_path, track="tensorboard", max_trials=1)
    found = scalars(tmp_path / "tiny" / "tensorboard" / "trial-0")
    checkpoints, iterations = table(tmp_path, "checkpoints"), table(tmp_path, "iterations")
    assert found["win_rate"] == pytest.approx(dict(checkpoints[["checkpoint", "win_rate"]].values))
    assert found["value_loss"] == pytest.approx(
        dict(iterations[["iteration", "value_loss"]].values)
    )
    last = checkpoints.iloc[-1]
    assert found["node_hours"][last.checkpoint] == pytest.approx(last.node_hours, rel=0.01)
    assert found["energy_mwh"][last.checkpoint] == pytest.approx(last.energy_mwh, rel=0.2)


@pytest.mark.slow
def test_mlflow_reads_back_a_study_that_was_run_in_two_calls(load, tmp_path):
    from mlflow import MlflowClient

    for trials in (1, 2):
        sweep(load(TRAINER), tmp_path, track=["mlflow"], max_trials=trials)
    client = MlflowClient(f"sqlite:///{tmp_path}/space/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("space").experiment_id])
    ends = table(tmp_path, "checkpoints").query("checkpoint == 2").set_index("x")
    assert sorted(run.data.params["x"] for run in runs) == ["1", "2"]
    for run in runs:
        x, history = int(run.data.params["x"]), client.get_metric_history(run.info.run_id, "loss")
        assert [(each.step, each.value) for each in history] == [(1, x), (2, x / 2)]
        assert run.data.metrics["node_hours"] == pytest.approx(ends.node_hours[x])
        assert (run.info.status, len(run.data.metrics)) == ("FINISHED", 4)


def test_a_tracker_that_fails_stops_no_sweep(load, tmp_path):
    load(TRAINER)
    (tmp_path / "taken").write_text("a file, where its folder should go")
    done = command("run", "space.yaml", "--track=tensorboard=taken", "--no-report", cwd=tmp_path)
    assert "Tracking to tensorboard has stopped" in done.stderr and "2 complete" in done.stdout


@pytest.mark.slow
def test_a_tracker_that_hangs_stops_no_sweep(load, tmp_path, monkeypatch):
    monkeypatch.setattr(tracking, "_CLOSE_SECONDS", 8)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        place = f"mlflow=http://127.0.0.1:{silent.getsockname()[1]}"
        assert sweep(load(TRAINER), tmp_path, track=place)["complete"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", tracking.TRACKERS)
def test_a_tracker_connects_to_nothing(load, tmp_path, monkeypatch, name):
    """The hook stops any attempt before it is made, and notes it."""
    (hooks := tmp_path / "hooks").mkdir()
    (hooks / "sitecustomize.py").write_text(
        "import sys\n"
        "def refuse(event, arguments):\n"
        "    if event in ('socket.connect', 'socket.getaddrinfo', 'socket.sendto'):\n"
        f"        print(event, arguments, file=open({str(tmp_path / 'attempts')!r}, 'a'))\n"
        "        raise OSError('refused by the test')\n"
        "if 'writers.py' in ' '.join(sys.orig_argv):\n"
        f"    open({str(tmp_path / 'attempts')!r}, 'a').close()\n"
        "    sys.addaudithook(refuse)\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(hooks))
    for sign in ("PYTEST_CURRENT_TEST", "CI", "GITHUB_ACTIONS"):  # by which MLflow would keep quiet
        monkeypatch.delenv(sign, raising=False)
    assert sweep(load(TRAINER), tmp_path, track=name)["complete"] == 2
    assert (tmp_path / "attempts").read_text() == ""


def test_an_unknown_tracker_is_refused_before_anything_runs(load, tmp_path):
    with pytest.raises(InputError, match="did you mean 'tensorboard'"):
        sweep(load(TRAINER), tmp_path, track="tensorbord")
    assert not (tmp_path / "studies.db").exists()


@pytest.mark.slow
def test_a_watched_page_follows_the_sweep_and_then_stands(load, tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "REFRESH_SECONDS", 1)
    monkeypatch.setattr(watch, "_IDLE_FACTOR", 0)
    (tmp_path / "train.py").write_text(
        "import os, time\n"
        "while os.path.exists('first') and not os.path.exists('go'): time.sleep(0.05)\n"
        "open('first', 'w').close(); print('{\"loss\": 1}')"
    )
    load(
        "agent: command\ncommand: python train.py\nrepeats: 2\nbudget: 200s\n"
        "objective: {metric: loss}"
    )
    run = [sys.executable, "-m", "explore", "run", "space.yaml", "--workers=1", "--no-report"]
    db, page, results = tmp_path / "studies.db", tmp_path / "space" / "report.html", []
    with subprocess.Popen(run, cwd=tmp_path, stdout=subprocess.DEVNULL) as driver:
        try:
            wait_for(lambda: explore.status(db=db))
            watcher = threading.Thread(
                target=lambda: results.append(explore.report(db=db, out=tmp_path, watch=True))
            )
            watcher.start()
            wait_for(lambda: page.exists() and "1 complete" in page.read_text())
            assert 'http-equiv="refresh"' in page.read_text()
            time.sleep(1.5)
            assert not results
        finally:
            (tmp_path / "go").touch()
    watcher.join()
    assert (driver.returncode, results[0]["complete"]) == (0, 2)
    assert "2 complete" in page.read_text() and 'http-equiv="refresh"' not in page.read_text()


@pytest.mark.parametrize(
    ("place", "shown"),
    [
        ("tb@v2", "tb@v2"),
        ("https://ann:p@s/s@example.org/a?token=secret", "https://example.org/a"),
        ("sqlite:///runs@2/mlflow.db", "sqlite:///runs@2/mlflow.db"),
    ],
)
def test_a_place_is_shown_whole_but_for_its_secrets(place, shown):
    assert _without_secrets(place) == shown
