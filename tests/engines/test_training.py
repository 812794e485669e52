import itertools
import types
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

from engines import stopwatch as stopwatch_module
from engines.agents import AGENTS
from engines.events import BUDGETED, Checkpoint, Iteration, Job, Phase, Span
from engines.games.hive import HIVE
from engines.protocol import Budget, Evaluation
from engines.search.puct import Puct
from engines.stopwatch import Stopwatch
from engines.training.replay import ReplayBuffer, Samples
from engines.training.self_play import self_play
from engines.training.settings import SelfPlaySettings
from tests.engines.toy_game import know_nothing, sticks
from tests.helpers import random_game

RULES = {"max_plies": 16, "at_limit": "queen_pressure"}
SMALL = RULES | {"depth": 1, "filters": 4, "window": 6, "episodes": 6, "simulations": 6}
JOB = Job(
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
    "heads": ("dense", {}),
    "head_width": (8, {}),
    "dropout": (0.5, {}),
    "episodes": (7, {}),
    "simulations": (7, {}),
    "c_puct": (0.01, {}),
    "temperature": (0.0, {}),
    "noise_fraction": (0.0, {}),
    "noise_alpha": (5.0, {}),
    "epochs": (2, {}),
    "batch_size": (16, {}),
    "learning_rate": (0.01, {}),
    "weight_decay": (0.1, {}),
    "replay_history": (1, {}),
    "symmetry": (False, {}),
    "gate_threshold": (1.0, {}),
    "gate_games": (3, {"gate_threshold": 0.01}),
    "max_plies": (14, {}),
    "at_limit": ("draw", {}),
    "surround": (3, {}),
}


def run(parameters=None, **changes):
    events = []
    stopwatch = Stopwatch(events.append, Phase.SETUP)
    job = replace(JOB, parameters=SMALL | (parameters or {}), **changes)
    AGENTS["alphazero"].run(job, stopwatch, events.append)
    stopwatch.report()
    kinds = {"spans": Span, "iterations": Iteration, "checkpoints": Checkpoint}
    found = {name: [e for e in events if isinstance(e, kind)] for name, kind in kinds.items()}
    return types.SimpleNamespace(**found, weights=found["checkpoints"][-1].weights)


def counts(checkpoint):
    return [(side.wins, side.draws, side.losses) for side in checkpoint.results["random"]]


def test_the_same_seed_gives_the_same_trial_and_another_does_not():
    parameters = {"dropout": 0.2, "gate_threshold": 0.3}
    first, again, other = run(parameters), run(parameters), run(parameters, seed=2)
    assert first.weights == again.weights != other.weights
    assert first.iterations == again.iterations != other.iterations
    assert list(map(counts, first.checkpoints)) == list(map(counts, again.checkpoints))


def test_a_short_trial_is_a_prefix_of_a_long_one_however_it_is_evaluated():
    evaluation = replace(JOB.evaluation, checkpoints=3, games=4)
    long = run({"dropout": 0.2}, budget=Budget(iterations=8), evaluation=evaluation)
    assert [checkpoint.iterations for checkpoint in long.checkpoints] == [0, 2, 4, 8]
    assert long.checkpoints[1].weights == run({"dropout": 0.2}).weights


def test_every_parameter_with_a_choice_is_tried_below():
    declared = AGENTS["alphazero"].parameters(HIVE)
    assert set(CHANGES) == {name for name in declared if len(declared[name].choices) != 1}


@pytest.mark.parametrize("name", CHANGES)
def test_each_parameter_changes_what_is_learned(name):
    value, context = CHANGES[name]
    assert run(context | {name: value}).weights != run(context).weights


def test_a_closed_gate_keeps_the_untrained_model():
    trial = run({"gate_threshold": 1.0})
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
def ticking(monkeypatch):
    """A clock that moves a millisecond whenever it is read, so that no test depends on speed."""
    ticks = itertools.count()
    clock = types.SimpleNamespace(monotonic=lambda: next(ticks) / 1000, process_time=lambda: 0.0)
    monkeypatch.setattr(stopwatch_module, "time", clock)


@pytest.mark.parametrize(
    "parameters",
    [{}, {"episodes": 2000}, {"epochs": 5000}, {"gate_threshold": 0.5, "gate_games": 3000}],
    ids=["often", "in self-play", "in training", "at the gate"],
)
def test_training_stops_at_its_time_budget_in_any_phase(ticking, parameters):
    trial = run(
        parameters, budget=Budget(seconds=1), evaluation=replace(JOB.evaluation, checkpoints=3)
    )
    charged = sum(span.end - span.start for span in trial.spans if span.phase in BUDGETED)
    assert charged == pytest.approx(trial.checkpoints[-1].train_seconds)
    assert 1 <= charged < 1.01
    assert all(a.end == b.start for a, b in itertools.pairwise(trial.spans))
    assert (trial.checkpoints[0].checkpoint, trial.checkpoints[-1].checkpoint) == (0, 3)
    for checkpoint in trial.checkpoints[1:]:
        assert checkpoint.train_seconds == pytest.approx(2 ** (checkpoint.checkpoint - 3), abs=0.01)


def test_training_can_stop_at_every_point_of_an_optimiser_step(ticking):
    for ticks in range(900, 910):
        trial = run({"epochs": 5000}, budget=Budget(seconds=ticks / 1000))
        assert [span.phase for span in trial.spans[-2:]] == [Phase.TRAIN, Phase.EVALUATE]
        assert trial.checkpoints[-1].train_seconds == pytest.approx(ticks / 1000, abs=0.005)


def test_each_span_names_the_checkpoint_that_it_leads_to(ticking):
    trial = run(budget=Budget(seconds=4), evaluation=replace(JOB.evaluation, checkpoints=3))
    assert [checkpoint.checkpoint for checkpoint in trial.checkpoints] == [0, 1, 2, 3]
    for checkpoint in trial.checkpoints:
        spans = [s for s in trial.spans if s.checkpoint <= checkpoint.checkpoint]
        charged = sum(span.end - span.start for span in spans if span.phase in BUDGETED)
        assert charged == pytest.approx(checkpoint.train_seconds)
        assert spans[-1].phase == Phase.EVALUATE


def test_checkpoints_in_the_middle_of_a_step_change_nothing_that_is_learned(ticking):
    parameters, budget = {"epochs": 40, "dropout": 0.2}, Budget(seconds=8, iterations=1)
    often = run(parameters, budget=budget, evaluation=replace(JOB.evaluation, checkpoints=6))
    assert [checkpoint.iterations for checkpoint in often.checkpoints][-2:] == [0, 1]
    assert often.checkpoints[-2].train_steps > 0
    assert often.weights == run(parameters, budget=Budget(iterations=1)).weights


def test_a_diverging_trial_raises():
    with pytest.raises(FloatingPointError):
        run({"learning_rate": 1e30})


def test_training_learns_to_beat_random():
    rules = {"max_plies": 29, "at_limit": "queen_pressure"}
    parameters = rules | {"depth": 3, "filters": 16, "window": 8, "episodes": 32, "simulations": 8}
    evaluation = Evaluation(games=150, checkpoints=1, rules=rules)
    trial = run(parameters, budget=Budget(iterations=14), evaluation=evaluation)
    untrained, trained = (sum(wins for wins, _, _ in counts(c)) for c in trial.checkpoints)
    assert trained > max(0.75 * 150, untrained + 15)
    assert trial.iterations[-1].value_loss < trial.iterations[0].value_loss


@pytest.mark.parametrize("again", [False, True])
def test_samples_are_valued_for_their_own_side_to_move(again):
    search = Puct(sticks(again=again), trees=4, simulations=300, c_puct=2)
    settings = SelfPlaySettings(episodes=10, temperature=0, noise_fraction=0)
    samples, outcomes = self_play(search, know_nothing, settings, np.random.default_rng(0))
    assert outcomes.tolist() == [1] * 10  # seven sticks are a win for the first side
    assert np.array_equal(samples.values, 1 - 2 * samples.states[:, 1])


def test_the_replay_buffer_keeps_its_history_and_each_samples_policy():
    game = HIVE.game({})
    buffer = ReplayBuffer(game, history=2, symmetry=False)
    for iteration in range(3):
        states, moves, offsets = game.positions(random_game(game, iteration, 19))
        buffer.add(
            Samples(states, np.diff(offsets), moves.astype(np.float32), np.full(20, iteration))
        )
    batches = list(buffer.batches(16, 2, np.random.default_rng(0)))
    assert [len(batch.values) for batch in batches] == [14, 13, 13] * 2
    assert np.bincount(np.concatenate([batch.values for batch in batches])).tolist() == [0, 40, 40]
    assert all(np.array_equal(batch.policies, batch.positions.moves) for batch in batches)
