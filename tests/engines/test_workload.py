from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from engines.agents import AGENTS, execute_job
from engines.alphazero.workload import unit_prices
from engines.arena import sample_games
from engines.events import BUDGETED_PHASES, IterationStats, Phase, PhaseSpan, PhaseTiming
from engines.games.hive import HIVE
from engines.jobs import Budget, Evaluation, TrialJob
from engines.nets import NetworkSettings
from engines.nets.model import CPU, untrained_model
from engines.settings import settings_from
from engines.stopwatch import Stopwatch

AGENT = AGENTS["alphazero"]
RULES = {"max_plies": 24, "at_limit": "queen_pressure"}
SMALL = RULES | {"depth": 1, "filters": 4, "window": 6, "episodes": 8, "simulations": 4}
EVALUATION = Evaluation(
    games=8, simulations=3, checkpoints=3, rules=RULES, opponents=("random", "minimax")
)
JOB = TrialJob("hive", "alphazero", SMALL, 1, Budget(iterations=3), EVALUATION, 0)


def events_of(job):
    events = []
    stopwatch = Stopwatch(events.append, Phase.SETUP)
    execute_job(job, stopwatch, events.append)
    stopwatch.report()
    return events


@pytest.mark.parametrize(
    "design",
    [
        {"replay_history": 2, "epochs": 3},
        {"random_plies": 20, "replay_ratio": 2.0},
        {"gate_threshold": 0.01, "gate_games": 6, "search": "gumbel"},
        {"train_every": 3, "full_search_share": 0.5, "episodes": 16, "batch_size": 16},
    ],
)
def test_the_work_is_counted_beforehand_as_the_ledger_counts_it(design):
    job, spans = replace(JOB, parameters=SMALL | design), Counter()
    events = events_of(job)
    for span in (event for event in events if isinstance(event, PhaseSpan)):
        spans[span.phase] += span.work
    counted = {load.phase: load.units for load in AGENT.loads(job) if load.phase != Phase.SETUP}
    assert counted == pytest.approx(+spans, rel=0.15)
    iterations = [event for event in events if isinstance(event, IterationStats)]
    for phase in BUDGETED_PHASES:
        assert sum(getattr(each, f"{phase}_work") for each in iterations) == spans[phase]


@pytest.mark.parametrize("design", [{}, {"heads": "dense"}, {"board": "cells"}])
def test_the_weights_are_counted_beforehand(design):
    values = {"filters": 64} | design
    settings = settings_from(NetworkSettings, values)
    network = untrained_model(HIVE.encoding(values), settings, CPU).network
    real = sum(weights.numel() for weights in network.parameters())
    assert settings.size(HIVE.shape(values)).weights == pytest.approx(real, rel=0.02)


@pytest.mark.parametrize(
    ("design", "microseconds"),
    [
        ({}, [14.884, 140.722]),
        ({"board": "cells"}, [7.512, 85.16]),
        ({"filters": 256}, [2884.158, 8998.964]),
    ],
)
def test_the_prices_that_stored_budgets_rest_on_do_not_change(design, microseconds):
    prices = unit_prices(replace(JOB, parameters=design))
    assert [1e6 * price for price in prices.values()] == pytest.approx(microseconds, abs=0.001)


def test_cost_neutral_parameters_change_no_load():
    declared = AGENT.parameters(HIVE)
    changed = {name: declared[name].default * 2 for name in AGENT.cost_neutral_parameters}
    ours, theirs = (AGENT.loads(replace(JOB, parameters=SMALL | each)) for each in ({}, changed))
    assert [load.reference_seconds for load in ours] == [load.reference_seconds for load in theirs]


def test_a_probe_times_a_whole_batch_of_every_phase_however_short_it_is():
    design = {"gate_threshold": 0.5, "gate_games": 40, "episodes": 100, "simulations": 1000}
    design["inference"] = "pytorch"  # which reports every batch
    job = replace(JOB, parameters=SMALL | design).as_probe(1e-6, max_seconds=600)
    timings = {e.phase: e.work for e in events_of(job) if isinstance(e, PhaseTiming)}
    batches = {"setup": 1, "self_play": 100, "train": 64, "gate": 40, "evaluate": 8}
    assert timings == pytest.approx(batches, rel=0.15)  # some leaves are finished games
    late = events_of(replace(job, max_seconds=1e-6))
    assert [e.phase for e in late if isinstance(e, PhaseTiming)] == [Phase.SETUP]


def test_a_probes_positions_are_unfinished_and_from_every_stage():
    game = HIVE.game({"max_plies": 40, "surround": 3})
    states = sample_games(game, 80, 40, np.random.default_rng(0)).states
    moves = np.diff(game.positions(states).offsets)
    assert moves[0] == 4 < 10 < moves[40:].mean()
    assert moves.min() > 0
