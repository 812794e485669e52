from contextlib import closing
from unittest.mock import Mock

import pytest

from explore import SweepError
from explore.cluster.batch import Autoscaler


@pytest.fixture
def autoscaler():
    """An autoscaler with four jobs, az-explore-1 and so on, of which the first is at work."""
    system = Mock(max_jobs=4, cores=1, gpus=0, poll_seconds=60, poll_ended=list)
    with closing(Autoscaler(system, 1, print)) as autoscaler:
        autoscaler.request(4)
        autoscaler.mark_running("az-explore-1")
        autoscaler.mark_used("az-explore-1")
        yield autoscaler


def test_unlike_nodes_are_not_asked_for_again_and_stop_nothing(autoscaler):
    for number in (2, 3, 4):
        autoscaler.reject(f"az-explore-{number}")
    assert autoscaler.slots == 1


def test_only_a_job_that_did_no_work_is_blamed(autoscaler):
    with pytest.raises(SweepError, match="6 jobs in a row"):
        for number in range(2, 9):
            autoscaler.release(f"az-explore-{number}", "it ended")
            autoscaler.request(4)
    autoscaler.release("az-explore-1", "it was dismissed")
