"""`objective.at`: real sweeps that look for the best design at a longer budget."""

import pytest

import explore
from explore import InputError
from tests.explore.sweep.test_finals import run, stop_in_the_finals
from tests.helpers import TINY_SPACE, table

# It takes four quick steps for each second of its budget. `late` starts behind, and leads after 28.
pytestmark = pytest.mark.slow

TRAINER = """\
import json, math, random, sys, time
kind, seed, steps = sys.argv[1], int(sys.argv[2]), round(4 * float(sys.argv[3]))
rng, slope = random.Random(seed), {"late": 0.8, "early": 0.15, "slow": 0.1}[kind]
for step in range(1, steps + 1):
    time.sleep(0.06)
    if step & (step - 1) == 0:
        rate = 1 / (1 + math.exp((kind == "slow") - slope * math.log2(step / 28)))
        wins = sum(rng.random() < rate for _ in range(1000))
        print(json.dumps({"wins": wins, "losses": 1000 - wins}), flush=True)
"""
COMMAND_SPACE = """\
name: own
agent: command
command: python3 -S train.py {kind} {seed} {budget_seconds}
parameters: {kind: [early, late, slow]}
budget: 4s
objective: {at: 4x}
repeats: 3
"""
LONG = {"budget": {"iterations": 4}, "evaluate.checkpoints": 3, "objective.at": "2x"}


@pytest.mark.slow
def test_the_finals_pay_for_long_seeds_and_the_pick_is_the_best_at_the_horizon(tmp_path, load):
    (tmp_path / "train.py").write_text(TRAINER)
    short = run(load(COMMAND_SPACE, {"objective.at": "1x"}), tmp_path, rating=0)
    assert (short["best"][0]["kind"], short["horizon"]) == ("early", 1)

    result = run(load(COMMAND_SPACE), tmp_path, rating=0.8, report=True)
    found, finals = result["recommendation"], table(tmp_path, "finals")
    assert (found["parameters"], result["horizon"], result["complete"]) == ({"kind": "late"}, 4, 9)
    assert set(finals.budget_multiple) == {4} and found["held_out_seeds"] >= 2
    assert found["expected"] == pytest.approx(finals.win_rate.tail(found["held_out_seeds"]).mean())
    assert found["expected"] == pytest.approx(0.722, abs=0.03)
    assert "with 4 times the budget, from" in result["answer"][1]["text"]
    recipe = explore.load_space(result["space_file"])
    assert (recipe.budget.seconds, recipe.horizon) == (16, 1)

    again = run(load(COMMAND_SPACE, {"objective.at": "1x"}), tmp_path, rating=0)
    assert (again["best"][0]["kind"], again["recommendation"]["held_out_seeds"]) == ("early", 0)


def test_a_trainer_that_shows_no_curve_is_ranked_at_its_budget_and_told_so(tmp_path, load):
    (tmp_path / "train.py").write_text(TRAINER.replace("step & (step - 1) == 0", "step == steps"))
    result = run(load(COMMAND_SPACE, {"repeats": 1}), tmp_path, rating=0)
    assert (result["best"][0]["kind"], result["horizon"]) == ("early", 1)
    missed, expected = (each["text"] for each in result["answer"][1:3])
    assert "not at 4 times it" in missed and "print and flush a result" in missed
    assert "times the budget" not in expected


def test_a_long_seed_keeps_its_length_after_a_stop_and_changes_no_price(
    tmp_path, load, monkeypatch
):
    space, db = load(TINY_SPACE, LONG), tmp_path / "studies.db"
    run(space, tmp_path, rating=0)
    more = load(TINY_SPACE, LONG | {"repeats": 5})
    price = explore.forecast(more, db=db)["node_hours"]

    with monkeypatch.context() as patch:
        patch.setattr("measure.finals._MIN_LONG_SEEDS", 1)
        stop_in_the_finals(space, tmp_path, patch, rating=0.8)
    assert explore.forecast(more, db=db)["node_hours"] == pytest.approx(price)
    with pytest.raises(InputError, match=r"objective\.at ranks this study"):
        explore.rate(db=db, all_designs=True, opponents=["greedy"], quiet=True)
    run(load(TINY_SPACE, LONG | {"objective.at": "1x"}), tmp_path, rating=0.01)
    finals = table(tmp_path, "finals")
    assert finals[["state", "iterations"]].to_numpy().tolist() == [["complete", 8]] * 2


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"objective.at": "8"}, "has no unit"),
        ({"objective.at": "0.5x"}, "at least the budget"),
        ({"objective.at": "4h"}, "the budget has no time"),
        ({"objective.at": "1e7x"}, "at most 1,048,576 times"),
        ({"evaluate.checkpoints": 2}, "raise evaluate.checkpoints to 3"),
        ({"evaluate.league_games": 4}, "a league ranks"),
    ],
)
def test_a_horizon_that_cannot_be_met_is_refused(load, overrides, words):
    with pytest.raises(InputError, match=f"at: .*{words}"):
        load(TINY_SPACE, LONG | overrides)


def test_a_time_is_a_multiple_of_the_budget_however_that_is_extended(load):
    space = load(TINY_SPACE, LONG | {"budget": "15s", "objective.at": "2 min"})
    assert [space.with_longer_budget(ratio).horizon for ratio in (1, 2, 16)] == [8, 4, 1]
