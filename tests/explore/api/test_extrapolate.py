"""`extrapolate`, on imported studies whose curves are known, and on a recorded one."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import explore
from benchmarks import long_recordings, long_regret
from explore import InputError
from tests.helpers import command
from tests.made_up import findings, imported, runs

AXES = {"net": ["small", "large"], "mirror": [False, True]}
EXACT = {"axes": AXES, "seeds": 6, "spread": 0.002, "games": 2000, "checkpoints": range(4)}


def crossing(design, checkpoint):
    """The large network starts behind, and gets ahead half a doubling past the budget."""
    slope = 0.7 if design["net"] == "large" else 0.2
    return expit(0.3 + slope * (checkpoint - 3.5))


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    frame = runs(crossing, **EXACT).assign(energy_kwh=lambda f: 0.2 * f.node_hours)
    return imported(tmp_path_factory.mktemp("crossing"), frame)


def test_the_slow_starter_wins_with_more_training_and_the_lead_changes_hands(db):
    assert explore.extrapolate("1x", db=db)["designs"][0]["net"] == "small"
    result = explore.extrapolate(db=db)
    designs = result["designs"]
    assert [row["net"] for row in designs] == ["large", "large", "small", "small"]
    assert sum(row["chance_best"] for row in designs[:2]) > 0.85
    for row in designs:
        assert row["expected_low"] < crossing(row, 6) < row["expected_high"]
        costs = row["multiple"], row["node_hours"], row["energy_mwh"]
        assert costs == pytest.approx((8, 64, 0.0128)) and row["is_extrapolation"]
    [change] = (row for row in result["lead_changes"] if row["net"] != row["overtakes"]["net"])
    assert change["net"] == "large"
    assert change["node_hours"] == pytest.approx(8 * 2**0.5, rel=0.25)
    frontier = pd.DataFrame(result["frontier"])
    assert frontier.node_hours.tolist() == pytest.approx([2, 4, 8, 16, 32, 64])
    assert frontier.net.tolist() == ["small"] * 3 + ["large"] * 3
    assert frontier.is_extrapolation.tolist() == [False] * 3 + [True] * 3
    assert frontier.expected.iloc[-1] == pytest.approx(designs[0]["expected"])


def test_intervals_widen_with_distance_and_are_the_reports_at_the_budget(db, tmp_path):
    def widths(to):
        rows = explore.extrapolate(to, db=db)["designs"]
        ends = {(r["net"], r["mirror"]): (r["expected_low"], r["expected_high"]) for r in rows}
        return [np.ptp(logit(ends[key])) for key in sorted(ends)]

    assert (np.diff([widths(to) for to in ("1x", "1.5x", "2x", "8x", "1000x")], axis=0) > 0).all()
    best, there = explore.report(db=db, out=tmp_path)["best"], explore.extrapolate("1x", db=db)
    for key in ("expected", "expected_low", "expected_high"):
        assert [r[key] for r in there["designs"]] == pytest.approx([r[key] for r in best])
    page = (tmp_path / "made-up/report.html").read_text()
    assert "Best with 8 times the budget" in page and "The compute frontier" in page


def test_a_target_gets_its_cheapest_design_and_a_cost_whose_interval_holds(db):
    def true_hours(rate, slope):
        return 2 ** (3.5 + (logit(rate) - 0.3) / slope)

    near, far, never = (explore.extrapolate(target=t, db=db) for t in ("52%", 0.75, 1))
    for result, net, slope in ((near, "small", 0.2), (far, "large", 0.7)):
        found, hours = result["cheapest"], true_hours(result["target"], slope)
        assert found["net"] == net and found["expected"] == pytest.approx(
            result["target"], abs=0.01
        )
        assert found["node_hours_low"] < hours < (found["node_hours_high"] or np.inf)
        assert 0.8 < found["node_hours"] / hours < 1.7  # since curves are expected to level off
        assert found["energy_mwh"] == pytest.approx(found["node_hours"] * 2e-4)
    assert (near["cheapest"]["is_extrapolation"], far["cheapest"]["is_extrapolation"]) == (
        False,
        True,
    )
    assert never["cheapest"] is None and "No design is expected" in never["answer"][-2]["text"]


def test_a_time_is_a_different_multiple_for_designs_that_cost_differently(tmp_path):
    frame = runs(lambda _, n: expit(0.4 * n - 1), **EXACT | {"axes": {"depth": [1, 4]}})
    db = imported(tmp_path, frame)  # a budget is 8 node-hours at depth 1, and 64 at depth 4
    cheap, dear = explore.extrapolate("128 h", db=db)["designs"]
    assert (cheap["depth"], cheap["multiple"], dear["multiple"]) == (
        1,
        pytest.approx(16),
        pytest.approx(2),
    )
    assert cheap["node_hours"] == pytest.approx(dear["node_hours"]) == 128
    assert [row["depth"] for row in explore.extrapolate("4h", db=db)["designs"]] == [1]


def test_checkpoints_count_by_their_cost_and_not_by_their_number(tmp_path):
    frame = runs(lambda _, n: expit(0.4 * np.log2(n) - 1), **EXACT | {"checkpoints": range(1, 13)})
    result = explore.extrapolate(
        "4x", db=imported(tmp_path, frame.assign(node_hours=frame.checkpoint))
    )
    best = result["designs"][0]
    assert best["expected"] == pytest.approx(expit(0.4 * np.log2(48) - 1), abs=0.04)
    assert best["node_hours"] == pytest.approx(48) and result["backtest"]["multiple"] >= 2


def test_the_backtest_sees_only_early_checkpoints_and_says_when_they_misled(db, tmp_path):
    straight = explore.extrapolate(db=db)["backtest"]
    assert (straight["multiple"], straight["designs"], straight["coverage"]) == (2, 4, 1)
    assert straight["mean_error"] < 0.03
    frame = runs(lambda design, n: crossing(design, n) if n < 3 else 0.95, **EXACT)
    result = explore.extrapolate(db=imported(tmp_path, frame))
    assert result["backtest"]["coverage"] == 0 and result["backtest"]["bias"] < -0.3
    assert "trust it less" in result["answer"][-1]["text"]


def test_a_design_that_was_stopped_early_is_forecast_and_one_that_failed_is_not(tmp_path):
    frame = runs(crossing, **EXACT).assign(state="complete")
    frame = frame[(frame.net == "small") | (frame.checkpoint < 3)]
    frame.loc[frame.net == "large", "state"] = np.where(
        frame.mirror[frame.net == "large"], "pruned", "failed"
    )
    designs = explore.extrapolate(db=imported(tmp_path, frame))["designs"]
    assert [(row["net"], row["mirror"]) for row in designs if row["net"] == "large"] == [
        ("large", True)
    ]
    assert [row["node_hours"] for row in designs] == pytest.approx([64] * 3)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda f: f[f.checkpoint == 3], "needs 3 trained checkpoints, and it has 1"),
        (lambda f: f[f.checkpoint != 1], "and it has 2"),
        (lambda f: f.drop(columns="node_hours"), "cost of its checkpoints is unknown"),
        (lambda f: f.assign(node_hours=4), "hardly grows"),
        (lambda f: f.assign(node_hours=4 + f.checkpoint), "only 1.4 times its first"),
        (lambda f: f.assign(state="running"), "no complete trial"),
    ],
)
def test_too_little_of_a_curve_gets_advice_and_never_a_number(tmp_path, change, words):
    db = imported(tmp_path, change(runs(crossing, **EXACT)))
    with pytest.raises(InputError, match=f"{words}.*Import"):
        explore.extrapolate(db=db, target=0.9)


@pytest.mark.parametrize(
    ("to", "words"),
    [
        ("8", "has no unit"),
        ("0x", "no amount of training"),
        ("-2x", "no amount of training"),
        ("soon", "no amount of training"),
        ("0.1x", "give from 0.25 to 1,048,576 times"),
        ("1e9x", "out of range"),
        ("1s", "out of range"),
    ],
)
def test_a_bad_length_is_named(db, to, words):
    with pytest.raises(InputError, match=f"--to: .*{words}"):
        explore.extrapolate(to, db=db)


def test_the_command_prints_what_python_gives(db):
    flags = "extrapolate", "--to", " 8 X", "--target", "75%", "--db", db
    assert json.loads(command(*flags, "--json", cwd=db.parent).stdout) == explore.extrapolate(
        "8×", target=0.75, db=db
    )
    text = " ".join(command(*flags, cwd=db.parent).stdout.split())
    assert (
        "Best with 8 times the budget: net=large" in text and "Backtest: From the first 50%" in text
    )


def test_a_recorded_study_is_told_what_to_run_and_is_then_priced(swept_copy):
    db, out = swept_copy / "studies.db", swept_copy / "out"
    assert "--extend-budget" in command("extrapolate", cwd=swept_copy, status=2).stderr
    space = explore.load_space(swept_copy / "tiny.yaml")
    explore.run(
        space, db=db, out=out, extend_budget=8, rating=0, workers=1, report=False, quiet=True
    )
    (swept_copy / "node.yaml").write_text("price: {node_hour: 3, currency: EUR}\n")
    result = explore.extrapolate("4x", db=db, node=swept_copy / "node.yaml")
    ends = (
        explore.export("checkpoints", db=db).query("iterations == 8").set_index(["board", "depth"])
    )
    assert len(result["designs"]) == 4 and result["currency"] == "EUR"
    for row in result["designs"]:
        assert row["train_seconds"] == pytest.approx(
            4 * ends.train_seconds[row["board"], row["depth"]]
        )
        assert row["money"] == pytest.approx(3 * row["node_hours"])


def test_runs_with_fewer_checkpoints_keep_their_own_costs(tmp_path):
    frame = runs(crossing, **EXACT | {"checkpoints": range(6)})
    db = imported(tmp_path, frame[(frame.net == "small") | (frame.checkpoint < 4)])
    for hours, checkpoint in (("4h", 2), ("8h", 3)):
        for row in explore.extrapolate(hours, db=db)["designs"]:
            assert row["expected"] == pytest.approx(crossing(row, checkpoint), abs=0.02)
    assert explore.extrapolate("32h", db=db)["designs"][0]["net"] == "large"


def test_an_unknown_cost_stays_unknown_and_a_parameter_keeps_its_values(tmp_path):
    frame = runs(crossing, **EXACT)
    frame = frame.assign(node_hours=frame.node_hours.where(frame.net == "small"))
    db = imported(tmp_path, frame.rename(columns={"net": "money"}))
    result = explore.extrapolate(db=db, target=0.75)
    best = result["designs"][0]
    assert (best["money_parameter"], best["node_hours"]) == ("large", None)
    assert {row["money_parameter"] for row in result["frontier"]} == {"small"}
    timed = explore.extrapolate("64h", db=db)
    assert len(timed["designs"]) == 2 and "leaves out 2 designs" in timed["answer"][0]["text"]
    assert "large" in command("extrapolate", cwd=tmp_path).stdout.splitlines()[3]


def test_the_long_table_imports_and_its_ratings_follow_its_games(tmp_path):
    checkpoints, ladder = long_recordings.tables("hive")
    assert checkpoints.wins.equals(ladder.filter(like="wins against").sum(axis=1))
    assert ladder.elo.corr(checkpoints.wins + checkpoints.draws / 2, "spearman") > 0.999
    db = imported(tmp_path, checkpoints)
    assert explore.replay("random", spend=0.3, seeds=1, db=db)[0]["pick"]
    result = explore.extrapolate("112s", db=db)
    assert (result["designs"][0]["multiple"], result["backtest"]["multiple"]) == pytest.approx(
        (1, 8)
    )


@pytest.mark.parametrize("game", long_recordings.recorded_games())
def test_intervals_from_an_eighth_of_real_training_hold_the_other_seeds(game):
    found = pd.DataFrame(long_regret.judge(game, split) for split in range(3)).mean()
    assert found["coverage"] >= 0.9 and found["half-width"] < 0.3


def test_a_seed_that_was_cut_short_counts_where_it_stopped(tmp_path):
    frame = runs(crossing, **EXACT | {"checkpoints": range(6)})
    is_cut = frame.repeat % 3 == 0
    unmarked = frame[~is_cut | (frame.checkpoint < 3)]
    for row in explore.extrapolate("1x", db=imported(tmp_path, unmarked))["designs"]:
        assert row["expected"] == pytest.approx(crossing(row, 5), abs=0.01)
        assert row["node_hours"] == pytest.approx(32)


def test_no_design_is_forecast_before_its_own_first_checkpoint(tmp_path):
    frame = runs(crossing, **EXACT | {"checkpoints": range(6)})
    db = imported(tmp_path, frame[(frame.net == "large") | (frame.checkpoint < 4)])
    result = explore.extrapolate(db=db, target=0.01)
    cheapest = result["frontier"][0]["node_hours"], result["cheapest"]["node_hours_low"]
    assert cheapest == pytest.approx((2, 2))


def test_an_import_is_priced_by_its_own_node_hours_and_energy(db, tmp_path):
    (node := tmp_path / "node.yaml").write_text("price: {node_hour: 3, kwh: 10, currency: EUR}\n")
    result = explore.extrapolate(db=db, node=node)
    assert result["designs"][0]["money"] == pytest.approx(64 * 3 + 12.8 * 10)
    assert result["currency"] == "EUR" and "320 EUR" in result["answer"][0]["text"]


def test_a_change_of_lead_is_named_though_a_twin_soon_follows(tmp_path):
    def rate(design, checkpoint):
        return crossing(design, checkpoint + 0.02 * design["mirror"] * (checkpoint - 4.5))

    result = explore.extrapolate(db=imported(tmp_path, runs(rate, **EXACT)))
    [change] = (row for row in result["lead_changes"] if row["net"] != row["overtakes"]["net"])
    assert change["ahead_at_node_hours"] == pytest.approx(64) and change["chance_ahead"] > 0.85


def test_a_backtest_of_even_checkpoints_looks_a_doubling_ahead(tmp_path):
    frame = runs(lambda _, n: expit(0.4 * np.log2(n) - 1), **EXACT | {"checkpoints": range(1, 5)})
    db = imported(tmp_path, frame.assign(node_hours=frame.checkpoint))
    assert explore.extrapolate(db=db)["backtest"]["multiple"] == pytest.approx(2)


def test_a_rating_counts_draws_though_the_objective_is_a_win_rate(tmp_path):
    frame = runs(lambda _, n: expit(0.5 * n - 1), **EXACT)
    frame = frame.assign(draws=frame.losses // 2, losses=frame.losses - frame.losses // 2)
    forecast = findings(imported(tmp_path, frame)).extrapolation
    assert forecast.rate_for(0) == pytest.approx(1 / 3, abs=0.001)  # as many draws and losses
    first, last = logit(0.25 + 0.75 * expit(np.array([-0.5, 0.5])))
    truth = 400 * (last - first) / np.log(4)
    assert forecast.elo_per_tenfold.value == pytest.approx(truth, rel=0.05)
