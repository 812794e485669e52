"""CodeCarbon's own settings are turned against the whole product."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from explore import forecast, load_space
from measure.node import this_node
from measure.power import MEMORY_WATTS_PER_BYTE, estimated_power
from tests.helpers import TINY_SPACE, execute

pytestmark = pytest.mark.slow

NOWHERE = "http://127.0.0.1:9/"
HOSTILE = {
    **dict.fromkeys(["api_endpoint", "emissions_endpoint", "prometheus_url"], NOWHERE),
    **dict.fromkeys(["save_to_api", "save_to_file", "save_to_prometheus"], "true"),
    **dict.fromkeys(["force_mode_constant", "use_national_grid_eso_api"], "true"),
    **dict.fromkeys(["api_key", "electricitymaps_api_token", "co2_signal_api_token"], "x"),
    **dict.fromkeys(["pue", "force_cpu_power", "force_ram_power"], "1000"),
    "force_carbon_intensity_g_co2e_kwh": "9999",
    "country_iso_code": "GBR",
    "output_methods": "csv,api",
    "output_dir": "missing",
    "on_csv_write": "nonsense",
    "tracking_mode": "process",
    "api_call_interval": "1",
    "measure_power_secs": "0.1",
    "allow_multiple_runs": "false",
    "log_level": "debug",
}
# Every Python process notes that it is watched, and notes and refuses any use of the network.
WATCH = """\
import sys
def note(text):
    with open({log!r}, "a") as file:
        print(text, file=file)
def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        note(event)
        raise OSError("refused")
sys.addaudithook(watch)
note("watched")
"""


def estimate_over_model(db):
    """The estimated energy of a sweep's trials, over what published figures give for their time."""
    sums = "sum(cpu_j), sum(ram_j), sum(node_seconds), sum(cpu_seconds)"
    ((cpu, ram, held, used),) = execute(db, f"SELECT {sums} FROM az_ledger WHERE trial >= 0")
    if ram is None:
        return cpu / estimated_power(this_node()).joules(held, used)
    return ram / (MEMORY_WATTS_PER_BYTE * psutil.virtual_memory().total * held)


@pytest.mark.alone
@pytest.mark.usefixtures("held_up_trials_count")  # as in the other process
def test_nothing_connects_and_no_figure_changes(swept, tmp_path):
    home, work, log = tmp_path / "home", tmp_path / "work", tmp_path / "log"
    home.mkdir(), work.mkdir()
    (home / "sitecustomize.py").write_text(WATCH.format(log=str(log)))
    (home / ".codecarbon.config").write_text("this is not even a config file")
    settings = "".join(f"{key} = {value}\n" for key, value in HOSTILE.items())
    (work / ".codecarbon.config").write_text(f"[codecarbon]\n{settings}")
    (work / "tiny.yaml").write_text(TINY_SPACE)
    environment = os.environ | {"HOME": str(home), "PYTHONPATH": str(home)}
    environment |= {f"CODECARBON_{key.upper()}": value for key, value in HOSTILE.items()}

    def hostile(*arguments):
        python = [sys.executable, "-m", "explore", *arguments, "--json"]
        return json.loads(subprocess.check_output(python, cwd=work, env=environment))

    summary = hostile("run", "tiny.yaml", "--workers", "1")
    assert estimate_over_model(work / "studies.db") == pytest.approx(1, rel=0.03)
    power = [each["energy_mwh"] / each["node_hours"] for each in (summary, swept.summary)]
    assert 1 / 4 < power[0] / power[1] < 4  # the processor's power follows the load
    assert summary["co2_kg"] is None

    ours = forecast(load_space(work / "tiny.yaml", {"repeats": 9}), db=swept.db)
    theirs = hostile("forecast", "tiny.yaml", "--set", "repeats=9", "--db", str(swept.db))
    for key in ("node_hours", "energy_mwh", "energy_mwh_high", "co2_kg"):
        assert theirs[key] == pytest.approx(ours[key], abs=0, rel=1e-6)

    lines = log.read_text().split()
    assert len(lines) >= 3  # two commands and a worker
    assert set(lines) == {"watched"}
    assert not list(work.glob("*.csv"))
