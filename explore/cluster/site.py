"""The site that is a Dask cluster."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from explore.cluster.executor import ClusterExecutor
from explore.cluster.jobs import Jobs, LocalJobs, SlurmJobs, seats_of
from explore.cluster.link import Arrived, Link
from explore.cluster.profile import ClusterProfile, Local, Running, Slurm
from explore.cluster.recruiter import Recruiter
from explore.cluster.scheduler import LOOPBACK, joined, started
from explore.cluster.supply import Supply
from explore.errors import InputError
from explore.store.meters import Meter, profiled
from explore.sweep.books import Books
from explore.sweep.executor import Executor
from explore.sweep.gpus import with_gpus
from explore.sweep.site import Needs, Terms
from measure.node import Node, this_node
from measure.profile import Profile


@contextmanager
def reach_cluster(profile: ClusterProfile, needs: Needs) -> Iterator["Cluster"]:
    """It submits no job yet."""
    with ExitStack() as held:
        jobs: Jobs | None = None
        match profile:
            case Local(count):
                node = replace(with_gpus(this_node(), needs.devices), worker_cores=needs.cores)
                client = held.enter_context(started(LOOPBACK))
                folder = held.enter_context(tempfile.TemporaryDirectory(prefix="az-explore-"))
                jobs = LocalJobs(client, node, count, Path(folder))
            case Slurm():
                _check_gpus(profile, needs)
                client = held.enter_context(started(profile.host, profile.interface))
                jobs = SlurmJobs(client, profile)
            case Running():
                client = held.enter_context(joined(profile))
        yield Cluster(held.enter_context(closing(Link(client))), jobs, needs)


def _check_gpus(profile: Slurm, needs: Needs) -> None:
    if "cuda" in needs.devices and not profile.gpus:
        raise InputError("device is cuda, but the cluster profile asks for none: add 'gpus: 1'")
    if profile.gpus and not needs.devices - {"cpu"}:
        raise InputError(
            "the cluster profile asks for GPUs that this space would not use: take 'gpus' out, or "
            "--set device=cuda"
        )


class Cluster:
    """A Site. Its nodes are known only as they come."""

    crowding = 1.0

    def __init__(self, link: Link, jobs: Jobs | None, needs: Needs) -> None:
        self._link, self._jobs, self._needs = link, jobs, needs
        self._given: Profile | None = None
        self._meters: Sequence[Meter] = ()
        self._checks: list[Callable[[Node], None]] = []
        self._present = [each for each in link.call_roll() if isinstance(each, Arrived)]
        if flaws := [each.flaw for each in self._present if each.flaw]:
            raise InputError("\n".join(flaws[:5]))
        if jobs:
            most = jobs.most * seats_of(jobs, needs.cores)
            self.workers = min(most, needs.workers or most)
        else:
            self.workers = needs.workers or sum(each.seats(needs.cores) for each in self._present)
        if not self.workers:
            raise InputError(
                f"the scheduler at {link.address} has no workers; start some, or give --workers N "
                "to wait for them"
            )

    @property
    def profile(self) -> Profile:
        return self._given or (self._meters[-1].node.profile if self._meters else Profile())

    def recall(self, profile: Profile | None, meters: Sequence[Meter]) -> None:
        self._given, self._meters = profile, meters

    def nodes(self, workers: int) -> float:
        return 0

    def insist(self, check: Callable[[Node], None]) -> None:
        self._checks.append(check)

    @contextmanager
    def open(self, terms: Terms) -> Iterator[tuple[Executor, Books]]:
        link, needs = self._link, self._needs
        with ExitStack() as held:
            supply = Supply(self._jobs, needs.cores, link.news.put) if self._jobs else None
            if supply:
                held.callback(supply.close)
            link.open()
            recruiter = Recruiter(link, self._present, supply, needs, terms.say)
            executor = ClusterExecutor(link, recruiter, terms, self._admit)
            yield executor, executor.books

    def _admit(self, node: Node) -> Node:
        node = profiled(replace(node, worker_cores=self._needs.cores), self._given, self._meters)
        for check in self._checks:
            check(node)
        return node
