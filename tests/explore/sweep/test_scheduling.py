import pytest

from engines.events import ResumePoint
from explore.estimator import RuntimeEstimator
from explore.sweep.scheduler import GridScheduler
from tests.helpers import TINY_SPACE


@pytest.mark.parametrize(
    ("max_trials", "running", "seconds"),
    [(4, [], 20), (3, [], 20), (4, [9, 2], 18), (3, [9, 2], 11), (2, [9, 2], 8), (1, [30], 0)],
)
def test_the_time_left_runs_to_the_end_of_the_last_trial(load, max_trials, running, seconds):
    space = load(TINY_SPACE, {"budget": "9s", "depth": 1, "board": "simple", "repeats": 4})
    first, second, *_ = space
    agenda = GridScheduler(
        space,
        {},
        max_trials,
        RuntimeEstimator(space, [(first, 9.5), (second, 10.5)], oversubscription=1),
    )
    assert agenda.seconds_left(running, workers=2) == pytest.approx(seconds)


def test_a_trial_fits_by_its_own_size_and_not_by_the_mean(load):
    space = load(TINY_SPACE, {"depth": 1, "board": "simple", "simulations": [4, 400]})
    by_size = {run.design["simulations"]: run for run in space}
    agenda = GridScheduler(
        space, {}, None, RuntimeEstimator(space, [(by_size[4], 1)], oversubscription=1)
    )
    agenda.allow(5)
    fitting = {}
    while agenda.waiting(1):
        fits = agenda.fits(lambda run: ResumePoint())
        fitting[agenda.take().design["simulations"]] = fits
    assert fitting == {4: True, 400: False}


def test_a_trial_needs_room_only_for_what_its_snapshot_leaves(load):
    space = load(TINY_SPACE, {"budget": "1h"})
    agenda = GridScheduler(space, {}, None, RuntimeEstimator(space, [], oversubscription=1))
    agenda.allow(700)
    fitting = [agenda.fits(lambda run, s=saved: ResumePoint(2, 9, s)) for saved in (2800, 3000)]
    assert fitting == [False, True]
