import hashlib
import itertools
import pickle
import types
from dataclasses import replace

import pytest
import safetensors.torch
import torch

from engines import stopwatch as stopwatch_module
from engines.agents import AGENTS, execute_job
from engines.alphazero import snapshots
from engines.alphazero import trainer as trainer_module
from engines.events import (
    BUDGETED_PHASES,
    Checkpoint,
    IterationStats,
    Phase,
    PhaseSpan,
    Snapshot,
    UnusableSnapshot,
)
from engines.games import GAMES
from engines.games.hive import HIVE, HiveRules
from engines.jobs import Budget, Evaluation, TrialJob
from engines.nets.model import Device
from engines.settings import settings_from
from engines.stopwatch import Stopwatch
from explore import load_space
from tests.helpers import ROOT, Trap, needs_gpu, without_metadata

RULES = {"max_plies": 16, "at_limit": "queen_pressure"}
SMALL = RULES | {"depth": 1, "filters": 4, "window": 6, "episodes": 6, "simulations": 6}
MODERN = {
    "board": "cells",
    "residual": True,
    "search": "gumbel",
    "train_every": 2,
    "full_search_share": 0.5,
    "value_lambda": 0.8,
    "at_limit": "graded",
    "solver": True,
    "replay_ratio": 2.5,
    "replay_history": 1,
    "replay_growth": 0.5,
    "decay_steps": 5,
    "average_steps": 4,
    "batch_size": 4,
}
both_trainers = pytest.mark.parametrize("trainer", [{}, MODERN], ids=["published", "modern"])
JOB = TrialJob(
    "hive",
    "alphazero",
    SMALL,
    seed=1,
    budget=Budget(iterations=2),
    evaluation=Evaluation(games=6, simulations=2, checkpoints=1, rules=RULES),
    opening_seed=0,
)

# Another value for every parameter, and what else it needs in order to matter.
CHANGES = {
    "action_encoding": ("tile_relative", {}),
    "board": ("hybrid", {}),
    "window": (7, {}),
    "depth": (2, {}),
    "filters": (5, {}),
    "residual": (True, {"depth": 2}),
    "heads": ("dense", {}),
    "head_width": (8, {}),
    "dropout": (0.5, {}),
    "episodes": (7, {}),
    "train_every": (3, {}),
    "full_search_share": (0.5, {}),
    "fast_simulations": (5, {"full_search_share": 0.5}),
    "value_lambda": (0.5, {}),
    "discount": (0.9, {}),
    "search": ("gumbel", {}),
    "considered_moves": (2, {"search": "gumbel"}),
    "value_scale": (1.0, {"search": "gumbel"}),
    "min_value_range": (1.0, {"search": "gumbel"}),
    "random_plies": (4, {}),
    "prior_temperature": (2.0, {"search": "gumbel"}),
    "simulations": (7, {}),
    "c_puct": (0.01, {}),
    "temperature": (0.0, {}),
    "noise_fraction": (0.0, {}),
    "noise_alpha": (5.0, {}),
    "epochs": (2, {}),
    "batch_size": (16, {}),
    "learning_rate": (0.01, {}),
    "value_weight": (5.0, {}),
    "weight_decay": (0.1, {}),
    "replay_history": (1, {}),
    "symmetry": (False, {}),
    "actors": (1, {}),
    "gate_threshold": (1.0, {}),
    "gate_games": (3, {"gate_threshold": 0.01}),
    "max_plies": (14, {}),
    "at_limit": ("draw", {}),
    "grade": (0.1, {"at_limit": "graded"}),
    "surround": (3, {}),
    "threefold_repetition": (True, {"max_plies": 100, "temperature": 0.0, "noise_fraction": 0.0}),
    "inference": ("pytorch", {"search": "gumbel"}),  # by its rounding
    "fpu_reduction": (0.5, {}),
    "solver": (True, {"surround": 3, "simulations": 60}),
    "replay_ratio": (3.0, {}),
    "replay_growth": (1.0, {"replay_history": 1}),
    "decay_steps": (1, {}),
    "average_steps": (3, {}),
}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def on_gpu(game, parameters):
    """Returns a test case on CUDA, with enough samples that the order of a sum would show."""
    larger = {"device": "cuda", "filters": 32, "episodes": 32, "batch_size": 128}
    return pytest.param(game, larger | parameters, marks=needs_gpu, id=f"{game}-cuda")


def run(parameters=None, **changes):
    events = []
    stopwatch = Stopwatch(events.append, Phase.SETUP)
    job = replace(JOB, parameters=SMALL | (parameters or {}), **changes)
    execute_job(job, stopwatch, events.append)
    stopwatch.report()
    kinds = {"spans": PhaseSpan, "iterations": IterationStats, "checkpoints": Checkpoint}
    kinds |= {"snapshots": Snapshot}
    found = {name: [e for e in events if isinstance(e, kind)] for name, kind in kinds.items()}
    return types.SimpleNamespace(**found, weights=found["checkpoints"][-1].weights)


def test_a_trial_computes_without_subnormals_and_leaves_its_caller_with_them():
    def has_subnormals():
        return bool(torch.tensor(1e-30) * 1e-10 > 0)

    seen = set()
    stopwatch = Stopwatch(lambda event: seen.add(has_subnormals()), Phase.SETUP)
    execute_job(JOB, stopwatch, lambda event: None)
    assert (seen, has_subnormals()) == ({False}, True)


def counts(checkpoint):
    return [(side.wins, side.draws, side.losses) for side in checkpoint.results["random"]]


@both_trainers
def test_the_same_seed_gives_the_same_trial_and_another_does_not(trainer):
    parameters = trainer | {"dropout": 0.2, "gate_threshold": 0.3}
    first, again, other = run(parameters), run(parameters), run(parameters, seed=2)
    assert first.weights == again.weights != other.weights
    assert first.iterations == again.iterations != other.iterations
    assert list(map(counts, first.checkpoints)) == list(map(counts, again.checkpoints))


@both_trainers
def test_a_short_trial_is_a_prefix_of_a_long_one_however_it_is_evaluated(trainer):
    evaluation = replace(JOB.evaluation, checkpoints=3, games=4)
    long = run(trainer | {"dropout": 0.2}, budget=Budget(iterations=8), evaluation=evaluation)
    assert [checkpoint.iterations for checkpoint in long.checkpoints] == [0, 2, 4, 8]
    assert long.checkpoints[1].weights == run(trainer | {"dropout": 0.2}).weights


def test_every_parameter_that_the_trainer_reads_is_tried_below_or_elsewhere():
    elsewhere = {"device", "init_from", "network"}
    assert {*CHANGES, *elsewhere} == set(AGENTS["alphazero"].parameters(HIVE))


@pytest.mark.parametrize("name", [slow(name) if name == "actors" else name for name in CHANGES])
def test_each_parameter_changes_what_is_learned(name):
    value, context = CHANGES[name]
    changed, usual = run(context | {name: value}), run(context)
    assert without_metadata(changed.weights) != without_metadata(usual.weights)


@both_trainers
def test_a_closed_gate_keeps_the_untrained_model(trainer):
    trial = run(trainer | {"gate_threshold": 1.0})
    assert [iteration.gate_accepted for iteration in trial.iterations] == [False, False]
    assert all(0 <= iteration.gate_score < 1 for iteration in trial.iterations)
    assert trial.weights == trial.checkpoints[0].weights
    assert trial.checkpoints[-1].train_steps == 0


def test_an_open_gate_passes_the_trained_model():
    trial = run({"gate_threshold": 0.01})
    assert [iteration.gate_accepted for iteration in trial.iterations] == [True, True]
    assert trial.weights != trial.checkpoints[0].weights


def test_weight_decay_enters_the_gradient_as_part_of_the_loss():
    """Under a huge c, Adam's first step takes every weight one learning rate toward zero."""
    trial = run({"weight_decay": 1e9, "batch_size": 1000}, budget=Budget(iterations=1))
    before, after = (safetensors.torch.load(c.weights) for c in trial.checkpoints)
    name = "trunk.0.convolution.weight"
    torch.testing.assert_close(before[name] - after[name], 0.003 * before[name].sign())


@pytest.fixture
def fake_clock(monkeypatch):
    """A clock that ticks whenever it is read, so that no test depends on speed."""
    ticks = itertools.count()
    clock = types.SimpleNamespace(ticks_per_second=1000, process_time=lambda: 0.0)
    clock.monotonic = lambda: next(ticks) / clock.ticks_per_second
    monkeypatch.setattr(stopwatch_module, "time", clock)
    return clock


@pytest.mark.parametrize(
    "parameters",
    [{}, MODERN, {"episodes": 2000}, {"epochs": 5000}, {"gate_threshold": 0.5, "gate_games": 3000}],
    ids=["often", "interleaved", "in self-play", "in training", "at the gate"],
)
def test_training_stops_at_its_time_budget_in_any_phase(fake_clock, parameters):
    trial = run(
        parameters, budget=Budget(seconds=1), evaluation=replace(JOB.evaluation, checkpoints=3)
    )
    charged = sum(span.end - span.start for span in trial.spans if span.phase in BUDGETED_PHASES)
    assert charged == pytest.approx(trial.checkpoints[-1].train_seconds)
    assert 1 <= charged < 1.01
    assert all(a.end == b.start for a, b in itertools.pairwise(trial.spans))
    assert (trial.checkpoints[0].checkpoint, trial.checkpoints[-1].checkpoint) == (0, 3)
    for checkpoint in trial.checkpoints[1:]:
        assert checkpoint.train_seconds == pytest.approx(2 ** (checkpoint.checkpoint - 3), abs=0.01)


@pytest.mark.slow
def test_training_can_stop_at_every_point_of_an_optimiser_step(fake_clock):
    for ticks in range(900, 910):
        trial = run({"epochs": 5000}, budget=Budget(seconds=ticks / 1000))
        assert [span.phase for span in trial.spans[-2:]] == [Phase.TRAIN, Phase.EVALUATE]
        assert trial.checkpoints[-1].train_seconds == pytest.approx(ticks / 1000, abs=0.005)


def test_each_span_names_the_checkpoint_that_it_leads_to(fake_clock):
    trial = run(budget=Budget(seconds=4), evaluation=replace(JOB.evaluation, checkpoints=3))
    assert [checkpoint.checkpoint for checkpoint in trial.checkpoints] == [0, 1, 2, 3]
    for checkpoint in trial.checkpoints:
        spans = [s for s in trial.spans if s.checkpoint <= checkpoint.checkpoint]
        charged = sum(span.end - span.start for span in spans if span.phase in BUDGETED_PHASES)
        assert charged == pytest.approx(checkpoint.train_seconds)
        assert spans[-1].phase == Phase.EVALUATE


@both_trainers
def test_checkpoints_in_the_middle_of_a_step_change_nothing_that_is_learned(fake_clock, trainer):
    parameters, budget = (
        trainer | {"replay_ratio": 40, "batch_size": 64, "dropout": 0.2},
        Budget(seconds=8, iterations=1),
    )
    often = run(parameters, budget=budget, evaluation=replace(JOB.evaluation, checkpoints=6))
    assert [checkpoint.iterations for checkpoint in often.checkpoints][-2:] == [0, 1]
    assert often.checkpoints[-2].train_steps > 0
    assert often.weights == run(parameters, budget=Budget(iterations=1)).weights


@pytest.mark.parametrize("design", [{}, MODERN, slow(MODERN | {"actors": 1})])
def test_a_reference_time_gives_one_result_at_any_speed_and_from_a_snapshot(fake_clock, design):
    limits = {
        "budget": Budget(reference_seconds=0.3),
        "evaluation": replace(JOB.evaluation, checkpoints=2),
    }
    fast = run(design, **limits, **EACH_ITERATION)
    fake_clock.ticks_per_second = 10
    slower, resumed = run(design, **limits), run(design, **limits, snapshot=fast.snapshots[-1])
    assert slower.checkpoints[-1].train_seconds > 10 * fast.checkpoints[-1].train_seconds
    assert [c.weights for c in slower.checkpoints] == [c.weights for c in fast.checkpoints]
    assert resumed.weights == fast.weights != fast.checkpoints[1].weights


def test_averaged_weights_follow_the_latest_ones(monkeypatch):
    monkeypatch.setattr(trainer_module, "_AVERAGED_SHARE", 1)

    def weights(iterations, **changes):
        one_step = {"batch_size": 1000, "replay_history": 1}
        trial = run(one_step | changes, budget=Budget(iterations=iterations))
        return safetensors.torch.load(trial.weights)["trunk.0.convolution.weight"]

    # The first step's average is its result, so both trials learn from the same second games.
    torch.testing.assert_close(weights(2, average_steps=2), (weights(1) + weights(2)) / 2)


def test_a_replay_ratio_holds_while_the_buffer_grows():
    design = {"replay_history": 1, "replay_growth": 1.0}
    by_epochs, by_ratio = (
        run(design | more, budget=Budget(iterations=3)).iterations
        for more in ({}, {"replay_ratio": 2.0})
    )
    assert [each.train_work / each.samples for each in by_epochs] == [1, 2, 3]
    assert [each.train_work / each.samples for each in by_ratio] == pytest.approx([2] * 3, abs=0.02)


def test_a_diverging_trial_raises():
    with pytest.raises(FloatingPointError):
        run({"learning_rate": 1e30})


@pytest.mark.slow
def test_training_learns_to_beat_random():
    rules = {"max_plies": 29, "at_limit": "queen_pressure"}
    parameters = rules | {"depth": 3, "filters": 16, "window": 8, "episodes": 32, "simulations": 8}
    evaluation = Evaluation(games=150, checkpoints=1, rules=rules)
    trial = run(parameters, budget=Budget(iterations=14), evaluation=evaluation)
    untrained, trained = (sum(wins for wins, _, _ in counts(c)) for c in trial.checkpoints)
    assert trained > max(0.75 * 150, untrained + 15)
    assert trial.iterations[-1].value_loss < trial.iterations[0].value_loss


@pytest.mark.slow
def test_the_fast_space_learns_to_surround_the_queen():
    space = load_space(ROOT / "spaces" / "hive-fast.yaml", {"evaluate.games": 40})
    evaluation = replace(space.evaluation, checkpoints=1, opponents=("random",))
    assert evaluation.rules == vars(HiveRules())
    job = space.job(next(iter(space)))
    trial = run(job.parameters, budget=Budget(iterations=12), evaluation=evaluation)
    untrained, trained = (sum(wins for wins, _, _ in counts(c)) for c in trial.checkpoints)
    assert trained >= 36 > 20 > untrained


def test_an_iteration_trains_even_if_its_first_games_made_no_sample():
    trial = run({"episodes": 1, "max_plies": 2, "full_search_share": 0.01})
    assert trial.iterations[0].games > 1
    assert all(iteration.policy_loss > 0 for iteration in trial.iterations)


def test_a_phase_ends_only_once_queued_work_is_done(monkeypatch):
    now = [0.0]
    clock = types.SimpleNamespace(monotonic=lambda: now[0], process_time=lambda: 0.0)
    monkeypatch.setattr(stopwatch_module, "time", clock)
    monkeypatch.setattr(Device, "synchronise", lambda _: now.append(now.pop() + 1))
    spans = [span for span in run().spans if span.phase == Phase.TRAIN]
    assert [span.end - span.start for span in spans] == [1, 1]


EACH_ITERATION = {"snapshot_seconds": 1e-9}
SHORT = {"depth": 2, "filters": 4, "episodes": 4, "simulations": 3, "replay_history": 2}


@pytest.mark.parametrize(
    ("game", "parameters"),
    [
        slow("hive", RULES | {"dropout": 0.2, "heads": "dense", "window": 6, "head_width": 8}),
        ("hive", RULES | {"gate_threshold": 0.55, "gate_games": 4, "window": 6}),
        ("hive", RULES | MODERN | {"dropout": 0.2}),
        slow("hive", RULES | MODERN | {"actors": 2, "gate_threshold": 0.5, "gate_games": 4}),
        slow("minichess", {"train_every": 3, "max_plies": 20}),
        slow("checkers", {"max_plies": 12}),
        slow("voronoi", {"discretisation": 4, "game_length": 4}),
        slow("draft", {"head": "flat", "train_every": 2}),
        on_gpu("hive", RULES | {"dropout": 0.2, "heads": "dense", "gate_threshold": 0.55}),
        on_gpu("hive", RULES | MODERN | {"actors": 2, "gate_threshold": 0.5, "batch_size": 128}),
        on_gpu("minichess", {"filters": 256, "train_every": 3, "max_plies": 20}),
        on_gpu("draft", {"head": "flat"}),
        on_gpu("draft", {"head": "relevance"}),
    ],
)
def test_a_trial_resumes_from_any_snapshot_as_if_it_had_never_stopped(game, parameters):
    def trial(**changes):
        events = []
        rules = vars(settings_from(GAMES[game].rule_settings, parameters))
        evaluation = replace(JOB.evaluation, checkpoints=3, rules=rules)
        job = TrialJob(
            game, "alphazero", SHORT | parameters, 1, Budget(iterations=6), evaluation, 0, **changes
        )
        execute_job(job, Stopwatch(events.append, Phase.SETUP), events.append)
        return [event for event in events if not isinstance(event, PhaseSpan)]

    def outputs(events):
        return [
            (e.checkpoint, e.weights, counts(e)) if isinstance(e, Checkpoint) else e
            for e in events
            if not isinstance(e, Snapshot)
        ]

    saving = trial(**EACH_ITERATION)
    assert outputs(saving) == outputs(trial())
    indices = [index for index, event in enumerate(saving) if isinstance(event, Snapshot)]
    assert [saving[index].resume_point.iterations for index in indices] == [1, 2, 3, 4, 5]
    for index in indices:
        assert outputs(trial(snapshot=saving[index])) == outputs(saving[index:])


def test_a_time_budget_resumes_from_the_snapshots_share_of_it(fake_clock):
    settings = {"budget": Budget(seconds=4), "evaluation": replace(JOB.evaluation, checkpoints=3)}
    (snapshot,) = run(**settings, snapshot_seconds=2.2).snapshots
    rest = run(**settings, snapshot=snapshot)
    charged = sum(span.end - span.start for span in rest.spans if span.phase in BUDGETED_PHASES)
    assert charged + snapshot.resume_point.train_seconds == pytest.approx(4, abs=0.01)
    assert [checkpoint.checkpoint for checkpoint in rest.checkpoints] == [3]
    assert {span.checkpoint for span in rest.spans} == {3}


@pytest.mark.slow
def test_snapshots_come_less_often_over_time_and_if_they_are_large(fake_clock, monkeypatch):
    fake_clock.ticks_per_second = 100
    tiny = {"episodes": 1, "max_plies": 5, "simulations": 2}

    def gaps():
        taken = run(tiny, budget=Budget(seconds=120)).snapshots
        times = [0, *(snapshot.resume_point.train_seconds for snapshot in taken)]
        return [b - a for a, b in itertools.pairwise(times)], len(taken[0].state)

    usual, size = gaps()
    assert 5 <= usual[0] < 6 and 10 < usual[-1] < 13
    monkeypatch.setattr(snapshots, "_WORKER_BYTES_PER_SECOND", size / 40)
    assert min(gaps()[0]) > 20


def test_a_snapshot_that_is_damaged_or_anothers_or_a_pickle_is_refused(tmp_path):
    good, other = (run(p, **EACH_ITERATION).snapshots[0] for p in ({}, {"filters": 5}))
    flipped = good.state[:-9] + bytes([good.state[-9] ^ 1]) + good.state[-8:]
    payload = pickle.dumps(Trap(tmp_path / "sprung"))
    forged = replace(good, state=payload, digest=hashlib.sha256(payload).hexdigest())
    for bad in (replace(good, state=flipped), replace(good, state=b""), other, forged):
        with pytest.raises(UnusableSnapshot):
            run(snapshot=bad)
    with pytest.raises(ValueError, match="damaged"):
        AGENTS["alphazero"].load(HIVE, SMALL, payload)
    assert not (tmp_path / "sprung").exists()
    pickle.loads(payload)
    assert (tmp_path / "sprung").exists()


@pytest.mark.parametrize(("cpu_seconds", "budgeted"), [(0.25, 0.25), (3000, 3600)])
def test_an_hour_of_suspension_uses_no_budget_but_a_slow_step_does(
    monkeypatch, cpu_seconds, budgeted
):
    clock = types.SimpleNamespace(monotonic=lambda: 0, process_time=lambda: 0)
    monkeypatch.setattr(stopwatch_module, "time", clock)
    spans = []
    stopwatch = Stopwatch(spans.append, Phase.TRAIN)
    clock.monotonic, clock.process_time = lambda: 3600, lambda: cpu_seconds
    stopwatch.on_progress(7)
    assert stopwatch.train_seconds() == budgeted
    assert sum(span.end - span.start for span in spans) == 3600
    assert (spans[-1].phase, spans[-1].work) == (Phase.TRAIN, 7)
