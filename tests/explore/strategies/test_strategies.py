"""Every strategy, against a made-up study in which the truth is plain."""

import itertools
import math
from collections import Counter
from statistics import fmean

import numpy as np
import pytest

from explore.store.schema import COMPLETE, PAUSED
from explore.strategies import STRATEGIES, strategy_class
from explore.strategies.base import max_paused
from explore.strategies.replay import (
    RecordedCheckpoint,
    RecordedTrial,
    ReplaySimulator,
    TabularBenchmark,
    replay_strategy,
)

AXES = {"size": [1, 2, 4, 8], "kind": ["a", "b", "c"], "flag": [False, True]}
SHARES = [0, 0.25, 0.5, 1]
ADAPTIVE = [name for name in STRATEGIES if name != "grid"]


def truth(design):
    return 0.45 + 0.08 * math.log2(design["size"]) + 0.2 * (design["kind"] == "b")


def made_up_study(axes=AXES, seeds=2, fails=lambda design: False, hours=lambda design: 10):
    rng = np.random.default_rng(0)

    def trial(design):
        rates = [0.4 + share**0.5 * (truth(design) - 0.4) for share in SHARES]
        checkpoints = {
            stage: RecordedCheckpoint(
                rng.binomial(100, rate), 100, 0, hours(design) * SHARES[stage], 0.5
            )
            for stage, rate in enumerate(rates[: 1 if fails(design) else None])
        }
        return RecordedTrial(
            checkpoints, 1 if fails(design) else hours(design) + 2, fails(design), 0
        )

    designs = [dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())]
    return TabularBenchmark(designs, [[trial(d) for _ in range(seeds)] for d in designs])


def steps(simulator, cap):
    while step := simulator.strategy.choose(cap):
        cap -= simulator.take(step)
        simulator.strategy.prune(workers=1)
        yield step


def simulator_of(name, study, seed=0):
    return ReplaySimulator(study, strategy_class(name), seed, np.random.default_rng(seed))


def replay(name, study, spend, seed):
    return replay_strategy(study, strategy_class(name), spend, seed)


@pytest.mark.parametrize("name", ADAPTIVE)
def test_a_third_of_the_cost_finds_a_good_design(name):
    study = made_up_study()
    outcomes = [replay(name, study, 1 / 3, seed) for seed in range(5)]
    assert all(0.1 < outcome.spent <= 1 / 3 for outcome in outcomes)
    assert fmean(truth(outcome.pick) for outcome in outcomes) > 0.82  # of 0.89; the mean is 0.64


@pytest.mark.parametrize(("horizon", "kind"), [(1, "a"), (16, "b")])
def test_thrifty_looks_for_the_best_design_at_the_horizon(horizon, kind):
    rng, rates = np.random.default_rng(0), {"a": [0.6, 0.62, 0.64], "b": [0.2, 0.36, 0.55]}

    def trial(design):
        wins = rng.binomial(400, [0.2, *rates.get(design["kind"], [0.4] * 3)])
        checkpoints = (
            RecordedCheckpoint(w, 400, 0, 10 * s, 0.5) for w, s in zip(wins, SHARES, strict=True)
        )
        return RecordedTrial(dict(enumerate(checkpoints)), 12, False, 0)

    designs = made_up_study().designs
    study = TabularBenchmark(designs, [[trial(design), trial(design)] for design in designs])
    study.horizon = horizon
    simulator = simulator_of("thrifty", study)
    kinds = Counter(step.run.design["kind"] for step in steps(simulator, study.cost / 4))
    assert kinds.most_common(1)[0][0] == kind
    assert simulator.strategy.history.designs[simulator.strategy.pick()]["kind"] == kind


@pytest.mark.slow
def test_thrifty_does_better_than_chance_on_a_tenth():
    study = made_up_study()
    thrifty, random = (
        fmean(truth(replay(name, study, 0.1, seed).pick) for seed in range(12))
        for name in ("thrifty", "random")
    )
    assert thrifty > random + 0.03


def test_the_grid_costs_exactly_the_study():
    outcome = replay("grid", made_up_study(), 1, 0)
    assert (outcome.spent, outcome.complete) == (pytest.approx(1), 48)


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_strategy_sees_nothing_that_it_has_not_paid_for(name):
    study = made_up_study()
    taken = list(steps(simulator := simulator_of(name, study), 100))
    paid = {
        (study.index_of(e.run.design), e.run.repeat): e.results for e in simulator.history.records
    }

    def hidden(trial, seen):
        checkpoints = {
            k: f if k in seen else f._replace(points=0) for k, f in trial.checkpoints.items()
        }
        return trial._replace(checkpoints=checkpoints)

    trials_by_design = [
        [hidden(trial, paid.get((design, repeat), {})) for repeat, trial in enumerate(own)]
        for design, own in enumerate(study.trials_by_design)
    ]
    assert (
        list(steps(simulator_of(name, TabularBenchmark(study.designs, trials_by_design)), 100))
        == taken
    )


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_new_strategy_goes_on_from_a_history_and_comes_to_an_end(name):
    study = made_up_study({"size": [1, 8], "kind": ["a", "b"]})
    simulator, taken = simulator_of(name, study), []
    while some := list(itertools.islice(steps(simulator, math.inf), 3)):
        taken += [(step.run.key, step.stage, step.eval_round) for step in some]
        simulator.strategy = strategy_class(name)(simulator.history, 0)
    assert len(set(taken)) == len(taken)
    assert simulator.history.designs[simulator.strategy.pick()] == {"size": 8, "kind": "b"}


@pytest.mark.parametrize("name", ADAPTIVE)
def test_the_pick_has_all_its_games_and_settled_losers_do_not(name):
    (simulator := simulator_of(name, made_up_study())).run(200)
    pick, records = simulator.strategy.pick(), simulator.history.records
    ends = [e.results[3].games for e in records if e.design == pick and e.state == COMPLETE]
    assert max(ends) == 100
    assert min(record.results[record.stage].games for record in records) == 26


@pytest.mark.parametrize("name", ADAPTIVE)
def test_designs_that_fail_are_never_picked(name):
    study = made_up_study(fails=lambda design: design["size"] == 8)
    assert replay(name, study, 0.5, 0).pick["size"] in (2, 4)


@pytest.mark.parametrize("name", ADAPTIVE)
def test_a_design_that_is_too_costly_holds_up_no_other(name, monkeypatch):
    def hours(design):
        return 1000 if design["kind"] != "c" else 10

    study = made_up_study(hours=hours)
    monkeypatch.setattr(study, "prior_cost", lambda design: (hours(design), 0.005))
    for seed in range(4):
        (simulator := simulator_of(name, study, seed)).run(60)
        assert sum(record.state == COMPLETE for record in simulator.history.records) >= 2


def test_halving_falls_back_on_the_rest_if_the_leader_fails_late():
    study = made_up_study({"size": [1, 8], "kind": ["b"]}, seeds=1)
    (leader,) = study.trials_by_design[1]
    failing = leader._replace(
        checkpoints={k: leader.checkpoints[k] for k in (0, 1)}, has_failed=True
    )
    study = TabularBenchmark(study.designs, [study.trials_by_design[0], [failing]])
    assert {replay("halving", study, 1, seed).pick["size"] for seed in range(5)} == {1}


def test_a_benchmark_samples_each_value_as_often():
    drawn = Counter(each["size"] for each in made_up_study().sample(np.random.default_rng(0), 2000))
    assert all(440 < count < 560 for count in drawn.values())


@pytest.mark.parametrize("name", ["halving", "thrifty"])
def test_the_paused_runs_are_bounded(name):
    simulator = simulator_of(name, made_up_study({**AXES, "idle": list("uvwxyz")}))
    counts = [
        sum(e.state == PAUSED for e in simulator.history.records) for _ in steps(simulator, 700)
    ]
    assert 5 < max(counts) <= max_paused(1)


def test_halving_gives_twice_the_training_to_the_better_half():
    (simulator := simulator_of("halving", made_up_study(seeds=1))).run(math.inf)
    rungs = [[e for e in simulator.history.records if stage in e.results] for stage in (1, 2, 3)]
    strengths = [fmean(truth(record.run.design) for record in rung) for rung in rungs]
    assert len(rungs[0]) == 24 and 12 <= len(rungs[1]) <= 16 and 6 <= len(rungs[2]) <= 10
    assert strengths == sorted(strengths)


@pytest.mark.slow
def test_thrifty_learns_about_cheap_designs_first_when_all_else_is_equal():
    def share_flagged(costly):
        study, flags = made_up_study(hours=lambda design: 30 if design["flag"] == costly else 3), []
        for seed in range(6):
            (simulator := simulator_of("thrifty", study, seed)).run(0.1 * study.cost)
            flags += [record.run.design["flag"] for record in simulator.history.records]
        return fmean(flags)

    assert share_flagged(costly=False) > 2 * share_flagged(costly=True)
