"""The scheduler on a real study, with no workers."""

import itertools
import math

import pytest

from engines.events import ResumePoint
from explore.estimator import RuntimeEstimator
from explore.store.database import Database
from explore.store.writer import StudyWriter
from explore.sweep.scheduler import TrialScheduler
from tests.helpers import TINY_SPACE


@pytest.fixture
def writer_for(tmp_path):
    return lambda space: StudyWriter(Database(tmp_path / "s.db", create=True), space, tmp_path)


def scheduler_of(space, writer, durations=(), **options):
    return TrialScheduler(space, writer, RuntimeEstimator(space, durations), workers=2, **options)


def start_all(scheduler):
    while step := scheduler.next_step(math.inf):
        scheduler.start(step)
        yield step.run


@pytest.mark.parametrize(
    ("max_trials", "running", "seconds"),
    [(4, [], 20), (3, [], 20), (4, [9, 2], 18), (3, [9, 2], 11), (2, [9, 2], 8), (1, [30], 0)],
)
def test_the_time_left_runs_to_the_end_of_the_last_trial(
    load, writer_for, max_trials, running, seconds
):
    space = load(TINY_SPACE, {"budget": "9s", "depth": 1, "board": "simple", "repeats": 4})
    first, second, *_ = space
    durations = [(first, 9.5), (second, 10.5)]
    scheduler = scheduler_of(space, writer_for(space), durations, max_trials=max_trials)
    assert scheduler.seconds_left(running) == pytest.approx(seconds)


def test_a_trial_fits_by_its_own_size_and_not_by_the_mean(load, writer_for):
    space = load(TINY_SPACE, {"depth": 1, "board": "simple", "simulations": [4, 4000]})
    by_size = {run.design["simulations"]: run for run in space}
    scheduler, fitting = scheduler_of(space, writer_for(space), [(by_size[4], 1)]), {}
    while step := scheduler.next_step(5):
        fitting[step.run.design["simulations"]] = scheduler.fits(5)
        scheduler.start(step)
    assert fitting == {4: True, 4000: False}


def test_a_trial_needs_room_only_for_what_its_snapshot_leaves(load, writer_for):
    space = load(TINY_SPACE, {"budget": "1h"})
    scheduler, fitting = scheduler_of(space, writer := writer_for(space)), []
    for seconds in (2800, 3000):
        writer.resume_point = lambda run, seconds=seconds: ResumePoint(2, 9, seconds)
        fitting.append(scheduler.fits(700))
    assert fitting == [False, True]


def test_a_grid_takes_a_huge_space_in_its_order_without_listing_it(load, writer_for):
    wide = {"low": 0.001, "high": 0.5, "points": 1000}
    space = load(TINY_SPACE, {"learning_rate": wide, "dropout": wide, "repeats": 1000})
    scheduler = scheduler_of(space, writer_for(space))
    assert (scheduler.total, scheduler.workers_wanted(64)) == (space.runs, 64)
    assert [*itertools.islice(start_all(scheduler), 20)] == [*itertools.islice(space, 20)]


@pytest.mark.parametrize(("retry_failed", "order"), [(False, [0, 2, 3]), (True, [0, 1, 2, 3])])
def test_a_grid_resumes_before_it_starts_more_up_to_the_cap(load, writer_for, retry_failed, order):
    space = load(TINY_SPACE, {"repeats": 2})
    writer, runs = writer_for(space), list(space)
    paused, failed, pruned = map(writer.begin, runs[:3])
    writer.pause(paused)
    writer.end(failed, "it broke")
    writer.pause(pruned)
    writer.prune(pruned)
    scheduler = scheduler_of(space, writer, max_trials=4, retry_failed=retry_failed)
    assert (scheduler.finished, scheduler.total) == (4 - len(order), 4)
    assert scheduler.workers_wanted(64) == len(order)
    assert list(start_all(scheduler)) == [runs[index] for index in order]
    assert scheduler.is_capped


def test_a_run_that_waits_is_passed_over_and_a_lost_one_goes_first(load, writer_for):
    space = load(TINY_SPACE)
    writer, (first, second, third, fourth) = writer_for(space), space
    waiting = [first]
    scheduler = scheduler_of(space, writer, is_ready=lambda run: run not in waiting)
    assert [*itertools.islice(start_all(scheduler), 2)] == [second, third]
    waiting.clear()
    writer.pause(writer.begin(third))
    scheduler.put_back(third)
    assert list(start_all(scheduler)) == [third, first, fourth]


def test_an_adaptive_strategy_retries_first_if_there_is_time(load, writer_for):
    space = load(TINY_SPACE, {"strategy": "random", "budget": "1h"})
    writer, run = writer_for(space), next(iter(space))
    writer.end(writer.begin(run), "it broke")
    scheduler = scheduler_of(space, writer, retry_failed=True)
    assert scheduler.next_step(60) is None
    assert scheduler.next_step(math.inf).run == run
