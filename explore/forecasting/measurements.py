"""Turns what studies have recorded into measurements for the cost model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median
from typing import Any

from engines.agents import agent_of, cores_for, is_cpu_bound
from engines.command import BUDGET_SECONDS
from engines.events import Phase
from engines.jobs import CommandJob, TrialSpec
from explore.errors import InputError
from explore.space.space import Run, Space
from explore.store.costs import AttemptUsage, ProbeUsage, stored_usage
from explore.store.database import Database
from explore.store.ledger import StoredMeter, stored_meters
from explore.store.queries import stored_trials
from explore.store.study import RecordedStudy
from measure.cost_model import LoadLike, Measurement, TimedWork, TrialWorkload, WorkCount
from measure.ledger import needed_share
from measure.node import Hardware, Node, NodeProfile

_MAX_MEASUREMENTS = 1000  # the latest; more would only slow the fit


@dataclass(frozen=True)
class MeasuredJob:
    """An attempt at a trial, or a probe, with the study and the meter that recorded it."""

    study: RecordedStudy
    meter: StoredMeter
    usage: AttemptUsage | ProbeUsage

    @property
    def held_seconds(self) -> float:
        """The time for which it held one slot of its node."""
        return self.meter.node.slots * sum(p.node_seconds for p in self.usage.phases.values())

    @cached_property
    def obtained_share(self) -> float:
        """The share of that time which it needed. It is below 1 only if other work held it up."""
        usage = self.usage
        cpu_seconds = sum(phase.cpu_seconds for phase in usage.phases.values())
        share = needed_share(cpu_seconds, self.held_seconds)
        if self.meter.node.hardware.gpus or share == 1:
            return 1
        is_bound = isinstance(usage, ProbeUsage) or is_cpu_bound(self.study.job(usage.run.design))
        return share if is_bound else 1

    @property
    def seconds(self) -> float:
        """The time that it would take on one worker that has a slot to itself."""
        return self.obtained_share * self.held_seconds

    @property
    def joules(self) -> float | None:
        """The job's energy before PUE, or None if that of any phase is unknown."""
        parts = [phase.joules for phase in self.usage.phases.values()]
        return None if None in parts else sum(filter(None, parts))

    @property
    def settings(self) -> dict[str, Any]:
        """A fingerprint with a value for each parameter, and as much of a budget as was used."""
        usage, no_times = self.usage, dict.fromkeys(["budget.time", "budget.reference_time"])
        if isinstance(usage, ProbeUsage):
            return usage.fingerprint | no_times | {"budget.iterations": None}
        given = self.study.parameters(usage.run.design)
        return (
            self.study.fingerprint
            | {f"parameters.{name}": given.get(name) for name in self.study.section("parameters")}
            | {"budget.iterations": usage.iterations or None}
            | ({} if usage.is_complete else no_times)
        )

    @property
    def overrun_seconds(self) -> float | None:
        """By how much a complete run of a command outlasted the budget that it was given."""
        usage, node = self.usage, self.meter.node
        if not (isinstance(usage, AttemptUsage) and usage.is_complete and self.study.program):
            return None
        job = self.study.job(usage.run.design)
        if not (budget := _given_seconds(job)):
            return None
        held = node.slots * usage.phases[Phase.TRAIN].node_seconds
        return max(0, held / _slots_held(job, node) - budget)

    def measurement(self, overrun_seconds: float) -> Measurement:
        """Returns what the cost model can learn from the job, given a command's usual overrun.

        Whatever ran informs the rates. Only what ran to its end says how much work there is, so a
        trial that was cut short or failed counts the work of the iterations that it finished.
        """
        usage, session, node = self.usage, self.meter.id, self.meter.node
        if isinstance(usage, ProbeUsage):
            job = replace(self.study, fingerprint=usage.fingerprint).job({})
            in_one_process = replace(job, parameters={**job.parameters, "actors": 0})
            loads = workload_of(in_one_process, node).loads
            return Measurement(self._timings(loads), [], session, is_probe=True)
        job = self.study.job(usage.run.design)
        if usage.games:  # a strategy may have spared some
            job = replace(job, evaluation=replace(job.evaluation, games=usage.games))
        whole = done = workload_of(job, node, overrun_seconds)
        if usage.iterations != job.budget.iterations:
            so_far = replace(
                job.budget, iterations=max(1, usage.iterations), reference_seconds=None
            )
            done = workload_of(replace(job, budget=so_far), node, overrun_seconds)
        budgeted = [load for load in done.loads if load.is_budgeted]
        unbudgeted = [load for load in whole.loads if not load.is_budgeted]
        timings = self._timings([*budgeted, *unbudgeted])
        work = [(load, usage.iteration_work.get(load.phase)) for load in budgeted]
        counts = [WorkCount(load, units) for load, units in work if units]
        if not usage.is_complete:
            return Measurement(timings, counts, session)
        counts += [WorkCount(t.load, t.work) for t in timings if t.work and not t.load.is_budgeted]
        return Measurement(timings, counts, session, completed=whole)

    def _timings(self, loads: Sequence[LoadLike]) -> list[TimedWork]:
        scale = self.obtained_share * self.meter.node.slots
        return [
            TimedWork(load, phase.work, scale * phase.node_seconds, phase.joules)
            for load in loads
            if (phase := self.usage.phases.get(load.phase)) and phase.node_seconds
        ]


@dataclass
class MeasurementSet:
    """The jobs that were measured on one kind of hardware."""

    jobs: list[MeasuredJob] = field(default_factory=list)  # oldest first
    exclusions: list[str] = field(default_factory=list)  # why other jobs were left out

    @property
    def meters(self) -> list[StoredMeter]:
        return list({job.meter.id: job.meter for job in self.jobs}.values())

    @property
    def node(self) -> Node:
        """The node on which the latest job ran."""
        return self.jobs[-1].meter.node

    def profile_of(self, study: str) -> NodeProfile:
        """Returns the latest profile of the only study, or else of `study`, or else none."""
        latest = {job.study.name: job.meter.node.profile for job in self.jobs}
        return next(iter(latest.values())) if len(latest) == 1 else latest.get(study, NodeProfile())

    @cached_property
    def overrun_seconds(self) -> float:
        """The median time by which a command outlasts its budget, which is mostly its start-up."""
        overruns = (job.overrun_seconds for job in self.jobs[-_MAX_MEASUREMENTS:])
        return median([seconds for seconds in overruns if seconds is not None] or [0.0])

    def measurements(self) -> list[Measurement]:
        """Returns the cost model's input."""
        return [job.measurement(self.overrun_seconds) for job in self.jobs[-_MAX_MEASUREMENTS:]]

    def complete_runs(self, space: Space) -> list[tuple[Run, MeasuredJob]]:
        """Returns the runs of `space` that are complete, with all their games.

        Where several studies have the same run, the space's own study counts.
        """
        studies = {job.study.id: job.study for job in self.jobs}
        alike = {key for key, study in studies.items() if not space.differences(study.fingerprint)}
        runs = {
            usage.run.key: (usage.run, job)
            for job in sorted(self.jobs, key=lambda job: job.study.name == space.name)
            if isinstance(usage := job.usage, AttemptUsage) and usage.is_complete
            if job.study.id in alike and usage.run in space
            if usage.games == space.evaluation.games or not space.agent_spec.can_play
        }
        return list(runs.values())


def workload_of(job: TrialSpec, node: Node, overrun_seconds: float = 0) -> TrialWorkload:
    """Returns the work that `job` will do on `node`.

    Learning rates, loss weights and the agent's other cost-neutral parameters are left out. A time
    budget holds all of the job's cores, as far as the node has them. A command that is given its
    budget takes `overrun_seconds` more, however long that is.
    """
    agent = agent_of(job)
    relevant = {k: v for k, v in job.parameters.items() if k not in agent.cost_neutral_parameters}
    budget = job.budget
    limit = budget.seconds and _slots_held(job, node) * (budget.seconds + agent.overrun_seconds)
    if seconds := _given_seconds(job):
        budget = replace(budget, seconds=seconds + overrun_seconds)
    loads = agent.loads(replace(job, parameters=relevant, budget=budget))
    return TrialWorkload(loads, limit, budget.fills_time)


def _slots_held(job: TrialSpec, node: Node) -> float:
    return max(1, min(cores_for(job), node.cores) * node.slots / node.cores)


def _given_seconds(job: TrialSpec) -> float | None:
    """Returns the budget of `job`, if it is a command's that takes it as an argument."""
    is_given = isinstance(job, CommandJob) and BUDGET_SECONDS in job.program.placeholders
    return job.budget.seconds if is_given else None


def measurements_for(
    space: Space, database: Database, name: str | None, here: Hardware
) -> MeasurementSet:
    """Calls `load_measurements` for the study `name`, or all with the space's game and agent."""
    studies = database.recorded_studies().values() if name is None else [database.study(name)]
    alike = [
        study
        for study in studies
        if isinstance(study, RecordedStudy) and study.has_same_game_and_agent(space)
    ]
    if name is not None and not alike:
        raise InputError(f"study '{name}' is of another game or agent; name another")
    return load_measurements(database, alike, space, here)


def load_measurements(
    database: Database, studies: Sequence[RecordedStudy], space: Space, here: Hardware
) -> MeasurementSet:
    """Reads the attempts and probes of `studies` that fit the rules and devices of `space`.

    Unlike hardware is never pooled: that of `here` is preferred, and then the longest measured.
    """
    by_hardware: dict[Hardware, list[MeasuredJob]] = defaultdict(list)
    devices, reasons = space.devices, []
    for job in _read_jobs(database, studies):
        hardware, name = job.meter.node.hardware, job.study.name
        source = job.usage if isinstance(job.usage, ProbeUsage) else job.study
        if source.fingerprint["rules_version"] != space.game_spec.rules_version:
            reasons.append(f"Study '{name}' has another version of the rules, and is left out.")
        elif devices == {"cpu" if hardware.gpus else "cuda"}:
            reasons.append(f"What was measured on {hardware} is for another device.")
        else:
            by_hardware[hardware].append(job)

    def preference(hardware: Hardware) -> tuple[bool, float]:
        return hardware == here, sum(job.seconds for job in by_hardware[hardware])

    chosen = max(by_hardware, key=preference, default=here)
    for hardware in by_hardware.keys() - {chosen}:
        reasons.append(f"What was measured on {hardware} is left out: costs there do not compare.")
    jobs = sorted(by_hardware[chosen], key=lambda job: job.meter.id)
    return MeasurementSet(jobs, list(dict.fromkeys(reasons)))


def _read_jobs(database: Database, studies: Sequence[RecordedStudy]) -> Iterator[MeasuredJob]:
    for study in studies:
        attempts, probes = stored_usage(database, study)
        # Read after the usage, so that a running sweep cannot add usage on an unknown meter.
        meters = {meter.id: meter for meter in stored_meters(database, study)}
        # A long seed of the finals had another budget than the study's.
        long = {trial.run.key for trial in stored_trials(database, study) if trial.doublings}
        usages: list[AttemptUsage | ProbeUsage] = [a for a in attempts if a.run.key not in long]
        usages += probes
        for usage in usages:
            if sum(phase.work > 0 for phase in usage.phases.values()) > 1:  # more than its setup
                yield MeasuredJob(study, meters[usage.meter_id], usage)
