"""Where a session's workers run: on this host, or on a cluster (`explore.cluster`)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from typing import NamedTuple, Protocol

from engines.jobs import Job
from engines.settings import Value
from explore.errors import InputError, requires_extra
from explore.space.profiles import load_cluster_profile
from explore.store.ledger import LedgerWriter, StoredMeter, with_stored_profile
from explore.store.location import StrPath
from explore.sweep.accounting import CostTracker, LocalCostTracker
from explore.sweep.executor import Executor, LocalExecutor, with_gpus
from explore.sweep.limits import Spend
from measure import system
from measure.counters import CounterFactory, open_counter
from measure.meter import HostRegistry, take_reading
from measure.node import Node, NodeProfile, this_node, workers_that_fit


class WorkerRequirements(NamedTuple):
    """What a session asks of the nodes that it runs on."""

    devices: set[Value]  # the values of the space's `device`
    cores: int  # for each worker
    workers: int | None  # None for as many as there is room for
    workers_per_gpu: int = 1  # on a cluster, as far as a node has cores for them

    def slots(self, cores: int, gpus: int) -> int:
        """Returns how many workers fit on so many `cores` and `gpus`."""
        return workers_that_fit(cores, gpus, self.cores, self.workers_per_gpu)


class SessionContext(NamedTuple):
    """What a session gives its backend to open with."""

    workers: int  # to start with
    warm_up: Sequence[Job]  # that each worker runs first
    initial_spend: Callable[[], Spend]  # the study's, until the backend's meters start
    # Opens the ledger for a host, given its node, its workers and its meter's methods.
    ledger_writer: Callable[[Node, int, Mapping[str, str]], LedgerWriter]
    notify: Callable[[str], None]  # shows the user a line


class ExecutionBackend(Protocol):
    """Provides a session with workers, and with the meters that measure them."""

    @property
    def workers(self) -> int:
        """The most workers that the session may have."""

    @property
    def oversubscription(self) -> float:
        """The worker processes to a core, with that many."""

    @property
    def profile(self) -> NodeProfile:
        """The profile whose prices the caps use."""

    def set_profile(self, profile: NodeProfile | None, meters: Sequence[StoredMeter]) -> None:
        """Gives the nodes `profile`, or else the one that their like has in `meters`."""

    def nodes(self, workers: int) -> float:
        """Returns the nodes that so many `workers` would reserve, or 0 if that is not known yet."""

    def add_node_check(self, check: Callable[[Node], None]) -> None:
        """Has `check` called with each node as soon as that is known. It raises to refuse one."""

    def open(self, context: SessionContext) -> AbstractContextManager[tuple[Executor, CostTracker]]:
        """Starts the meters for a session with this `context`, and so starts spending."""


def connect(
    cluster: StrPath | None, requirements: WorkerRequirements
) -> AbstractContextManager[ExecutionBackend]:
    """Returns the backend for the profile at `cluster`, or else this host's. It spends nothing yet.

    Raises InputError if the backend is known not to meet the `requirements`.
    """
    if system.IS_WINDOWS:
        raise InputError(
            "az-explore cannot run trials on Windows itself. Install WSL with `wsl --install`, and "
            "install az-explore inside that."
        )
    if cluster is None:
        node = with_gpus(this_node(), requirements.devices)
        node = replace(node, worker_cores=requirements.cores)
        return nullcontext(LocalBackend(node, requirements.workers))
    profile = load_cluster_profile(cluster)
    with requires_extra("cluster", "--cluster"):
        from explore.cluster.backend import connect_cluster
    return connect_cluster(profile, requirements._replace(workers_per_gpu=profile.workers_per_gpu))


class LocalBackend:
    """The `ExecutionBackend` for this host's `node`. If `workers` is None, the node decides."""

    def __init__(
        self, node: Node, workers: int | None, opener: CounterFactory = open_counter
    ) -> None:
        self.node, self._workers, self._open_counter = node, workers, opener

    @property
    def workers(self) -> int:
        return self._workers or self.node.default_workers

    @property
    def oversubscription(self) -> float:
        return self.node.oversubscription(self.workers)

    @property
    def profile(self) -> NodeProfile:
        return self.node.profile

    def set_profile(self, profile: NodeProfile | None, meters: Sequence[StoredMeter]) -> None:
        self.node = with_stored_profile(self.node, profile, meters)

    def nodes(self, workers: int) -> float:
        return 1 if self.node.is_exclusive else workers * self.node.worker_share(workers)

    def add_node_check(self, check: Callable[[Node], None]) -> None:
        check(self.node)

    @contextmanager
    def open(self, context: SessionContext) -> Iterator[tuple[Executor, CostTracker]]:
        node, workers, notify = self.node, context.workers, context.notify
        counter = self._open_counter(node, node.gpu_ids(workers), notify)
        with self._registered(workers, notify) as registry:
            writer = context.ledger_writer(node, workers, counter.methods)
            spend = context.initial_spend()
            cost_tracker = LocalCostTracker(
                writer, lambda: take_reading(counter, registry.claims()), spend, node, workers
            )
            yield LocalExecutor(context.warm_up, node, workers), cost_tracker

    @contextmanager
    def _registered(self, workers: int, notify: Callable[[str], None]) -> Iterator[HostRegistry]:
        """Lists this sweep among the host's, so that they share out its energy."""
        node = self.node
        cores = min(workers * node.worker_cores, node.usable_cores)
        registry = HostRegistry(cores, node.gpu_ids(workers))
        try:
            registry.join()
        except OSError as error:
            notify(f"Another sweep on this host might claim the same energy: {error}")
        try:
            other_cores = sum(sweep.cores for sweep in registry.others())
            if other_cores and other_cores + cores > node.hardware.cores:
                notify(
                    f"Other sweeps use {other_cores} of this host's {node.hardware.cores} cores. "
                    "Its energy is shared out, but a time budget will buy less training."
                )
            yield registry
        finally:
            registry.leave()
