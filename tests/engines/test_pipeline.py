"""test_alphazero.py also resumes a pipeline from each of its snapshots."""

import multiprocessing
import time
from dataclasses import replace

import psutil
import pytest

from engines.agents import execute_job
from engines.events import BUDGETED_PHASES, DeadlineReached, IterationStats, Phase, Snapshot
from engines.jobs import Budget
from engines.stopwatch import Stopwatch
from tests.engines.test_alphazero import JOB, MODERN, SMALL, run

pytestmark = pytest.mark.slow

GATED = {"actors": 2, "gate_threshold": 0.01, "gate_games": 4}


def run_watched(parameters, on_event, **changes):
    job = replace(JOB, parameters=SMALL | parameters, **changes)
    execute_job(job, Stopwatch(lambda span: None, Phase.SETUP), on_event)


@pytest.mark.parametrize("trainer", [{}, MODERN], ids=["published", "modern"])
def test_a_seed_gives_one_result_whichever_process_is_quicker(trainer):
    events, budget = [], Budget(iterations=4)

    def delay_one_child(event):
        events.append(event)
        children = multiprocessing.active_children()
        child = psutil.Process(children[len(events) % len(children)].pid)
        child.suspend()
        time.sleep(0.1)
        child.resume()

    run_watched(trainer | GATED, delay_one_child, budget=budget)
    assert events[-1].weights == run(trainer | GATED, budget=budget).weights
    assert not multiprocessing.active_children()


def test_only_a_winner_is_published_and_an_iteration_late():
    passed, held = (
        run(GATED | {"gate_threshold": threshold}, budget=Budget(iterations=3))
        for threshold in (0.01, 1)
    )
    assert [each.gate_accepted for each in passed.iterations] == [None, True, True]
    assert [each.gate_accepted for each in held.iterations] == [None, False, False]
    assert held.weights == held.checkpoints[0].weights != passed.weights


def test_every_process_is_charged_to_the_trial():
    """The system's own count of the children's CPU time is the oracle."""
    children_seconds, spans = [], []

    def record(event):
        children = (psutil.Process(child.pid) for child in multiprocessing.active_children())
        children_seconds.append(sum(sum(child.cpu_times()[:2]) for child in children))

    job = replace(JOB, parameters=SMALL | GATED, budget=Budget(seconds=3))
    before, stopwatch = time.process_time(), Stopwatch(spans.append, Phase.SETUP)
    execute_job(job, stopwatch, record)
    stopwatch.report()
    parts, own = [part for span in spans for part in span.parts], time.process_time() - before
    charged = sum(part.cpu_seconds for part in parts)
    assert charged - own == pytest.approx(children_seconds[-1], rel=0.1)

    def core_seconds(phase):
        return sum(p.cores * p.share * (p.end - p.start) for p in parts if p.phase == phase)

    whole = sum(span.end - span.start for span in spans if span.phase in BUDGETED_PHASES)
    by_phase = [core_seconds(phase) / whole for phase in (Phase.SELF_PLAY, Phase.TRAIN, Phase.GATE)]
    assert by_phase == pytest.approx([2, 1, 1], rel=0.01) and whole >= 3


def test_a_child_that_dies_fails_the_trial_and_leaves_no_other():
    def kill_one(event):
        if isinstance(event, IterationStats) and event.iteration == 1:
            multiprocessing.active_children()[0].kill()

    with pytest.raises(ChildProcessError, match="died"):
        run_watched(GATED, kill_one, budget=Budget(iterations=9))
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("actors", [0, 1])
def test_a_trial_leaves_a_snapshot_at_its_deadline(actors):
    events = []
    with pytest.raises(DeadlineReached):
        run_watched({"actors": actors}, events.append, deadline_seconds=0)
    assert isinstance(events[-1], Snapshot)
    assert run({"actors": actors}, snapshot=events[-1]).weights == run({"actors": actors}).weights


def test_actors_that_are_spawned_as_on_a_mac_give_the_same_weights(monkeypatch):
    forked = run({"actors": 1}).weights
    monkeypatch.setattr("engines.alphazero.children._START_METHOD", "spawn")
    assert run({"actors": 1}).weights == forked
