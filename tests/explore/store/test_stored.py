"""What each release stored still opens whole. The folders come from tests/data/stored/make.py."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest import mock

import optuna
import pytest

import explore
from explore.store import schema
from explore.sweep.executor import LocalExecutor
from measure.results import to_records
from tests.helpers import ROOT

STORED = ROOT / "tests" / "data" / "stored"
REVISIONS = sorted(path.parent.name for path in STORED.glob("*/studies.db"))


@pytest.fixture(params=REVISIONS)
def exports(request, tmp_path, monkeypatch):
    """Goes into a copy of the folder, and gives what that release exported from it."""
    monkeypatch.chdir(shutil.copytree(STORED / request.param, tmp_path / "copy"))
    return json.loads(Path("exports.json").read_text())


def near(value):
    return pytest.approx(value, rel=1e-9, abs=0) if isinstance(value, float) else value


def test_this_version_has_left_its_own():
    assert schema.REVISION in REVISIONS


def test_every_row_and_column_is_as_it_was(exports):
    for study, tables in exports.items():
        for table, then in tables.items():
            now = to_records(explore.export(table, study=study))
            for old, new in zip(then, now, strict=True):
                assert {key: new[key] for key in old} == {k: near(v) for k, v in old.items()}
    assert len(optuna.load_study(study_name="hive", storage="sqlite:///studies.db").trials) == 4


@pytest.mark.slow
def test_each_of_its_studies_reports(exports):
    for study in exports:
        assert explore.report(study=study)["best"]


def test_its_checkpoints_play(exports):
    for game in ("hive", "draft"):
        for row in exports[game]["checkpoints"]:
            name = f"trial:{row['trial']}@{row['checkpoint']}"
            played = explore.match(game, name, "random", games=2, study=game)
            assert played["wins"] + played["draws"] + played["losses"] == 2


def test_its_paused_trial_goes_on_from_its_snapshot(exports):
    (paused,) = (row["trial"] for row in exports["hive"]["trials"] if row["state"] == "paused")
    explore.run(explore.load_space("hive.yaml"), mix_nodes=True, rating=0, report=False, quiet=True)
    _, last = explore.export("attempts", study="hive").query(f"trial == {paused}").itertuples()
    assert (last.state, last.from_iterations) == ("complete", 1)


@pytest.mark.parametrize("exports", ["0005"], indirect=True)
def test_a_study_that_was_begun_on_pytorch_gives_its_later_trials_no_faster_code(exports):
    space = explore.load_space("hive.yaml", {"repeats": 3})
    assert explore.plan(space)["conflict"] is None
    submitted, submit = [], LocalExecutor.submit

    def watch(executor, worker, job):
        if not isinstance(job, list):  # of jobs to warm up with
            submitted.append(job.parameters["inference"])
        submit(executor, worker, job)

    with mock.patch.object(LocalExecutor, "submit", watch):
        explore.run(space, mix_nodes=True, rating=0, report=False, quiet=True)
        explore.run(replace(space, name="new"), max_trials=1, rating=0, report=False, quiet=True)
    assert submitted == ["pytorch"] * 3 + ["auto"]
