"""Trainers that report any number, against any opponent."""

import math

import optuna
import pytest

import explore
from explore import InputError
from tests.helpers import command, table

# Its loss falls as a power of its training, and is lowest at a width of 32.
LOSS = """
import math, random
width, seed = int(sys.argv[1]), int(sys.argv[2])
rng = random.Random(seed)
for step in (1, 2, 4, 8):
    time.sleep(0.1 * max(1, step / 2))  # long beside its start-up, even on a busy machine
    loss = (1 + 0.3 * abs(math.log2(width / 32))) * step**-0.3 * math.exp(rng.gauss(0, 0.02))
    print("step", json.dumps({"Loss": loss, "speed": {"games": 7}, "width": 1, "note": "x"}))
"""
WIDTHS = "parameters: {width: [8, 16, 32, 64]}\nobjective: {metric: loss}\n"
WORDS = '"{width}", "{seed}"'


@pytest.mark.slow
def test_a_loss_alone_gives_a_recommendation_a_front_and_a_forecast(sweep, tmp_path, load):
    result = sweep(LOSS, WORDS, f"{WIDTHS}repeats: 2", workers=2, rating=0.4, report=True)
    truth, db = 8**-0.3, tmp_path / "studies.db"
    found = result["recommendation"]
    assert found["parameters"] == {"width": 32} and found["held_out_seeds"] >= 2
    assert found["expected_low"] < truth < found["expected_high"] < 1.15 * found["expected_low"]
    assert result["objective"] == {"metric": "loss", "opponent": None, "direction": "minimize"}
    assert [row["width"] for row in result["best"]][::3] == [32, 8]
    assert result["best"][0]["loss"] == pytest.approx(truth, rel=0.06)

    front = explore.front(db=db)
    assert front.node_hours.is_monotonic_increasing and front.expected.is_monotonic_decreasing
    assert (front.width.iloc[-1], front.checkpoint.iloc[-1]) == (32, 4)
    report = explore.report(db=db, out=tmp_path, target=0.75)
    assert (report["cheapest"]["width"], report["cheapest"]["checkpoint"]) == (32, 3)
    assert (report["effects"][0]["best"], report["effects"][0]["worst"]) == ("32", "8")
    assert report["effects"][0]["effect"] == pytest.approx(0.6 * truth, rel=0.2)
    later = explore.extrapolate("4x", target=0.45, db=db)
    assert later["designs"][0]["width"] == later["cheapest"]["width"] == 32
    assert 0 < later["designs"][0]["expected"] < truth
    space = explore.load_space(tmp_path / "space.yaml", {"repeats": 20})
    trials = table(tmp_path, "trials")
    assert explore.forecast(space, db=db)["node_hours"] == pytest.approx(
        10 * trials.node_hours.sum(), rel=0.3
    )
    picks = explore.replay("halving", spend=1, seeds=2, db=db)
    assert picks[0]["pick"]["width"] == 32 and 0.45 < picks[0]["strength"] < 0.6

    assert list(trials.columns[-3:]) == ["loss", "speed.games", "width_metric"]
    assert trials.loss.equals(trials.objective) and trials.win_rate.isna().all()
    said = command("report", "--out", tmp_path, cwd=tmp_path).stdout
    page = (tmp_path / "space" / "report.html").read_text()
    assert "A mean loss of 0.5" in said and "%" not in said.split("Expect:")[1].split("(")[0]
    assert "against random" not in said + page and "win rate" not in (said + page).lower()

    copy = optuna.load_study(study_name="space", storage=f"sqlite:///{db}")
    checkpoints = table(tmp_path, "checkpoints").query("trial == 0")
    assert copy.direction.name == "MINIMIZE" and copy.best_params == {"width": 32}
    assert copy.trials[0].intermediate_values == dict(checkpoints[["checkpoint", "loss"]].values)
    for name in ("node_hours", "energy_mwh"):
        copied = [trial.user_attrs[name] for trial in copy.trials]
        assert copied == pytest.approx(trials[name].tolist(), rel=0.2)

    for name in ("trials", "checkpoints"):
        (file := tmp_path / f"{name}.csv").write_text(text := export_text(name, "space", tmp_path))
        assert explore.import_csv(file, db=db)["direction"] == "minimize"
        assert export_text(name, name, tmp_path) == text


def export_text(name, study, folder):
    return command("export", name, "--study", study, cwd=folder).stdout


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["halving", "thrifty", "tpe", "nsga2"])
@pytest.mark.parametrize(("metric", "sign"), [("elo", 1), ("loss", -1)])
def test_a_strategy_goes_the_way_of_its_metric(sweep, strategy, metric, sign):
    code = f"""
        x, seconds = float(sys.argv[1]), float(sys.argv[2])
        assert x < 9
        print(json.dumps({{"{metric}": {sign} * (100 * seconds - 30 * abs(x - 3) - 500)}}))
    """
    more = f"parameters: {{x: [1, 3, 6, 9]}}\nobjective: {{metric: {metric}}}\nbudget: 1s\n"
    result = sweep(code, '"{x}", "{budget_seconds}"', f"{more}strategy: {strategy}", rating=0)
    assert result["recommendation"]["parameters"] == {"x": 3}
    assert result["best"][0][metric] == -400 * sign


def test_numbers_beside_counts_are_kept_and_other_opponents_too(sweep, tmp_path):
    code = """
        for opponent in ("mcts", "random"):
            result(10 if opponent == "mcts" else 50, opponent=opponent, checkpoint=0)
        result(90, opponent="RandomPlayer", elo=900, loss=0.34)
        result(20, opponent="mcts")
    """
    result = sweep(code)
    [trial] = table(tmp_path, "trials").itertuples()
    assert (trial.win_rate, trial.elo, trial.loss) == (0.9, 900, 0.34)
    assert (result["objective"]["opponent"], result["best"][0]["untrained_win_rate"]) == (
        "random",
        0.5,
    )
    matches = table(tmp_path, "matches")
    assert matches.wins[matches.opponent == "mcts"].tolist() == [10, 20]


@pytest.mark.parametrize(
    ("code", "more", "opponent", "rate"),
    [
        ("result(70)", "", None, 0.7),
        ("result(70)", "objective: {opponent: Stockfish 3}", "Stockfish 3", 0.7),
        ("result(20, vs='mcts')", "", "mcts", 0.2),
        (
            "result(20, vs='MCTS'); result(90, vs='random')",
            "objective: {opponent: mcts}",
            "mcts",
            0.2,
        ),
    ],
)
def test_an_opponent_is_called_what_it_was(sweep, tmp_path, code, more, opponent, rate):
    result = sweep(code, more=more)
    assert (result["objective"]["opponent"], result["best"][0]["win_rate"]) == (opponent, rate)
    [expectation] = [each["text"] for each in result["answer"] if each["topic"] == "Expect"]
    assert (f"against {opponent}" in expectation) if opponent else ("against" not in expectation)
    assert opponent == "mcts" or "random" not in command("export", "matches", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("code", "more", "cause"),
    [
        ('print(\'{"elo": 900, "loss": 0.34}\')', "", "It did print elo, loss: to rank by such a"),
        ('print(\'{"loss": 1}\\n{"loss": NaN}\')', "objective: {metric: loss}", "it diverged"),
        ('print(\'{"loss": "low"}\')', "objective: {metric: loss}", "with a number"),
        ("result(9, vs='random')", "objective: {opponent: mcts}", 'none with "opponent": "mcts"'),
        (
            "result(1, elo=2, vs='a'); result(1, elo=3, vs='b')",
            "objective: {metric: elo}",
            '"a" and "b"',
        ),
    ],
)
def test_a_trial_with_no_clear_result_fails_with_the_cause(sweep, code, more, cause):
    assert cause in sweep(code, more=more)["failures"][0]["failure"]


def test_trials_against_unlike_opponents_are_not_ranked_together(sweep):
    result = sweep("result(50, vs=sys.argv[1])", '"{x}"', "parameters: {x: [a, b]}", rating=0)
    assert result["complete"] == 1 and "no result against" in result["failures"][0]["failure"]


def test_a_score_with_a_direction_is_a_plain_number(sweep):
    more = "objective: {metric: score, direction: max}"
    best = sweep("print(json.dumps({'score': -1234.5}))", more=more)["best"][0]
    assert best["score"] == -1234.5 and math.isclose(best["expected"], -1234.5, rel_tol=0.01)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agent: command\ncommand: x\nobjective: {metric: spread}", "is a higher spread better"),
        ("game: hive\nobjective: {metric: elo}", "metric: unknown value 'elo'"),
        ("game: hive\nobjective: {direction: minimize}", "always maximized"),
    ],
)
def test_an_unclear_objective_is_refused(load, text, message):
    with pytest.raises(InputError, match=message):
        load(f"{text}\nbudget: 1s")
