"""The driver's side of the cluster's protocol, against a connection that only records."""

import math
import queue
import time
from unittest.mock import Mock

import pytest

from engines.events import JobEnded, Phase, PhaseSpan
from explore import InputError
from explore.cluster import backend
from explore.cluster.backend import ClusterExecutor
from explore.cluster.client import (
    DaskWorkerJoined,
    DaskWorkerLeft,
    ManagerFailed,
    ManagerRegistered,
)
from explore.cluster.node_manager import (
    Configure,
    ManagerReport,
    MeterSample,
    ReadMeter,
    Register,
    Shutdown,
    StartWorker,
)
from explore.sweep.backend import WorkerRequirements
from explore.sweep.executor import WorkerLost
from explore.sweep.limits import Spend
from measure.ledger import Account
from measure.meter import MeterReading
from measure.node import Hardware, Node
from measure.power import ESTIMATED

NODE = Node("host", Hardware("a processor", 4), allowed_cores=1)
ON_CPUS = WorkerRequirements({"cpu"}, 1, None)


class FakeCluster:
    """Two one-thread Dask workers on one host, "a" and "b". A manager's token is its address."""

    def __init__(self, requirements=ON_CPUS, workers=2):
        self.events, self.commands = queue.SimpleQueue(), []
        self.context = Mock(workers=2, warm_up=[], initial_spend=lambda: Spend(0, 0))
        self.context.ledger_writer.return_value.workers = 1
        joined = [DaskWorkerJoined(address, 1, None) for address in "ab"]
        self.executor = ClusterExecutor(self, None, joined, requirements, self.context, lambda n: n)
        for _ in range(workers):
            self.executor.start()
        self.deliver()

    def launch_manager(self, address, devices):
        return address

    def release_task(self, token):
        pass

    def send(self, manager_id, command):
        self.commands.append((manager_id, command))

    def deliver(self, *events):
        """Returns the workers' events that follow from these, and keeps only the new commands."""
        self.commands.clear()
        for event in events:
            self.events.put(event)
        return list(iter(lambda: self.executor.receive(0), None))

    def sent(self, kind):
        return [manager for manager, command in self.commands if isinstance(command, kind)]


def registered(token, manager_id=None, node=NODE):
    now = time.monotonic()
    message = Register(token, manager_id or token, token, "host", node, now, None, math.inf)
    return ManagerRegistered(message, now)


def report(token, *events):
    now = time.monotonic()
    sample = MeterSample(MeterReading(now, {"cpu": 100 * now}, 0, 0), {"cpu": ESTIMATED})
    return ManagerReport(token, now, events, {}, sample, [], None)


@pytest.fixture(autouse=True)
def _scales_at_every_event(monkeypatch):
    monkeypatch.setattr(backend, "_SCALE_SECONDS", 0)


@pytest.fixture
def cluster():
    return FakeCluster()


@pytest.fixture
def running(cluster):
    """Worker 0 runs under "a", which reads the meter, and worker 1 under "b"."""
    cluster.deliver(registered("a"), registered("b"), report("a"), report("a"))
    return cluster


def test_one_manager_reads_the_meter_and_workers_wait_for_its_second_reading(cluster):
    cluster.deliver(registered("a"), registered("b"))
    assert (cluster.sent(Configure), set(cluster.sent(ReadMeter))) == (["a", "b"], {"a"})
    cluster.deliver(report("b"), report("a"))
    assert not cluster.sent(StartWorker)
    cluster.deliver(report("a"))
    assert cluster.sent(StartWorker) == ["a", "b"]
    assert cluster.executor.cost_tracker.spend().nodes == 0.5


@pytest.mark.parametrize(
    ("per_gpu", "cores", "gpus", "slots"), [(1, 8, 2, 2), (3, 8, 2, 6), (9, 8, 2, 8), (3, 8, 0, 8)]
)
def test_several_workers_share_a_gpu_as_far_as_there_are_cores(per_gpu, cores, gpus, slots):
    cluster = FakeCluster(WorkerRequirements({"auto"}, 1, None, per_gpu), workers=20)
    hardware = Hardware("a processor", cores, ("a GPU",) * gpus)
    node = Node("host", hardware, cores, usable_gpus=tuple(map(str, range(gpus))))
    cluster.deliver(registered("a", node=node), report("a"), report("a"))
    assert cluster.sent(StartWorker) == ["a"] * slots
    assert cluster.executor.cost_tracker.spend().nodes == pytest.approx(1)


def test_a_lost_manager_loses_its_workers_and_another_reads_the_meter(running):
    assert running.deliver(DaskWorkerLeft("a")) == [(0, WorkerLost("its Dask worker has gone"))]
    assert ("b", ReadMeter(cores=1)) in running.commands
    assert [running.executor.is_open(worker) for worker in (0, 1)] == [False, True]
    assert running.executor.cost_tracker.spend().nodes == 0.25


def test_a_managers_last_spans_can_still_be_charged(running):
    now = time.monotonic()
    span = PhaseSpan(Phase.TRAIN, 1, now, now, cpu_seconds=0, work=7)
    running.events.put(report("a", (0, span))._replace(exit_reason="it ran out of time"))
    assert running.executor.receive(0) == (0, span)
    running.executor.cost_tracker.add(0, Account("train"), span)
    assert running.deliver() == [(0, WorkerLost("it ran out of time"))]


def test_a_task_that_dask_reruns_is_shut_down_and_its_first_run_is_lost(running):
    ((worker, event),) = running.deliver(registered("b", manager_id="again"))
    assert worker == 1 and isinstance(event, WorkerLost)
    assert "again" in running.sent(Shutdown) and not running.sent(Configure)


def test_a_manager_whose_trial_has_reached_the_deadline_is_shut_down(running):
    running.deliver(report("b", (1, JobEnded(is_deadline_reached=True))))
    assert running.sent(Shutdown) == ["b"] and not running.executor.is_open(1)


def test_a_dask_worker_that_cannot_start_is_skipped_unless_it_is_the_last(cluster):
    cluster.deliver(ManagerFailed("a", "there is no GPU"))
    assert "at a is not used" in cluster.context.notify.call_args.args[0]
    with pytest.raises(InputError, match="On the Dask worker at b: there is no GPU"):
        cluster.deliver(ManagerFailed("b", "there is no GPU"))
