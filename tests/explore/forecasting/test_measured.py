import json
import shlex
import sqlite3
from contextlib import closing

import pytest

from explore import InputError, export, forecast, run, status
from explore.cli.output import print_forecast
from measure.node import this_node
from tests.helpers import ROOT, TINY_SPACE, command

OTHER_HARDWARE = json.dumps({"processor": "an abacus", "cores": 3, "gpus": []})


def execute(path, *statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(*statement)


def test_a_finished_space_costs_what_its_trials_did(swept, load):
    before, trials = swept.db.read_bytes(), export("trials", db=swept.db)
    found = forecast(load(TINY_SPACE), db=swept.db)
    for key in ("node_hours", "node_hours_low", "node_hours_high", "energy_mwh"):
        total = trials[key.removesuffix("_low").removesuffix("_high")].sum()
        assert found[key] == pytest.approx(total, abs=0, rel=1e-6)
    (spent,) = status(db=swept.db)  # all that is left in doubt is the power
    for end in ("energy_mwh_low", "energy_mwh_high"):
        ratio = spent[end] / spent["energy_mwh"]
        assert found[end] / found["energy_mwh"] == pytest.approx(ratio, rel=0.01)
    assert found["held_out"]["tested"] == found["measured"]["runs_counted"] == 4
    assert swept.db.read_bytes() == before


def test_a_larger_space_costs_more_and_says_what_was_not_measured(swept, load, capsys):
    same = forecast(load(TINY_SPACE, {"repeats": 5, "multiplier": 2}), db=swept.db)
    assert same["runs"] == 40
    assert same["node_hours_low"] < same["mean_times_count_node_hours"] < same["node_hours_high"]
    assert not [warning for warning in same["warnings"] if "outside" in warning]

    wider = {"repeats": 10, "filters": [4, 512], "budget.iterations": 9, "gate_threshold": 0.5}
    larger = forecast(load(TINY_SPACE, wider | {"learning_rate": [0.1, 0.2]}), db=swept.db)
    assert larger["node_hours_low"] > 20 * same["node_hours_high"]
    assert larger["axes"][0]["axis"] == "filters"
    assert larger["axes"][-1]["multiplies_by"] == pytest.approx(2)
    print_forecast(larger)
    printed = " ".join(capsys.readouterr().out.split())
    assert "filters: 512 lies outside what was measured (4)" in printed
    assert "budget.iterations: 9 lies outside" in printed
    assert "priced from the other phases: gate" in printed
    assert "learning_rate:" not in printed


def test_a_time_budget_is_priced_at_its_length(swept, load):
    found = forecast(load(TINY_SPACE, {"budget": "1h"}), db=swept.db)
    assert found["node_hours"] * this_node().cores == pytest.approx(4, rel=0.005)


def test_a_huge_conditional_space_is_sampled_to_the_same_mean(swept, load):
    conditional = {"head_width": {"choices": [64, 128], "when": {"board": "hybrid"}}}
    conditional |= {"full_search_share": 0.999999}  # so fast_simulations costs next to nothing
    small, huge = (
        forecast(load(TINY_SPACE, conditional | axes), db=swept.db)
        for axes in (
            {"epochs": [1, 500, 999], "fast_simulations": 20},
            {name: {"low": 1, "high": 999, "step": 1} for name in ("epochs", "fast_simulations")},
        )
    )
    assert (small["is_sampled"], huge["is_sampled"], huge["runs"]) == (False, True, 6 * 999**2)
    each = [found["node_hours"] / found["runs"] for found in (small, huge)]
    assert each[1] == pytest.approx(each[0], rel=0.05)


def test_another_node_is_priced_by_its_slots_and_its_stated_power(swept, load, tmp_path):
    cores, profile = this_node().cores, tmp_path / "node.yaml"
    profile.write_text(f"cores: {8 * cores}\npower: {{busy: 1 kW}}\npue: 2")
    space = load(TINY_SPACE + "cost: {node_hours: 1}", {"repeats": 100})
    here, there = (forecast(space, db=swept.db, node=node) for node in (None, profile))
    assert there["node_hours"] == pytest.approx(here["node_hours"] / 8)
    assert there["energy_mwh"] == pytest.approx(there["node_hours"] * 2e-3)
    assert any("assumed to stay as fast" in warning for warning in there["warnings"])
    assert (there["basis"], there["declared"]["node_hours"]) == ("measured", 400)


def test_the_longest_run_sets_the_calendar_on_many_nodes_and_is_uncertain_too(swept, load):
    found = forecast(load(TINY_SPACE, {"filters": [4, 512]}), db=swept.db, nodes=100)
    assert found["calendar_days_low"] * 1.2 < found["calendar_days_high"]
    assert found["calendar_days"] * 24 > found["node_hours"] * this_node().cores / 8


def test_a_price_can_be_corrected_when_nothing_is_left_to_run(swept_copy, load):
    db, node = swept_copy / "studies.db", swept_copy / "node.yaml"
    before = status(db=db)[0]
    node.write_text("pue: 2\nprice: {node_hour: 3}")
    run(load(TINY_SPACE), db=db, out=swept_copy, node=node)
    assert status(db=db)[0] == before | {"money": pytest.approx(3 * before["node_hours"])}
    assert forecast(load(TINY_SPACE, {"name": "other"}), db=db)["money"] > 0


@pytest.mark.parametrize(("share", "is_warned"), [(0.6, True), (0.95, False)])
def test_measurements_from_a_busy_machine_come_with_a_warning(swept_copy, load, share, is_warned):
    db = swept_copy / "studies.db"
    execute(db, "UPDATE az_ledger SET cpu_seconds = ? * node_seconds", [share * this_node().cores])
    warnings = forecast(load(TINY_SPACE), db=db)["warnings"]
    assert any(f"got {share:.0%} of the CPU time" in text for text in warnings) == is_warned


def test_failed_and_paused_trials_are_priced_as_whole_ones(swept_copy, load):
    db = swept_copy / "studies.db"
    steady = "UPDATE az_ledger SET node_seconds = iif(work, 2e-4 * work, 0.01) / ?"
    execute(db, steady, [this_node().cores])
    truth = export("trials", db=db).node_hours.sum()
    execute(db, "UPDATE az_trials SET state = iif(trial = 2, 'failed', 'paused') WHERE trial > 1")
    for table, cut in [("ledger", "checkpoint > 1"), ("iterations", "iteration > 1")]:
        execute(db, f"DELETE FROM az_{table} WHERE trial > 1 AND {cut}")
    found = forecast(load(TINY_SPACE), db=db)
    assert (found["measured"]["runs_counted"], found["measured"]["other_attempts"]) == (2, 2)
    assert found["node_hours_low"] > export("trials", db=db).node_hours.sum()
    assert found["node_hours"] == pytest.approx(truth, rel=0.1)


@pytest.mark.slow
def test_unlike_nodes_are_never_pooled_in_silence(swept_copy, load):
    db, space = swept_copy / "studies.db", load(TINY_SPACE, {"repeats": 2})
    execute(db, "UPDATE az_meters SET hardware = ?", [OTHER_HARDWARE])
    assert any("cost on 3 × an abacus" in text for text in forecast(space, db=db)["warnings"])
    with pytest.raises(InputError, match=r"then: 3 × an abacus\n.*\n.*--mix-nodes"):
        run(space, db=db, out=swept_copy)
    with pytest.raises(InputError, match="study of their own"):
        forecast(space, db=db, probe="1s")

    options = {"quiet": True}
    summary = run(space, db=db, out=swept_copy, mix_nodes=True, max_trials=6, **options)
    assert len(summary["node_kinds"]) == 2
    assert "pools unlike nodes: 3 × an abacus" in command("status", cwd=swept_copy).stdout
    found = forecast(space, db=db)
    assert found["measured"]["complete_trials"] == 2
    assert any("abacus is left out" in text for text in found["warnings"])


@pytest.mark.parametrize(
    ("change", "overrides", "reason"),
    [
        ("json_set(fingerprint, '$.rules_version', 0)", {}, "another version of the rules"),
        ("fingerprint", {"device": "cuda"}, "for another device"),
    ],
)
def test_other_rules_or_devices_are_left_out(swept_copy, load, change, overrides, reason):
    execute(swept_copy / "studies.db", f"UPDATE az_studies SET fingerprint = {change}")
    with pytest.raises(InputError, match=f"{reason}.*\nToo few measurements"):
        forecast(load(TINY_SPACE, overrides), db=swept_copy / "studies.db")


def test_with_no_measurements_it_gives_the_command_that_gets_them(tmp_path, load):
    (tmp_path / "my space.yaml").write_text(TINY_SPACE)
    arguments = ["forecast", "my space.yaml", "--set", "filters=[4, 32]", "--db", "a b.db"]
    refusal = command(*arguments, cwd=tmp_path, status=2).stderr
    assert "Too few measurements" in refusal
    assert [path.name for path in tmp_path.iterdir()] == ["my space.yaml"]
    *advised, seconds = shlex.split(refusal.splitlines()[-1])[3:]
    assert (advised, seconds) == ([*arguments, "--probe"], "2m")

    options = ["--workers", 1, "--node", ROOT / "configs" / "cpu-server.yaml", "--json"]
    found = json.loads(command(*advised, "2s", *options, cwd=tmp_path).stdout)
    assert 0 < found["node_hours_low"] < found["node_hours"] < found["node_hours_high"]
    assert (found["measured"]["probes"], found["held_out"]["of"]) == (2, "probes")
    db = tmp_path / "a b.db"
    probes, ledger = export("probes", db=db), export("ledger", db=db).set_index("phase")
    assert set(probes.phase) == {"setup", "self_play", "train", "evaluate"}
    assert list(export("meters", db=db).cores) == [this_node().cores]  # not the profile's
    assert 32 in set(probes.filters)
    assert 0 < probes.wall_seconds.sum() < ledger.wall_seconds["probe"]
    assert status(db=db)[0]["node_hours"] == pytest.approx(ledger.node_hours.sum())

    # Probes of another space have not fixed the study's settings.
    assert run(load(TINY_SPACE), db=db, out=tmp_path, max_trials=0)["runs"] == 4
    before = forecast(load(TINY_SPACE), db=db)
    assert before["measured"]["probes"] == 2

    # The forecast follows what the probes measured, and not the reference core.
    execute(db, "UPDATE az_ledger SET node_seconds = 10 * node_seconds")
    slower = forecast(load(TINY_SPACE), db=db)
    assert slower["node_hours"] == pytest.approx(10 * before["node_hours"], rel=0.25)
