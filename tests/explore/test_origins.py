"""Trials that start from other trials' checkpoints, in a draft whose roster grows."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import optuna
import pytest

import explore
from engines.agents import AGENTS
from engines.arena import EvaluationSuite
from engines.games.draft import DRAFT, ROSTER_SCHEMA
from engines.stopwatch import no_progress
from explore import InputError
from explore.api.report import load_study_data
from explore.store.database import Database
from measure.results import is_untrained
from reports.findings import Findings, Goals
from reports.sections import learning
from tests.helpers import TINY_SPACE, command, without_metadata
from tests.reports.test_figures import check, plots_of

pytestmark = pytest.mark.slow

SPACE = """\
name: update
game: draft
parameters:
  head: [flat, relevance]
  newcomers: [0, 5]
  init_from: {choices: [none, "twin:newcomers=0"], when: {newcomers: 5}}
  roster: ours.yaml
  roster_size: 30
  depth: 1
  filters: 4
  episodes: 4
  simulations: 2
budget: {iterations: 2}
evaluate:
  games: 10
  simulations: 2
  checkpoints: 2
  rules: {roster_size: 30, newcomers: 5}
repeats: 2
"""
TWIN = "twin:newcomers=0"
PLAIN = {"name": "next", "repeats": 1, "newcomers": 5, "head": "flat"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The study was run in two calls, and its roster's file has since gone."""
    folder = tmp_path_factory.mktemp("update")
    (folder / "update.yaml").write_text(SPACE)
    shutil.copy(ROSTER_SCHEMA.shipped, folder / "ours.yaml")
    command("run", "update.yaml", "--max-trials", 3, "--rating", 0, "--no-report", cwd=folder)
    command("run", "update.yaml", "--workers", 2, "--no-report", cwd=folder)
    (folder / "ours.yaml").unlink()
    return folder


@pytest.fixture
def copy(home, tmp_path):
    shutil.copytree(home, tmp_path, dirs_exist_ok=True)
    shutil.copy(ROSTER_SCHEMA.shipped, tmp_path / "ours.yaml")
    return tmp_path


def table(folder, name, study="update"):
    return explore.export(name, db=folder / "studies.db", study=study)


def run(folder, space, **options):
    places = {"db": folder / "studies.db", "out": folder / "out"}
    return explore.run(space, **places, rating=0, report=False, quiet=True, **options)


def weights(folder, trial, checkpoint, study="update"):
    rows = table(folder, "checkpoints", study).set_index(["trial", "checkpoint"])
    return without_metadata((folder / rows.weights[trial, checkpoint]).read_bytes())


def test_each_follower_starts_from_the_last_checkpoint_of_its_own_twin(home):
    trials, origins = table(home, "trials").set_index("trial"), table(home, "origins")
    assert set(trials.state) == {"complete"} and len(trials) == 12
    assert origins.trial.tolist() == trials.index[trials.init_from.fillna("") == TWIN].tolist()
    for origin in origins.itertuples():
        ours, theirs = trials.loc[origin.trial], trials.loc[origin.source_trial]
        assert (theirs["head"], theirs["repeat"], theirs.newcomers) == (
            ours["head"],
            ours["repeat"],
            0,
        )
        assert (origin.source_study, origin.source_checkpoint) == ("update", 2)
        assert origin.node_hours == pytest.approx(theirs.node_hours)
        first, last = (weights(home, origin.trial, number) for number in (0, 2))
        assert first != last
        assert (first == weights(home, origin.source_trial, 2)) == (ours["head"] == "relevance")


def test_the_old_strength_is_measured_under_the_old_rules(home):
    matches = table(home, "matches")
    old = matches[matches.purpose == "origin"]
    assert set(old.trial) == set(table(home, "origins").trial) and set(old.checkpoint) == {0}
    assert old.rules.str.contains("roster_size=30 newcomers=0").all()
    assert matches[matches.purpose == "selection"].rules.str.contains("newcomers=5").all()


@pytest.mark.slow
def test_the_fronts_charge_a_follower_for_its_origin_and_do_not_call_it_untrained(home):
    database = Database(home / "studies.db")
    findings = Findings(load_study_data(database, database.study(None)), Goals())
    rows, own = findings.pooled.rows, table(home, "checkpoints")
    inherited = own.trial.map(table(home, "origins").set_index("trial").node_hours)
    assert rows.node_hours.tolist() == pytest.approx(
        (own.node_hours + inherited.fillna(0)).tolist()
    )
    assert is_untrained(rows).sum() == 8 and findings.designs.untrained.isna().sum() == 2
    parts = learning.regaining_section, learning.habits_section, learning.features_section
    plots = plots_of(section(findings) for section in parts)
    assert len(plots) == 2 + 3 + 2
    for plot in plots:
        check(plot)


@pytest.mark.slow
def test_the_report_compares_the_two_starts_and_has_habits_and_features(home, tmp_path):
    found = explore.report(db=home / "studies.db", out=tmp_path)
    starts = [(row["head"], row["start"], row["seeds"]) for row in found["regaining"]]
    assert sorted(starts) == [
        (h, s, 2) for h in ("flat", "relevance") for s in ("checkpoint", "nothing")
    ]
    assert "Regaining the old strength" in [each["topic"] for each in found["answer"]]
    assert {(row["group"], row["trials"]) for row in found["habits"]} == {
        ("head=flat", 4),
        ("head=relevance", 4),
    }
    assert {row["trials"] for row in found["features"]} == {6} and found["full_space"]
    counted = table(home, "readings").query("kind == 'habit'")
    assert set(counted.times) == {10 * 3}
    assert "It also needs ours.yaml" in Path(found["report"]).read_text()
    json.dumps(found, allow_nan=False)


@pytest.mark.slow
def test_the_study_keeps_its_roster(copy, load):
    (copy / "ours.yaml").write_text(
        ROSTER_SCHEMA.shipped.read_text().replace("attack: 38", "attack: 39")
    )
    places = {"db": copy / "studies.db", "out": copy / "out"}
    played = explore.match("draft", "trial:0", "greedy", games=2, rules={"newcomers": 15}, **places)
    assert (
        played["rules"]["roster"]
        == table(copy, "trials").roster[0]
        != load(SPACE).grid.fixed["roster"]
    )
    assert explore.rate(leaders=1, quiet=True, **places)["failures"] == []
    with pytest.raises(InputError, match=r"parameters.roster: ours#\w+ in the study, ours#"):
        run(copy, load(SPACE))
    assert explore.forecast(load(SPACE), db=places["db"])["node_hours"] > 0
    trial = optuna.load_study(study_name="update", storage=f"sqlite:///{places['db']}").trials[-1]
    assert trial.user_attrs["init_from"] == TWIN


@pytest.mark.slow
def test_another_study_may_be_named_and_costs_add_up_along_a_chain(copy, load):
    first = table(copy, "origins").merge(table(copy, "trials")[["trial", "head"]])
    first = first[first["head"] == "flat"].iloc[0]
    references = [f"update/trial:{first.trial}@1", "update / Twin@1: newcomers = 0"]
    run(copy, load(SPACE, PLAIN | {"init_from": references}))
    found = table(copy, "origins", "next").merge(
        table(copy, "trials", "next")[["trial", "init_from"]]
    )
    chained, twin = found.sort_values("init_from").itertuples()
    own = table(copy, "checkpoints").set_index(["trial", "checkpoint"]).node_hours
    assert chained.node_hours == pytest.approx(first.node_hours + own[first.trial, 1])
    assert weights(copy, chained.trial, 0, "next") == weights(copy, first.trial, 1)
    assert (twin.source_trial, twin.source_checkpoint) == (first.source_trial, 1)
    assert twin.init_from == "update/twin@1:newcomers=0"
    old = table(copy, "matches", "next").query("purpose == 'origin'").set_index("trial").rules
    assert old[twin.trial].str.contains("newcomers=0").all()
    assert old[chained.trial].str.contains("newcomers=5").all()
    assert run(copy, load(SPACE, PLAIN | {"init_from": references}), smoke=True)["complete"] == 2


@pytest.mark.slow
def test_a_smoke_test_tells_its_own_trials_from_those_of_the_study_with_its_name(copy, load):
    head = table(copy, "trials")["head"][0]
    changes = {"name": "update", "head": head, "init_from": "update/trial:0"}
    assert run(copy, load(SPACE, PLAIN | changes), smoke=True)["complete"] == 1


@pytest.mark.slow
def test_the_old_game_is_the_twins_whole_and_is_played_with_all_that_the_twin_knew(copy, load):
    """No character of the old game is dealt in the new, so the follower's head forgets them."""
    changes = {"newcomers": [0, 15], "roster_size": 15, "evaluate.games": 200}
    changes |= {"init_from": {"choices": ["none", TWIN], "when": {"newcomers": 15}}}
    space = load(SPACE, PLAIN | changes | {"learning_rate": 0.05})
    run(copy, space)
    old = table(copy, "matches", "next").query("purpose == 'origin'")
    assert old.rules.str.contains("roster_size=15 newcomers=0").all()

    (origin,) = table(copy, "origins", "next").itertuples()
    runs = list(space)
    source, job = space.job(runs[origin.source_trial]), space.job(runs[origin.trial])
    rules = dict(job.evaluation.rules, roster_size=15, newcomers=0)
    load_network = AGENTS["alphazero"].load
    loaded = load_network(DRAFT, source.parameters, weights(copy, origin.source_trial, 2, "next"))
    found = []
    for factory in (loaded, load_network(DRAFT, job.parameters, weights(copy, 2, 0, "next"))):
        test = EvaluationSuite(DRAFT, replace(job.evaluation, rules=rules), job.seed)
        rng = np.random.default_rng([job.seed, 2])
        sides = test.results(factory(test.game, job.evaluation, rng, no_progress), rng, no_progress)
        found.append([(side.wins, side.draws) for side in sides["random"]])
    assert found[0] == list(zip(old.wins, old.draws, strict=True)) != found[1]


def test_the_cost_of_regaining_is_read_from_the_followers_own_training(home):
    """The old game is given a score of a half, which followers pass between checkpoints 1 and 2."""
    database = Database(home / "studies.db")
    study = load_study_data(database, database.study(None))
    wins = study.checkpoints.checkpoint.map({0: 0, 1: 250, 2: 750})
    hours = study.checkpoints.checkpoint.map({0: 0.0, 1: 1.0, 2: 4.0})
    counts = {"wins": wins, "draws": 0, "losses": 1000 - wins, "games": 1000}
    study = replace(
        study,
        checkpoints=study.checkpoints.assign(
            **counts, win_rate=wins / 1000, score=wins / 1000, train_node_hours=hours
        ),
        matches=study.matches.assign(wins=250, draws=0, losses=250),
        ledger=study.ledger.assign(energy_mwh=3 * study.ledger.node_hours),
    )
    found = Findings(study, Goals()).regaining.table
    assert found.node_hours.tolist() == pytest.approx([2] * 4, rel=1e-9)
    assert found.energy_mwh.tolist() == pytest.approx([6] * 4, rel=1e-9)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"init_from": "updat/twin"}, "there is no study 'updat'; did you mean 'update'"),
        ({"init_from": "update/trial:99"}, "has no trial 99"),
        (
            {"init_from": "update/trial:0@7", "head": "relevance"},
            "has no checkpoint 7; it has 0, 1, 2",
        ),
        ({"init_from": "trial:0"}, "another's is written STUDY/trial:0"),
        ({"init_from": "update/twin", "depth": 2}, "its depth is 1, not 2"),
        ({"init_from": "update/twin", "repeats": 3}, "no trial with .* repeat=2"),
        ({"init_from": "update/twin:episodes=9"}, "no trial with .* episodes=9"),
    ],
)
def test_a_checkpoint_that_cannot_be_had_is_refused_before_any_trial(copy, load, overrides, cause):
    with pytest.raises(InputError, match=cause):
        run(copy, load(SPACE, PLAIN | overrides))
    assert table(copy, "trials", "next").empty


def test_missing_weights_are_refused_before_any_trial(copy, load):
    shutil.rmtree(copy / "out")
    with pytest.raises(InputError, match="the weights are missing"):
        run(copy, load(SPACE, PLAIN | {"init_from": "update/twin"}))


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("best", "names no checkpoint"),
        ("trial:3:depth=1", "names no checkpoint"),
        ("twin:dept=1", "did you mean 'depth'"),
        ("twin:depth=0", "the twin's depth: 0 is out of range"),
        ("twin:depth=3", "the space has no design with"),
        ("twin:filters=8", "the space has no design with"),
        ("twin:depth=1", "its depth is 1, not 2"),
        ("twin@3", "the last checkpoint is 2"),
    ],
)
def test_a_bad_reference_is_refused_when_the_space_is_read(load, reference, cause):
    with pytest.raises(InputError, match=cause):
        load(TINY_SPACE, {"init_from": ["none", reference]})


@pytest.mark.slow
def test_followers_wait_with_their_workers_in_any_game_and_fail_with_their_twin(tmp_path, load):
    """At that learning rate the twin's loss overflows."""
    axes = {"board": "simple", "depth": 1, "learning_rate": [0.003, 1e30]}
    found = run(tmp_path, load(TINY_SPACE, axes | {"init_from": ["twin@1", "none"]}), workers=4)
    trials = table(tmp_path, "trials", "tiny").set_index(["learning_rate", "init_from"])
    assert (found["complete"], found["failed"], found["stopped_by"]) == (2, 2, None)
    assert "is not complete, but failed" in trials.failure[1e30, "twin@1"]
    source, follower = trials.trial[0.003, "none"], trials.trial[0.003, "twin@1"]
    assert weights(tmp_path, follower, 0, "tiny") == weights(tmp_path, source, 1, "tiny")


@pytest.mark.slow
def test_a_chain_within_a_study_waits_link_by_link(tmp_path, load):
    chain = {"board": "simple", "depth": 1, "init_from": ["none", "trial:0@2", "trial:1"]}
    for options in ({"workers": 2}, {"smoke": True}):
        assert run(tmp_path, load(TINY_SPACE, chain), **options)["complete"] == 3
    assert table(tmp_path, "origins", "tiny").source_trial.tolist() == [0, 1]


def test_dense_heads_cannot_move_to_another_grid(load):
    text = "game: voronoi\nbudget: 1s\nparameters: {discretisation: [4, 6]}"
    start = {"init_from": ["none", "twin:discretisation=4"]}
    assert load(text, start | {"heads": "convolutional"}).runs == 4
    with pytest.raises(InputError, match="a board of another size"):
        load(text, start | {"heads": "dense"})
