"""The finals, a play-off, and the ways in which a study can grow, in real sweeps."""

import json
import shlex
import shutil

import optuna
import pytest
from pandas.testing import assert_frame_equal

import explore
from explore import InputError
from explore.store.writer import StudyWriter
from tests.helpers import TINY_SPACE, command, last_weights, table

# A trainer that takes no time, and whose true win rate is its first argument.
TRAINER = """\
import json, random, sys
rate, seed = float(sys.argv[1]), int(sys.argv[2])
rng = random.Random(seed)
wins = sum(rng.random() < rate for _ in range(200))
print(json.dumps({"wins": wins, "losses": 200 - wins}))
"""
COMMAND_SPACE = """\
name: own
agent: command
command: python3 -S train.py {rate} {seed} {label}
parameters:
  rate: [0.3, 0.5, 0.79, 0.8]
  label: "7"
budget: 20s
repeats: 6
"""
# Two searches that both beat random nearly every time.
SATURATED_SPACE = """\
name: searches
game: checkers
agent: players
parameters:
  player: minimax
  depth: [2, 4]
evaluate: {games: 60}
objective: {metric: score}
"""


def run(space, folder, **options):
    options = {"workers": 1, "report": False, "quiet": True} | options
    return explore.run(space, db=folder / "studies.db", out=folder / "out", **options)


def stop_in_the_finals(space, folder, monkeypatch, **options):
    """Runs `space`, and interrupts it as the second seed of its finals ends."""
    end = StudyWriter.end

    def interrupt(writer, trial, *arguments):
        if trial.run.repeat == -2:
            raise KeyboardInterrupt
        end(writer, trial, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(StudyWriter, "end", interrupt)
        run(space, folder, **options)


@pytest.fixture
def own_trainer(tmp_path, load):
    (tmp_path / "train.py").write_text(TRAINER)
    return load(COMMAND_SPACE)


def test_finals_take_their_share_and_give_the_headline(tmp_path, own_trainer):
    planned = explore.plan(own_trainer, db=tmp_path / "studies.db", workers=1)["estimate"]
    assert planned["finals_seeds"] == 6
    assert planned["finals_node_hours"] == pytest.approx(planned["node_hours"] / 4)
    result = run(own_trainer, tmp_path, rating=0.4, report=True)
    trials, finals = table(tmp_path, "trials"), table(tmp_path, "finals")
    assert len(trials) == result["complete"] == 24 == len(table(tmp_path, "checkpoints"))
    assert len(finals) == result["finals"] >= 4 and set(finals.rate) <= {0.79, 0.8}
    assert not set(finals.seed) & set(trials.seed) and finals.seed.is_unique
    assert result["finals_node_hours"] == pytest.approx(finals.node_hours.sum())
    assert finals.node_hours.sum() < 0.5 * (trials.node_hours.sum() + finals.node_hours.sum())
    copy = optuna.load_study(study_name="own", storage=f"sqlite:///{tmp_path / 'studies.db'}")
    assert len(copy.trials) == 24

    found, held_out = result["recommendation"], finals[finals.finals_stage == "confirmation"]
    held_out = held_out.tail(found["held_out_seeds"])
    assert len(held_out) >= 2 and set(held_out.rate) == {found["parameters"]["rate"]}
    assert found["expected"] == pytest.approx(held_out.win_rate.mean())
    expect = next(each["text"] for each in result["answer"] if each["topic"] == "Expect")
    assert f"{found['expected']:.1%} (" in expect
    assert f"leaves them out, expects {result['best'][0]['expected']:.1%}" in expect
    assert result["best"][0]["rate"] == found["parameters"]["rate"]
    expected = [row["expected"] for row in result["best"]]
    assert expected == sorted(expected, reverse=True) and len(result["answer"]) <= 10
    assert explore.forecast(own_trainer, db=tmp_path / "studies.db")["finals"]["seeds"] == 6

    recipe = explore.load_space(shutil.copy(result["space_file"], tmp_path))
    assert (recipe.runs, recipe.seed) == (1, 1)
    assert recipe.grid.fixed == {"rate": found["parameters"]["rate"], "label": "7"}


@pytest.mark.slow
def test_no_finals_are_played_with_no_share_or_past_a_cap_and_a_later_call_plays_them(
    tmp_path, own_trainer
):
    assert run(own_trainer, tmp_path, max_trials=20)["finals"] == 0
    result = run(own_trainer, tmp_path, rating=0)
    assert (result["complete"], result["finals"], result["recommendation"]["held_out_seeds"]) == (
        24,
        0,
        0,
    )
    assert run(own_trainer, tmp_path, max_node_hours=result["node_hours"])["finals"] == 0
    assert run(own_trainer, tmp_path, max_trials=27, rating=0.5)["finals"] == 3
    wider = explore.load_space(own_trainer.path, {"repeats": 7})
    assert run(wider, tmp_path, max_trials=29)["complete"] == 26


@pytest.mark.slow
def test_the_answers_command_settles_what_is_open_and_the_page_hides_its_database(
    tmp_path, own_trainer
):
    shutil.copy(own_trainer.path, tmp_path / "own.yaml")
    flags = "--workers=1", "--json"
    first = command(
        "run", "own.yaml", "--set=repeats=2", "--rating=0", "--db=my runs.db", *flags, cwd=tmp_path
    )
    advice = json.loads(first.stdout)["answer"][-1]["text"].split("`")[1]
    page = (tmp_path / "out/own/report.html").read_text()
    assert "--rating" in page and "my runs.db" not in page
    arguments = *shlex.split(advice)[1:], "--max-trials=11", "--no-report"
    result = json.loads(command(*arguments, *flags, cwd=tmp_path).stdout)
    assert (result["complete"], result["finals"]) == (8, 3)


@pytest.mark.slow
def test_finals_go_on_after_a_stop_and_more_repeats_take_none_of_their_seeds(
    tmp_path, own_trainer, load, monkeypatch
):
    stop_in_the_finals(own_trainer, tmp_path, monkeypatch, rating=0.4)
    assert table(tmp_path, "finals").state.tolist() == ["complete", "paused"]
    run(own_trainer, tmp_path, rating=0.4)
    finals = table(tmp_path, "finals")
    assert set(finals.state) == {"complete"} and finals.attempt.tolist()[:3] == [1, 2, 1]
    result = run(load(COMMAND_SPACE, {"repeats": 7}), tmp_path, rating=0)
    assert (result["complete"], result["outside"], result["finals"]) == (28, 0, len(finals))
    assert result["recommendation"]["held_out_seeds"] == 0  # they now count in the ranking
    assert sum(row["finals_seeds"] for row in result["best"]) == len(finals)


@pytest.mark.slow
def test_leaders_that_saturate_the_objective_are_separated_by_a_playoff(tmp_path, load):
    result = run(load(SATURATED_SPACE), tmp_path, report=True)
    deep, shallow = result["best"]
    assert deep["depth"] == 4 and shallow["expected"] > 0.95
    assert deep["playoff_score_low"] > shallow["playoff_score_high"]
    assert {"minimax:depth=2", "trial:0@1", "trial:1@1"} <= set(result["playoff"])
    answer = {each["topic"]: each["text"] for each in result["answer"]}
    assert "win nearly every game against random" in answer["Play-off"]
    assert answer["What matters"].startswith("By play-off score.")
    games = len(table(tmp_path, "matches"))
    assert "playoff" in set(table(tmp_path, "ledger").phase) and result["finals_node_hours"] > 0
    run(load(SATURATED_SPACE), tmp_path)
    assert len(table(tmp_path, "matches")) == games


@pytest.mark.slow
def test_every_design_is_ranked_against_a_new_opponent_without_training(swept_copy):
    flags = "rate", "--all", "--opponent", "minimax:depth=1", "--workers=1", "--json"
    result = json.loads(command(*flags, cwd=swept_copy).stdout)
    assert result["playoff"] == ["minimax:depth=1"] and result["games"]["playoff"] == 40
    scores = [row["playoff_score"] for row in result["best"]]
    assert len(scores) == 4 and scores == sorted(scores, reverse=True)
    assert table(swept_copy, "trials").attempt.tolist() == [1] * 4
    assert json.loads(command(*flags, cwd=swept_copy).stdout)["games"]["playoff"] == 0
    assert "Play-off: Designs are ranked by" in command("report", cwd=swept_copy).stdout
    assert "name the --opponent" in command("rate", "--all", cwd=swept_copy, status=2).stderr


def test_a_fixed_parameter_becomes_an_axis_and_old_trials_keep_their_value(swept_copy, load):
    before, wider = table(swept_copy, "trials"), load(TINY_SPACE, {"filters": [4, 2], "depth": [1]})
    assert explore.plan(wider, db=swept_copy / "studies.db")["finished"] == 2
    result = run(wider, swept_copy, rating=0)
    trials = table(swept_copy, "trials")
    assert trials.filters.tolist() == [4] * 4 + [2] * 2 and "filters" in result["axes"]
    assert trials[:4][["seed", "wins", "attempt"]].equals(before[["seed", "wins", "attempt"]])
    assert (result["complete"], result["outside"]) == (4, 2)
    with pytest.raises(InputError, match=r"parameters\.filters: an axis in the study"):
        run(load(TINY_SPACE), swept_copy)


@pytest.mark.parametrize("is_kept", [True, False])
@pytest.mark.slow
def test_a_longer_budget_goes_on_from_what_is_stored(tmp_path, swept_copy, load, is_kept):
    before, space = table(swept_copy, "checkpoints"), load(TINY_SPACE)
    snapshots = list(swept_copy.rglob("snapshot-*"))
    assert len(snapshots) == 4
    for path in () if is_kept else snapshots:
        path.unlink()
    result = run(space, swept_copy, extend_budget=8, rating=0)
    after = table(swept_copy, "checkpoints")
    assert result["complete"] == 4 and after.iterations.tolist() == [0, 1, 2, 4, 8] * 4
    kept = ["trial", "checkpoint", "wins", "weights", "node_hours"]
    assert_frame_equal(
        after[after.checkpoint <= 2][kept].reset_index(drop=True), before[kept], rtol=1e-9, atol=0
    )
    assert table(swept_copy, "iterations").groupby("trial").size().tolist() == [8] * 4
    assert table(swept_copy, "ledger").lost_node_hours.sum() == 0
    # An iteration ends with no game in progress, so nothing at all is lost with a snapshot.
    run(load(TINY_SPACE, {"budget": {"iterations": 8}}), tmp_path, rating=0)
    assert (last_weights(swept_copy) == last_weights(tmp_path)) == is_kept

    for options in ({}, {"extend_budget": 8}):  # the file still has the old budget
        assert run(space, swept_copy, rating=0, **options)["node_hours"] == result["node_hours"]
    with pytest.raises(InputError, match="at least 12 iterations"):
        run(space, swept_copy, extend_budget=9)


def test_only_the_leaders_keep_their_snapshots(tmp_path, load, monkeypatch):
    monkeypatch.setattr("explore.store.artifacts._MAX_KEPT_SNAPSHOTS", 2)
    assert run(load(TINY_SPACE), tmp_path, rating=0)["snapshots"] == 0  # none is of a paused trial
    kept = [int(path.parent.name.removeprefix("trial-")) for path in tmp_path.rglob("snapshot-*")]
    rates = table(tmp_path, "trials").win_rate
    assert sorted(rates[kept]) == sorted(rates)[2:]


def test_a_leader_keeps_no_older_snapshot_that_a_killed_driver_left(swept_copy, load):
    kept = sorted(swept_copy.rglob("snapshot-*"))
    shutil.copy(kept[0], kept[0].with_name("snapshot-1-1.safetensors"))
    run(load(TINY_SPACE), swept_copy, rating=0)
    assert sorted(swept_copy.rglob("snapshot-*")) == kept


@pytest.mark.slow
def test_the_recommended_design_is_ready_to_train_and_goes_further(swept, swept_copy):
    best = swept.summary["best"][0]
    recipe = explore.load_space(swept_copy / swept.summary["space_file"])
    assert recipe.grid.fixed == swept.summary["recommendation"]["parameters"]
    flags = "train", "--best", "--budget", "{iterations: 3}", "--json"
    result = json.loads(command(*flags, cwd=swept_copy).stdout)
    (trial,) = table(swept_copy, "trials", "tiny-best").itertuples()
    assert (result["study"], trial.iterations) == ("tiny-best", 3)
    assert (trial.board, trial.depth) == (best["board"], best["depth"])
    assert table(swept_copy, "origins", "tiny-best").source_trial.tolist() == best["trials"]
    assert json.loads(command(*flags, cwd=swept_copy).stdout)["node_hours"] == result["node_hours"]


@pytest.mark.slow
def test_the_recipe_finds_a_game_file_from_its_own_folder(tmp_path):
    folder = tmp_path / "my game: #1"
    explore.init("connect_four", folder=folder)
    path = next(folder.rglob("space.yaml"))
    space = explore.load_space(
        path, {"budget": {"iterations": 1}, "evaluate.games": 2, "episodes": 2}
    )
    result = run(space, tmp_path, max_trials=1, rating=0, report=True)
    assert explore.load_space(result["space_file"]).game == space.game
