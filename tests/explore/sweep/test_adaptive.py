"""Live sweeps under the strategies that choose as they go."""

import json
import re
import shutil
from types import SimpleNamespace

import optuna
import pytest

from explore import InputError, export, forecast, load_space, plan, replay, report, run
from tests.helpers import TINY_SPACE, command

pytestmark = pytest.mark.slow

# With these, a trial can pause twice, and a checkpoint has rounds of 10, 20 and 40 games.
LONGER = {"budget.iterations": 4, "evaluate.checkpoints": 3, "evaluate.games": 40, "repeats": 2}
QUIET = {"rating": 0, "report": False, "quiet": True}
RANGES = TINY_SPACE.replace(
    "  filters: 4\n",
    """\
  filters: {low: 2, high: 6}
  learning_rate: {low: 1e-4, high: 1e-2, log: true}
  search: [puct, gumbel]
  c_puct: {low: 0.5, high: 2, when: {search: puct}}
""",
) + ('constraints: ["depth * filters <= 8"]\n')


@pytest.fixture(scope="module")
def halved(tmp_path_factory):
    """Halving in two calls, the first capped, and a grid of the same space. Only read it."""
    folder = tmp_path_factory.mktemp("halved")
    (path := folder / "tiny.yaml").write_text(TINY_SPACE)
    flags = [word for pair in LONGER.items() for word in ("--set", "{}={}".format(*pair))]
    flags += ["--strategy", "halving", "--workers", 2, "--rating", 0, "--json"]
    first = command("run", path, *flags, "--max-trials", 5, "--no-report", cwd=folder)
    shutil.copytree(folder, capped := tmp_path_factory.mktemp("capped") / "copy")
    second = command("run", path, *flags, cwd=folder)
    grid = folder / "grid.db"
    run(load_space(path, LONGER), db=grid, out=folder / "grid", **QUIET)
    summaries = [json.loads(done.stdout) for done in (first, second)]
    return SimpleNamespace(
        folder=folder, db=folder / "studies.db", grid=grid, capped=capped, summaries=summaries
    )


def weights(db):
    return {
        (row.board, row.depth, row.repeat, row.checkpoint): (db.parent / row.weights).read_bytes()
        for row in export("checkpoints", db=db).itertuples()
    }


def test_a_promoted_trial_has_the_weights_of_an_unbroken_one(halved):
    trials = export("trials", db=halved.db)
    assert set(trials.attempt[trials.state == "complete"]) == {3}
    assert weights(halved.db).items() < weights(halved.grid).items()


def test_no_training_is_paid_for_twice(halved):
    ledger, iterations = (export(table, db=halved.db) for table in ("ledger", "iterations"))
    assert not iterations.duplicated(["trial", "iteration"]).any()
    assert ledger.work[ledger.phase == "self_play"].sum() == iterations.self_play_work.sum()
    assert ledger.lost_node_hours.sum() == pytest.approx(0, abs=1e-9)


def test_dropped_trials_keep_their_results_and_lose_their_snapshots(halved):
    capped, ended = halved.summaries
    assert (capped["stopped_by"], ended["stopped_by"]) == ("max-trials", None)

    def snapshots(folder, state):
        trials = export("trials", db=folder / "studies.db").query("state == @state").trial
        return [
            file for trial in trials for file in (folder / "out").rglob(f"trial-{trial}/snapshot-*")
        ]

    files = snapshots(halved.capped, "paused")
    assert capped["paused"] == capped["snapshots"] == len(files) > 0
    assert capped["snapshot_bytes"] == sum(file.stat().st_size for file in files)
    assert (ended["complete"] + ended["pruned"], ended["snapshots"]) == (8, 0)
    assert not snapshots(halved.folder, "pruned")
    trials = export("trials", db=halved.db)
    assert (trials.state == "pruned").any() and trials.win_rate.notna().all()


def test_later_rounds_add_games_to_their_checkpoint(halved):
    checkpoints = export("checkpoints", db=halved.db)
    assert set(checkpoints.games) <= {10, 20, 40} and checkpoints.games.max() == 40
    matches = export("matches", db=halved.db)
    by_side = matches.groupby("side")[["wins", "draws", "losses"]].sum().sum(axis=1)
    assert by_side[0] == by_side[1] == checkpoints.games.sum() / 2


def test_optuna_has_each_trials_ending_and_all_its_games(halved):
    theirs = optuna.load_study(study_name="tiny", storage=f"sqlite:///{halved.db}").trials
    ours = export("trials", db=halved.db)
    assert [trial.state.name.lower() for trial in theirs] == ours.state.tolist()
    values = [trial.value for trial in theirs if trial.value is not None]
    assert values == pytest.approx(ours.win_rate[ours.state == "complete"].tolist())


@pytest.mark.slow
def test_the_report_gives_the_saving_and_the_course_of_the_search(halved, tmp_path):
    found = report(db=halved.db, out=tmp_path)
    (saved,) = (each["text"] for each in found["answer"] if each["topic"] == "Saved")
    assert f"{found['node_hours'] / found['full_space']['node_hours']:.1%} of its forecast" in saved
    assert found["pick"]["strength"] == pytest.approx(found["recommendation"]["expected"])
    assert "What the spend bought" in (tmp_path / "tiny" / "report.html").read_text()
    assert list(tmp_path.rglob("best-so-far.png"))


def test_a_forecast_allows_for_the_games_that_were_spared(halved):
    space = load_space(halved.folder / "tiny.yaml", LONGER)
    adaptive, whole = (forecast(space, db=db) for db in (halved.db, halved.grid))
    assert (adaptive["measured"]["runs_counted"], whole["measured"]["runs_counted"]) == (0, 8)
    assert adaptive["phases"]["evaluate"] > 0.7 * whole["phases"]["evaluate"]


@pytest.mark.slow
def test_the_grid_finishes_what_a_strategy_left(halved, tmp_path):
    folder = shutil.copytree(halved.folder, tmp_path / "copy")
    space = load_space(folder / "tiny.yaml", LONGER)
    summary = run(space, db=folder / "studies.db", out=folder / "out", **QUIET)
    assert (summary["complete"], summary["strategy"]) == (8, "grid")
    assert weights(folder / "studies.db") == weights(halved.grid)
    assert any("fewer games" in each["text"] for each in summary["answer"])


def test_a_call_that_runs_nothing_leaves_the_study_its_strategy(halved, tmp_path):
    folder = shutil.copytree(halved.folder, tmp_path / "copy")
    space, db = load_space(folder / "tiny.yaml", LONGER), folder / "studies.db"
    summary = run(space, db=db, out=folder / "out", max_node_hours=1e-9, **QUIET)
    assert summary["pick"] == halved.summaries[1]["pick"]


@pytest.mark.slow
def test_another_strategy_goes_on_though_saved_files_are_gone(halved, tmp_path):
    folder = shutil.copytree(halved.capped, tmp_path / "copy")
    for file in folder.rglob("*.safetensors"):
        file.unlink()
    space = load_space(folder / "tiny.yaml", LONGER | {"strategy": "thrifty"})
    summary = run(space, db=folder / "studies.db", out=folder / "out", max_trials=6, **QUIET)
    assert summary["complete"] > halved.summaries[0]["complete"]
    assert summary["failed"] == summary["running"] == 0
    pick = summary["pick"]
    assert pick["strength_low"] < pick["strength"] < pick["strength_high"]


@pytest.mark.parametrize("name", ["tpe", "thrifty"])
@pytest.mark.slow
def test_continuous_and_conditional_axes_are_explored_within_the_constraints(load, tmp_path, name):
    space, db = load(RANGES, {"strategy": name}), tmp_path / "s.db"
    summary = run(space, db=db, out=tmp_path, max_trials=12, rating=0, report=name == "thrifty")
    trials = export("trials", db=db)
    assert (len(trials), summary["outside"], summary["failed"]) == (12, 0, 0)
    assert trials.learning_rate.between(1e-4, 1e-2).all() and trials.learning_rate.nunique() > 5
    assert (trials.depth * trials.filters <= 8).all()
    assert (trials.c_puct.notna() == (trials.search == "puct")).all()
    assert replay(name, spend=0.9, seeds=1, db=db)[0]["pick"]["filters"] in set(trials.filters)


@pytest.mark.slow
def test_search_players_are_raced_by_their_games(load, tmp_path):
    text = "game: checkers\nagent: players\nparameters: {player: [random, minimax], depth: 2}\n"
    space = load(text, {"strategy": "halving", "evaluate.games": 60})
    run(space, db=(db := tmp_path / "s.db"), out=tmp_path, workers=1, **QUIET)
    assert export("trials", db=db).set_index("player").games["minimax"] == 60


def test_a_range_needs_points_or_a_strategy_and_a_cap(load, tmp_path):
    with pytest.raises(InputError, match=r"add 'points: 3', or choose a strategy .* thrifty"):
        load(RANGES)
    space = load(RANGES, {"strategy": "random"})
    assert plan(space, db=tmp_path / "s.db")["continuous"] == ["filters", "learning_rate", "c_puct"]
    with pytest.raises(InputError, match="random needs a cap"):
        run(space, db=tmp_path / "s.db", out=tmp_path)


@pytest.mark.parametrize(
    ("strategy", "cap", "tiny"),
    [
        ("grid", "max_node_hours", 1e-7),
        ("thrifty", "max_energy", "0.01J"),
        ("tpe", "max_time", "1ms"),
    ],
)
@pytest.mark.slow
def test_a_cap_too_small_for_one_trial_says_what_would_work(load, tmp_path, strategy, cap, tiny):
    space, flag = load(TINY_SPACE, {"strategy": strategy}), f"--{cap.replace('_', '-')}"
    options = {"db": tmp_path / "s.db", "out": tmp_path, "max_trials": 1, **QUIET}
    with pytest.raises(InputError, match=f"{flag} is too small for one trial"):
        run(space, **options, **{cap: tiny})
    with pytest.raises(InputError) as refusal:  # now perhaps before its meter has started
        run(space, **options, **{cap: tiny})
    enough = re.search(rf"Use {flag} (\S+)", str(refusal.value))[1]
    assert run(space, **options, **{cap: enough})["complete"] == 1
