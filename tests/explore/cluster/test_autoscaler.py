from contextlib import closing
from unittest.mock import Mock

import pytest

from explore import SweepError
from explore.cluster.batch import Autoscaler


@pytest.fixture
def supply():
    """It has asked for four jobs, az-explore-1 and so on, and the first is at work."""
    jobs = Mock(most=4, cores=1, gpus=0, poll_seconds=60, ended=list)
    with closing(Autoscaler(jobs, 1, print)) as supply:
        supply.want(4)
        supply.arrive("az-explore-1")
        supply.employ("az-explore-1")
        yield supply


def test_unlike_nodes_are_not_asked_for_again_and_stop_nothing(supply):
    for number in (2, 3, 4):
        supply.decline(f"az-explore-{number}")
    assert supply.slots == 1


def test_only_a_job_that_did_no_work_is_blamed(supply):
    with pytest.raises(SweepError, match="6 jobs in a row"):
        for number in range(2, 9):
            supply.release(f"az-explore-{number}", "it ended")
            supply.want(4)
    supply.release("az-explore-1", "it was dismissed")
