"""The same tests on local processes, and on a real Dask scheduler with two workers."""

import signal
from types import SimpleNamespace

import pytest

from tests.dask import free_port
from tests.helpers import (
    PATIENCE_SECONDS,
    TINY_SPACE,
    command,
    is_gone,
    last_weights,
    states,
    table,
    wait_for,
    wait_for_phase,
    workers_of,
)

pytestmark = pytest.mark.slow

TWO_TRIALS = ["--set", "depth=[1]", "--snapshot-every", "0.2s", "--workers", 2, "--no-report"]
# So long that a kill comes before its end, though the ledger that times the kill is seconds behind.
SECONDS_LONG = [*TWO_TRIALS, "--set=budget.iterations=600", "--rating=0", "--set=dropout=0.1"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    (folder / "tiny.yaml").write_text(TINY_SPACE)
    command("run", "tiny.yaml", *SECONDS_LONG, cwd=folder)
    return folder


@pytest.fixture(params=["local", "dask"])
def start(request, launch, tmp_path):
    """Starts a sweep, and returns once both its trials have left a snapshot."""
    dask = request.getfixturevalue("dask") if request.param == "dask" else None
    if dask:
        dask.add_workers(free_port(), free_port())

    def start(*flags):
        driver = launch(*flags, *(["--cluster", dask.profile] if dask else []))
        wait_for(
            lambda: table(tmp_path, "ledger").query("phase == 'snapshot'").trial.nunique() == 2
        )
        workers = dask.our_workers() if dask else workers_of(driver)
        machines = [*dask.workers.values()] if dask else workers
        return SimpleNamespace(driver=driver, workers=workers, machines=machines)

    return start


def check_ledger(folder):
    """The ledger shares out just what was metered, and one host is one meter at a time."""
    ledger, meters = table(folder, "ledger"), table(folder, "meters")
    charged = (meters.meter_energy_mwh - meters.other_energy_mwh).sum()
    assert ledger.energy_mwh.sum() == pytest.approx(charged, rel=1e-6, abs=0) and charged > 0
    assert (ledger.node_hours >= 0).all()
    return ledger, meters


def test_a_kill_in_mid_trial_is_charged_and_changes_no_result(start, unbroken, tmp_path):
    sweep = start(*SECONDS_LONG)
    sweep.machines[0].kill()
    assert sweep.driver.wait(PATIENCE_SECONDS) == 0
    assert all(map(is_gone, sweep.workers))
    assert last_weights(tmp_path) == last_weights(unbroken)
    same = ["board", "checkpoint", "iterations", "wins", "draws"]
    assert table(tmp_path, "checkpoints")[same].equals(table(unbroken, "checkpoints")[same])
    attempts = table(tmp_path, "attempts")
    assert sorted(attempts.state) == ["complete", "complete", "lost"]
    assert (attempts.node_hours > 0).all() and attempts.from_iterations.max() > 0
    assert len(check_ledger(tmp_path)[1]) == 1


def test_an_interrupt_pauses_the_trials_and_every_second_is_in_the_ledger(start, tmp_path):
    sweep = start(*TWO_TRIALS, "--budget", "1h")
    sweep.driver.send_signal(signal.SIGINT)
    assert sweep.driver.wait(PATIENCE_SECONDS) == 130
    assert all(map(is_gone, sweep.workers)) and states(tmp_path) == ["paused"] * 2
    ledger, meters = check_ledger(tmp_path)
    assert ledger.wall_seconds.sum() == pytest.approx(2 * meters.wall_seconds.item(), rel=0.1)


def test_a_hung_trial_is_stopped_and_the_other_goes_on_until_the_driver_is_killed(start, tmp_path):
    sweep = start(*TWO_TRIALS, "--budget", "1h", "--hang-limit", "5s")
    sweep.workers[0].suspend()
    wait_for(lambda: sorted(states(tmp_path)) == ["failed", "running"])
    assert list(map(is_gone, sweep.workers)) == [True, False]
    assert "it hung" in table(tmp_path, "trials").failure.dropna().item()
    wait_for_phase(tmp_path, "stalled")
    sweep.driver.kill()
    wait_for(lambda: is_gone(sweep.workers[1]))
