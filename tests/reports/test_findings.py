"""What a report finds and says, on studies whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest

import explore
from reports import comparison
from reports.report import report_json
from tests.helpers import ROOT, command
from tests.made_up import findings, imported, learner, runs

AZ_HIVE = ROOT.parent / "shared" / "data" / "az-hive-runs.csv"


def report_of(folder, frame, name="made-up", **goals):
    result = report_json(findings(imported(folder, frame, name), name, **goals))
    json.dumps(result, allow_nan=False)
    return result | {"answers": {each["topic"]: each["text"] for each in result["answer"]}}


@pytest.mark.skipif(not AZ_HIVE.exists(), reason="the published runs are not ours to ship")
def test_the_published_hive_runs_have_no_sure_winner(tmp_path):
    command("import", AZ_HIVE, "--study", "published", cwd=tmp_path)
    result = json.loads(command("report", "--json", cwd=tmp_path).stdout)
    by_rate = sorted(result["best"], key=lambda row: -row["win_rate"])
    assert [(row["board"], row["win_rate"]) for row in by_rate[:2]] == [
        ("original", 0.688),
        ("hybrid", 0.664),
    ]
    assert all(row["may_be_best"] and row["expected"] < row["win_rate"] for row in by_rate[:2])
    assert not result["is_sure"] and not result["recommendation"]["is_settled"]
    assert (result["node_hours"], result["energy_mwh"]) == (300, None)
    assert result["full_space"]["node_hours"] == 60 * 5 * 4


def test_planted_effects_and_the_best_design_are_recovered(tmp_path):
    result = report_of(tmp_path, runs(learner, seeds=6, checkpoints=range(4)), target=0.75)
    best = result["best"][0]
    assert (best["board"], best["depth"], best["seeds"]) == ("cells", 8, 6)
    assert best["win_rate_low"] < 0.9 < best["win_rate_high"]
    assert best["expected_low"] < 0.9 < best["expected_high"] < best["expected_low"] + 0.12
    assert "Free to choose, to within 3 points: mirror." in result["answers"]["What matters"]
    assert best["untrained_win_rate"] == pytest.approx(0.5, abs=0.06)
    assert {(row["board"], row["depth"]) for row in result["best"] if row["may_be_best"]} == {
        ("cells", 8)
    }
    effects = {row["axis"]: row for row in result["effects"]}
    assert [name for name, row in effects.items() if row["matters"]] == ["board", "depth"]
    for name, value, planted in [("board", "cells", 0.2), ("depth", "8", 0.2 / 3)]:
        assert effects[name]["best"] == value
        assert effects[name]["effect_low"] < planted < effects[name]["effect_high"]
    assert [row["axes"] for row in result["interactions"] if row["matters"]] == [["board", "depth"]]
    assert [result["cheapest"][key] for key in ("board", "depth", "checkpoint")] == ["cells", 4, 3]


def test_a_planted_front_is_recovered_with_its_chances(tmp_path):
    planted = {(2, 1): 0.45, (2, 2): 0.6, (4, 2): 0.75, (8, 3): 0.92}

    def strength(design, checkpoint):
        is_good = design["board"] == "cells" and design["mirror"]
        return planted.get((design["depth"], checkpoint), 0.3) if is_good else 0.3

    frame = runs(strength, checkpoints=(1, 2, 3))
    frame = frame.assign(energy_kwh=frame.node_hours / 4, think_seconds_per_move=frame.depth / 1e3)
    result = report_of(tmp_path, frame)
    for front in (result["pareto"], result["pareto_energy"]):
        assert [(row["depth"], row["checkpoint"]) for row in front] == list(planted)
        assert all(row["board"] == "cells" and row["chance_on_front"] > 0.9 for row in front)
    assert [(r["depth"], r["checkpoint"]) for r in result["pareto_thinking"]] == list(planted)[1:]


@pytest.mark.slow
def test_with_nothing_planted_few_axes_matter_and_no_winner_is_sure(tmp_path):
    verdicts = []
    for seed in range(30):
        frame = runs(lambda *_: 0.7, seeds=1 + seed % 3, spread=0.06, seed=seed)
        study = findings(
            imported(tmp_path, frame.sample(frac=0.8, random_state=seed), f"s{seed}"), f"s{seed}"
        )
        verdicts += [effect.matters for effect in study.effects.by_axis.values()]
        assert not study.is_sure
    assert np.mean(verdicts) <= 0.05


@pytest.mark.parametrize(
    ("seeds", "values", "basis", "words"),
    [
        (4, 2, "measured", "beats every other"),
        (1, 4, "estimated", "with at least 90% probability"),
        (1, 1, "unknown", "between seeds is unknown"),
    ],
)
def test_only_repeats_make_a_winner_sure(tmp_path, seeds, values, basis, words):
    def strength(design, _):
        return 0.1 + 0.4 * (design["a"] == 0) + 0.4 * (design["b"] == 0)

    result = report_of(
        tmp_path, runs(strength, axes={"a": range(3), "b": range(values)}, seeds=seeds)
    )
    assert (result["seed_spread"], result["is_sure"]) == (basis, seeds > 1)
    assert words in result["answers"]["How sure"]


@pytest.mark.parametrize("repeated", [0, 1, 2, 12])
def test_a_few_repeats_do_not_hide_an_effect(tmp_path, repeated):
    frame = runs(
        lambda d, _: 0.5 + 0.15 * d["a"], axes={"a": [0, 1], "b": range(5), "c": range(4)}, seeds=2
    )
    frame = frame[(frame.repeat == 0) | (frame.index < 2 * repeated)]
    effect = report_of(tmp_path, frame)["effects"][0]
    assert (effect["axis"], effect["matters"]) == ("a", True)
    assert effect["effect_low"] < 0.15 < effect["effect_high"] < effect["effect_low"] + 0.1


def test_an_axis_that_only_goes_with_a_numeric_one_does_not_matter(tmp_path):
    rng = np.random.default_rng(0)
    size = rng.uniform(0, 100, 300)
    frame = pd.DataFrame({"size": size, "width": size + rng.normal(0, 5, 300), "games": 400})
    result = report_of(tmp_path, frame.assign(wins=rng.binomial(400, 0.1 + 0.008 * size)))
    assert {row["axis"]: row["matters"] for row in result["effects"]} == {
        "size": True,
        "width": False,
    }


def test_seeds_that_did_not_finish_are_reported(tmp_path):
    rows = [
        ("x", "complete", 95),
        ("x", "complete", 96),
        ("x", "pruned", 40),
        ("x", "failed", None),
    ]
    rows += [("y", "complete", 50 + n) for n in range(9)]
    frame = pd.DataFrame(rows, columns=["a", "state", "wins"]).assign(games=100, node_hours=1)
    result = report_of(tmp_path, frame, target=0.7)
    assert (result["best"][0]["lost_seeds"], result["is_sure"]) == (2, False)
    assert "lost 2 seeds to failure or pruning" in result["answers"]["Best design"]


def test_elo_for_a_tenfold_and_the_cost_of_a_goal_are_recovered(tmp_path):
    def strength(_, checkpoint):  # 300 Elo for each tenfold, from 0 at one node-hour
        return 1 / (1 + 10 ** (-300 * np.log10(2**checkpoint) / 400))

    frame = runs(strength, axes={}, seeds=8, spread=0.01, games=400, checkpoints=(1, 2, 3))
    scaling = report_of(tmp_path, frame, target=0.75, elo=900)["scaling"]
    assert 200 < scaling["elo_per_tenfold_low"] < 300 < scaling["elo_per_tenfold_high"] < 400
    near, far = scaling["goals"]
    assert near["node_hours_low"] < 3 ** (4 / 3) < near["node_hours_high"]
    assert 100 < far["node_hours_low"] < 1000 and far["node_hours_high"] is None  # it may level off
    assert (near["is_extrapolation"], far["is_extrapolation"]) == (False, True)


def test_curves_are_adjusted_for_the_other_axes(tmp_path):
    frame = runs(
        lambda d, n: 0.3 + 0.1 * n * d["a"],
        axes={"a": [0, 1], "b": [0, 1], "c": range(8)},
        checkpoints=range(4),
        spread=0,
    )
    db = imported(tmp_path, frame[(frame.a == frame.b) | (frame.c == 0)])
    explore.report(db=db, out=tmp_path)
    curves = pd.read_csv(tmp_path / "made-up/tables/curves.csv").query("checkpoint == 3")
    means = curves.set_index(["axis", "value"])["mean"]
    assert [*means["a"], *means["b"]] == pytest.approx([0.3, 0.6, 0.45, 0.45], abs=0.03)


@pytest.mark.parametrize(
    ("text", "topic", "words"),
    [
        (
            "a,state,wins,losses,node_hours\n1,failed,,,2\n2,running,3,1,1",
            "Best design",
            "no trial has finished",
        ),
        (
            "a,state,wins,losses\n1,failed,,\n2,pruned,,",
            "Spent",
            "Unknown node time and unknown energy",
        ),
        ("a,wins,losses,node_hours\n1,7,3,2", "How sure", "no other design"),
        (
            "a,wins,losses,node_hours\n1,50,0,2\n2,50,0,2\n3,50,0,2",
            "Ceiling",
            "Test them against a stronger opponent",
        ),
        (
            "a,wins,losses,node_hours\n1,0,9,0\n1,0,9,0\n2,0,9,0\n2,0,9,0",
            "Cheapest to reach 90%",
            "None within the budget",
        ),
        (
            "a,wins,losses,node_hours\n1,9,1,2\n2,1,9,",
            "Spent",
            "At least 2 node-hours and unknown energy",
        ),
        (
            "a,win_rate,games\n1,0.983,100\n2,0.96,100",
            "Cheapest to reach 90%",
            "at a cost that is unknown",
        ),
        (
            "seeds,low,score,games\n1,x,0.75,10\n2,y,0.5,10",
            "Best design",
            "seeds=1 low=x.",
        ),
    ],
)
def test_a_thin_study_still_gets_a_truthful_page(tmp_path, text, topic, words):
    (tmp_path / "thin.csv").write_text(text)
    explore.import_csv(tmp_path / "thin.csv", db=tmp_path / "s.db")
    result = explore.report(db=tmp_path / "s.db", out=tmp_path)
    json.dumps(result, allow_nan=False)
    page = (tmp_path / "thin/report.html").read_text()
    assert words in {each["topic"]: each["text"] for each in result["answer"]}[topic]
    assert words in page and "Energy is unknown" in page
    assert not any(junk in page for junk in (">nan", " nan", "&lt;NA&gt;", ">None<"))
    assert not result["is_sure"] and not any(row["matters"] for row in result["effects"])


def test_a_lucky_untrained_network_is_on_no_front(tmp_path):
    frame = runs(lambda _, n: 0.95 - 0.4 * n, axes={"a": range(3)}, seeds=1, checkpoints=(0, 1))
    result = explore.report(db=imported(tmp_path, frame), out=tmp_path)
    assert {row["checkpoint"] for row in result["pareto"]} == {1} and result["cheapest"] is None
    assert (tmp_path / "made-up/report.html").read_text().count("unknown here, and is taken") == 2


def test_the_luckiest_of_many_equal_designs_is_not_believed(tmp_path):
    axes = {"a": range(5), "b": list("wxyz"), "c": range(3), "d": list("uv"), "e": [False, True]}
    result = report_of(tmp_path, runs(lambda *_: 0.88, axes=axes, seeds=1, games=100))
    found = result["recommendation"]
    assert max(row["win_rate"] for row in result["best"]) > 0.96
    assert found["expected_low"] < 0.88 < found["expected_high"] and found["expected"] < 0.9
    assert result["cheapest"] is None and len(result["answer"]) <= 10
    assert "import them with the rest" in result["answers"]["To settle it"]


def test_a_front_is_against_training_and_takes_no_notice_of_a_clocks_jitter(tmp_path):
    frame = runs(learner, checkpoints=range(4))
    hours = (frame.checkpoint > 0) * 2.0**frame.checkpoint * (1 + frame.depth / 1000)
    frame = frame.assign(train_node_hours=hours, node_hours=hours + frame.depth * frame.checkpoint)
    front = report_of(tmp_path, frame)["pareto"]
    assert [row["node_hours"] for row in front] == pytest.approx([2, 4, 8], rel=0.01)
    assert (front[-1]["board"], front[-1]["depth"]) == ("cells", 8)


def test_failed_and_pruned_trials_are_priced_and_explained(tmp_path):
    frame = runs(learner, seeds=1).drop(columns="checkpoint").assign(state="complete", node_hours=1)
    frame.loc[:2, ["state", "failure"]] = [["failed", "out of memory"]] * 2 + [["pruned", None]]
    result = explore.report(db=imported(tmp_path, frame), out=tmp_path)
    assert len(result["best"]) == 15
    page = (tmp_path / "made-up/report.html").read_text()
    assert "were redone took 3 node-hours, or 16.7%" in page
    failures = pd.read_csv(tmp_path / "made-up/tables/failures.csv")
    assert failures[["failure", "count"]].to_numpy().tolist() == [["out of memory", 2]]


def test_studies_are_compared_only_as_far_as_their_seeds_allow(tmp_path):
    for seed, (name, rate) in enumerate({"weak": 0.5, "twin": 0.5, "strong": 0.8}.items()):
        imported(tmp_path, runs(lambda *_, rate=rate: rate, seed=seed), name)
    clear = json.loads(
        command("report", "--compare", "weak", "strong", "--json", cwd=tmp_path).stdout
    )
    assert "That of strong is the stronger" in clear["answer"][0]["text"]
    assert [row["study"] for row in clear["best"]] == ["weak", "strong"]
    assert "<h1>weak against strong</h1>" in (tmp_path / clear["report"]).read_text()
    level = explore.report(compare=["weak", "twin"], db=tmp_path / "studies.db", out=tmp_path)
    assert "cannot be told apart" in level["answer"][0]["text"]
    assert (
        "2 to 7 different"
        in command("report", "--compare", "weak", "weak", cwd=tmp_path, status=2).stderr
    )


def test_a_best_design_that_lost_a_seed_wins_no_comparison_for_sure(tmp_path):
    imported(tmp_path, runs(lambda *_: 0.5, axes={}, seeds=8), "weak")
    strong = runs(lambda *_: 0.9, axes={}, seeds=8).assign(state=["pruned"] + ["complete"] * 7)
    db = imported(tmp_path, strong, "strong")
    verdict, *_ = comparison.verdicts([findings(db, "weak"), findings(db, "strong")])
    assert "more than chance seems to explain" in verdict.text and "no sure winner" in verdict.text
