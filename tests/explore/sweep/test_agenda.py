import pytest

from explore.sweep.agenda import Agenda
from tests.helpers import TINY_SPACE


@pytest.mark.parametrize(
    ("max_trials", "running", "seconds"),
    [(4, [], 20), (3, [], 20), (4, [9, 2], 18), (3, [9, 2], 11), (2, [9, 2], 8), (1, [30], 0)],
)
def test_the_time_left_runs_to_the_end_of_the_last_trial(load, max_trials, running, seconds):
    agenda = Agenda(load(TINY_SPACE), {}, max_trials, timings=[8, 12], guess=99)
    assert agenda.seconds_left(running, workers=2) == seconds
