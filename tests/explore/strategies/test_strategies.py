"""Every strategy, against a made-up recording in which the truth is plain."""

import itertools
import math
from collections import Counter
from statistics import fmean

import numpy as np
import pytest

from explore.store.schema import COMPLETE, PAUSED
from explore.strategies import STRATEGIES, create_strategy
from explore.strategies.base import max_paused
from explore.strategies.history import DesignCost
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


def recording(axes=AXES, seeds=2, fails=lambda design: False, hours=lambda design: 10):
    rng = np.random.default_rng(0)

    def tape(design):
        rates = [0.4 + share**0.5 * (truth(design) - 0.4) for share in SHARES]
        frames = {
            stage: RecordedCheckpoint(
                rng.binomial(100, rate), 100, 0, hours(design) * SHARES[stage], 0.5
            )
            for stage, rate in enumerate(rates[: 1 if fails(design) else None])
        }
        return RecordedTrial(frames, 1 if fails(design) else hours(design) + 2, fails(design), 0)

    designs = [dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())]
    return TabularBenchmark(designs, [[tape(d) for _ in range(seeds)] for d in designs])


def steps(player, cap):
    while step := player.strategy.choose(cap):
        cap -= player.take(step)
        player.strategy.prune(workers=1)
        yield step


def player_of(name, study, seed=0):
    return ReplaySimulator(study, name, seed, np.random.default_rng(seed))


@pytest.mark.parametrize("name", ADAPTIVE)
def test_a_third_of_the_cost_finds_a_good_design(name):
    study = recording()
    outcomes = [replay_strategy(study, name, 1 / 3, seed) for seed in range(5)]
    assert all(0.1 < outcome.spent <= 1 / 3 for outcome in outcomes)
    assert fmean(truth(outcome.pick) for outcome in outcomes) > 0.82  # of 0.89; the mean is 0.64


def test_thrifty_does_better_than_chance_on_a_tenth():
    study = recording()
    thrifty, random = (
        fmean(truth(replay_strategy(study, name, 0.1, seed).pick) for seed in range(12))
        for name in ("thrifty", "random")
    )
    assert thrifty > random + 0.03


def test_the_grid_costs_exactly_the_study():
    outcome = replay_strategy(recording(), "grid", 1, 0)
    assert (outcome.spent, outcome.complete) == (pytest.approx(1), 48)


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_strategy_sees_nothing_that_it_has_not_paid_for(name):
    study = recording()
    taken = list(steps(player := player_of(name, study), 100))
    paid = {(study.number(e.run.design), e.run.repeat): e.results for e in player.history.entries}

    def hidden(tape, seen):
        frames = {k: f if k in seen else f._replace(points=0) for k, f in tape.frames.items()}
        return tape._replace(frames=frames)

    trials_by_design = [
        [hidden(tape, paid.get((design, repeat), {})) for repeat, tape in enumerate(own)]
        for design, own in enumerate(study.trials_by_design)
    ]
    assert (
        list(steps(player_of(name, TabularBenchmark(study.designs, trials_by_design)), 100))
        == taken
    )


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_new_strategy_goes_on_from_a_history_and_comes_to_an_end(name):
    study = recording({"size": [1, 8], "kind": ["a", "b"]})
    player, taken = player_of(name, study), []
    while some := list(itertools.islice(steps(player, math.inf), 3)):
        taken += [(step.run.key, step.stage, step.look) for step in some]
        player.strategy = create_strategy(name, player.history, 0)
    assert len(set(taken)) == len(taken)
    assert player.history.designs[player.strategy.pick().design] == {"size": 8, "kind": "b"}


@pytest.mark.parametrize("name", ADAPTIVE)
def test_the_pick_has_all_its_games_and_settled_losers_do_not(name):
    (player := player_of(name, recording())).play(200)
    pick, entries = player.strategy.pick(), player.history.entries
    ends = [e.results[3].games for e in entries if e.design == pick.design and e.state == COMPLETE]
    assert max(ends) == 100
    assert min(entry.results[entry.stage].games for entry in entries) == 26


@pytest.mark.parametrize("name", ADAPTIVE)
def test_designs_that_fail_are_never_picked(name):
    study = recording(fails=lambda design: design["size"] == 8)
    assert replay_strategy(study, name, 0.5, 0).pick["size"] in (2, 4)


@pytest.mark.parametrize("name", ADAPTIVE)
def test_a_design_that_is_too_dear_holds_up_no_other(name, monkeypatch):
    def hours(design):
        return 1000 if design["kind"] != "c" else 10

    study = recording(hours=hours)
    monkeypatch.setattr(study, "guess", lambda design: DesignCost(hours(design), 0.005))
    for seed in range(4):
        (player := player_of(name, study, seed)).play(60)
        assert sum(entry.state == COMPLETE for entry in player.history.entries) >= 2


def test_halving_falls_back_on_the_rest_if_the_leader_fails_late():
    study = recording({"size": [1, 8], "kind": ["b"]}, seeds=1)
    (leader,) = study.trials_by_design[1]
    failing = leader._replace(frames={k: leader.frames[k] for k in (0, 1)}, has_failed=True)
    study = TabularBenchmark(study.designs, [study.trials_by_design[0], [failing]])
    assert {replay_strategy(study, "halving", 1, seed).pick["size"] for seed in range(5)} == {1}


def test_a_recording_draws_each_value_as_often():
    drawn = Counter(each["size"] for each in recording().draws(np.random.default_rng(0), 2000))
    assert all(440 < count < 560 for count in drawn.values())


@pytest.mark.parametrize("name", ["halving", "thrifty"])
def test_the_paused_runs_are_bounded(name):
    player = player_of(name, recording({**AXES, "idle": list("uvwxyz")}))
    counts = [sum(e.state == PAUSED for e in player.history.entries) for _ in steps(player, 700)]
    assert 5 < max(counts) <= max_paused(1)


def test_halving_gives_twice_the_training_to_the_better_half():
    (player := player_of("halving", recording(seeds=1))).play(math.inf)
    rungs = [[e for e in player.history.entries if stage in e.results] for stage in (1, 2, 3)]
    strengths = [fmean(truth(entry.run.design) for entry in rung) for rung in rungs]
    assert len(rungs[0]) == 24 and 12 <= len(rungs[1]) <= 16 and 6 <= len(rungs[2]) <= 10
    assert strengths == sorted(strengths)


def test_thrifty_learns_about_cheap_designs_first_when_all_else_is_equal():
    def share_flagged(dear):
        study, flags = recording(hours=lambda design: 30 if design["flag"] == dear else 3), []
        for seed in range(6):
            (player := player_of("thrifty", study, seed)).play(0.1 * study.cost)
            flags += [entry.run.design["flag"] for entry in player.history.entries]
        return fmean(flags)

    assert share_flagged(dear=False) > 2 * share_flagged(dear=True)
