"""Where a sitting's workers run: on this host, or on a cluster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import replace
from typing import NamedTuple, Protocol

from engines.jobs import Job
from engines.settings import Value
from explore.errors import requires_extra
from explore.space.profiles import load_cluster_profile
from explore.store.ledger import LedgerWriter, StoredMeter, with_stored_profile
from explore.store.location import StrPath
from explore.sweep.accounting import CostTracker, LocalCostTracker
from explore.sweep.executor import Executor, LocalExecutor
from explore.sweep.gpus import with_gpus
from explore.sweep.limits import Spend
from measure.meter import (
    CounterFactory,
    HostRegistry,
    MeterReading,
    codecarbon_counter,
    open_node_counter,
    take_reading,
)
from measure.node import Node, NodeProfile, this_node


class WorkerRequirements(NamedTuple):
    devices: set[Value]
    cores: int  # for each worker
    workers: int | None  # None for as many as there is room for


class SessionContext(NamedTuple):
    """What a sitting gives its site."""

    workers: int
    warm_up: Sequence[Job]
    initial_spend: Callable[[], Spend]  # the study's spend, until the site's books are open
    ledger_writer: Callable[
        [Node, int, Mapping[str, str]], LedgerWriter
    ]  # for a host, its workers and meter
    notify: Callable[[str], None]


class ExecutionBackend(Protocol):
    @property
    def workers(self) -> int: ...

    @property
    def oversubscription(self) -> float:
        """The processes to a core."""

    @property
    def profile(self) -> NodeProfile: ...

    def set_profile(self, profile: NodeProfile | None, meters: Sequence[StoredMeter]) -> None:
        """Gives its nodes this profile, or else the one that the study last gave their like."""

    def nodes(self, workers: int) -> float:
        """That so many would reserve, or 0 if there is no telling yet."""

    def add_node_check(self, check: Callable[[Node], None]) -> None:
        """Has each node checked, as soon as it is known."""

    def open(self, terms: SessionContext) -> AbstractContextManager[tuple[Executor, CostTracker]]:
        """Spending starts here."""


# The site that is this machine: its worker processes, and its meter.


class LocalBackend:
    """A Site."""

    ledger_writer: LedgerWriter  # once it is open

    def __init__(
        self, node: Node, workers: int | None, opener: CounterFactory = codecarbon_counter
    ) -> None:
        self._node, self._workers, self._opener = node, workers, opener

    @property
    def workers(self) -> int:
        return self._workers or self._node.default_workers

    @property
    def oversubscription(self) -> float:
        return self._node.oversubscription(self.workers)

    @property
    def profile(self) -> NodeProfile:
        return self._node.profile

    def set_profile(self, profile: NodeProfile | None, meters: Sequence[StoredMeter]) -> None:
        self._node = with_stored_profile(self._node, profile, meters)

    def nodes(self, workers: int) -> float:
        return workers * self._node.worker_share(workers)

    def add_node_check(self, check: Callable[[Node], None]) -> None:
        check(self._node)

    @contextmanager
    def open(self, terms: SessionContext) -> Iterator[tuple[Executor, CostTracker]]:
        node, workers = self._node, terms.workers
        with (
            closing(open_node_counter(node, workers, terms.notify, self._opener)) as counter,
            self._sharing(workers, terms.notify) as host_registry,
        ):

            def read() -> MeterReading:
                return take_reading(counter, host_registry.claims())

            self.ledger_writer = terms.ledger_writer(node, workers, counter.methods)
            cost_tracker = LocalCostTracker(
                self.ledger_writer, read, terms.initial_spend(), node, workers
            )
            yield LocalExecutor(terms.warm_up, node, workers), cost_tracker

    @contextmanager
    def _sharing(self, workers: int, notify: Callable[[str], None]) -> Iterator[HostRegistry]:
        node = self._node
        cores = min(workers * node.worker_cores, node.usable_cores)
        host_registry = HostRegistry(cores, node.usable_gpus[:workers])
        try:
            host_registry.join()
        except OSError as error:
            notify(f"Another sweep on this host might claim the same energy: {error}")
        try:
            theirs = sum(card.cores for card in host_registry.others())
            if theirs and theirs + cores > node.hardware.cores:
                notify(
                    f"Other sweeps use {theirs} of this host's {node.hardware.cores} cores. "
                    "Its energy is shared out, but a time budget will buy less training."
                )
            yield host_registry
        finally:
            host_registry.leave()


# Chooses where a call's workers run.


def connect(
    cluster: StrPath | None, needs: WorkerRequirements
) -> AbstractContextManager[ExecutionBackend]:
    """It raises what can be known before anything is spent."""
    if cluster is None:
        node = replace(with_gpus(this_node(), needs.devices), worker_cores=needs.cores)
        return nullcontext(LocalBackend(node, needs.workers))
    profile = load_cluster_profile(cluster)
    with requires_extra("cluster", "--cluster"):
        from explore.cluster.backend import connect_cluster
    return connect_cluster(profile, needs)
