"""Turns what studies have recorded into measurements for the cost model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from engines.agents import agent_of, cores_for
from engines.jobs import TrialSpec
from explore.errors import InputError
from explore.space.space import Run, Space
from explore.store.database import Database
from explore.store.ledger import StoredMeter, stored_meters
from explore.store.study import RecordedStudy
from explore.store.usage import AttemptUsage, ProbeUsage, stored_usage
from measure.cost_model import LoadLike, Measurement, TimedWork, TrialWorkload, WorkCount
from measure.node import Hardware, Node, NodeProfile

_MOST_MEASUREMENTS = 1000  # the latest; more would only slow the fit


@dataclass(frozen=True)
class MeasuredJob:
    """An attempt or a probe, and where it was made."""

    study: RecordedStudy
    meter: StoredMeter
    usage: AttemptUsage | ProbeUsage

    @property
    def seconds(self) -> float:
        return self.meter.node.slots * sum(u.node_seconds for u in self.usage.phases.values())

    @property
    def joules(self) -> float | None:
        parts = [used.joules for used in self.usage.phases.values()]
        return None if None in parts else sum(filter(None, parts))

    @property
    def terms(self) -> dict[str, Any]:
        """A fingerprint with a value for each parameter, and as much of a budget as was used."""
        usage = self.usage
        if isinstance(usage, ProbeUsage):
            return usage.terms | {"budget.iterations": None, "budget.time": None}
        given = self.study.parameters(usage.run.design)
        return (
            self.study.fingerprint
            | {f"parameters.{name}": given.get(name) for name in self.study.section("parameters")}
            | {"budget.iterations": usage.iterations or None}
            | ({} if usage.is_complete else {"budget.time": None})
        )

    def measurement(self) -> Measurement:
        """Whatever ran informs the rates. Only what ran to its end says how much work there is."""
        usage, sitting, node = self.usage, self.meter.id, self.meter.node
        if isinstance(usage, ProbeUsage):
            job = replace(self.study, fingerprint=usage.terms).job({})
            in_one_thread = replace(job, parameters={**job.parameters, "actors": 0})
            loads = workload_of(in_one_thread, node).loads
            return Measurement(self._timings(loads), [], sitting, is_probe=True)
        job = self.study.job(usage.run.design)
        if usage.games:  # a strategy may have spared some
            job = replace(job, evaluation=replace(job.evaluation, games=usage.games))
        whole = done = workload_of(job, node)
        if usage.iterations != job.budget.iterations:
            so_far = replace(job.budget, iterations=max(1, usage.iterations))
            done = workload_of(replace(job, budget=so_far), node)
        learning = [load for load in done.loads if load.is_budgeted]
        others = [load for load in whole.loads if not load.is_budgeted]
        counts = [
            WorkCount(load, work)
            for load in learning
            if (work := usage.iteration_work.get(load.phase))
        ]
        timings = self._timings([*learning, *others])
        if usage.is_complete:
            counts += [
                WorkCount(t.load, t.work) for t in timings if not t.load.is_budgeted and t.work
            ]
        return Measurement(timings, counts, sitting, completed=whole if usage.is_complete else None)

    def _timings(self, loads: Sequence[LoadLike]) -> list[TimedWork]:
        return [
            TimedWork(load, used.work, self.meter.node.slots * used.node_seconds, used.joules)
            for load in loads
            if (used := self.usage.phases.get(load.phase)) and used.node_seconds
        ]


@dataclass
class MeasurementSet:
    """The records of one kind of hardware, oldest first."""

    records: list[MeasuredJob] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # why others were

    @property
    def meters(self) -> list[StoredMeter]:
        return list({record.meter.id: record.meter for record in self.records}.values())

    def profile_of(self, study: str) -> NodeProfile:
        """That study's latest, or the only study's. Among several, none speaks for the rest."""
        latest = {record.study.name: record.meter.node.profile for record in self.records}
        return next(iter(latest.values())) if len(latest) == 1 else latest.get(study, NodeProfile())

    def measurements(self) -> list[Measurement]:
        return [record.measurement() for record in self.records[-_MOST_MEASUREMENTS:]]

    def runs_of(self, space: Space) -> list[tuple[Run, MeasuredJob]]:
        """Those of the space's own runs that are complete, with all their games."""
        studies = {record.study.id: record.study for record in self.records}
        alike = {key for key, study in studies.items() if not space.differences(study.fingerprint)}
        found = {
            usage.run.key: (usage.run, record)
            for record in sorted(self.records, key=lambda each: each.study.name == space.name)
            if isinstance(usage := record.usage, AttemptUsage) and usage.is_complete
            if record.study.id in alike and usage.run in space
            if usage.games == space.evaluation.games or not space.agent_spec.can_play
        }
        return list(found.values())


def workload_of(job: TrialSpec, node: Node) -> TrialWorkload:
    """A time budget holds all of the job's cores, as far as the node has them."""
    agent = agent_of(job)
    costly = {k: v for k, v in job.parameters.items() if k not in agent.cost_neutral_parameters}
    loads = agent.loads(replace(job, parameters=costly))
    slots = max(1, min(cores_for(job), node.cores) * node.slots / node.cores)
    limit = job.budget.seconds and slots * (job.budget.seconds + agent.overrun_seconds)
    return TrialWorkload(loads, limit, job.budget.fills_time)


def measurements_for(
    space: Space, database: Database, name: str | None, here: Hardware
) -> MeasurementSet:
    """From the named study, or with none named from all that have the space's game and agent."""
    if name is None:
        alike = [
            study for study in database.studies().values() if study.has_same_game_and_agent(space)
        ]
        return load_measurements(database, alike, space, here)
    if not (study := database.study(name)).has_same_game_and_agent(space):
        raise InputError(f"study '{study.name}' is of another game or agent; name another")
    return load_measurements(database, [study], space, here)


def load_measurements(
    database: Database, studies: Sequence[RecordedStudy], space: Space, here: Hardware
) -> MeasurementSet:
    """Never pools unlike hardware. It takes `here`, or else what has been measured the longest."""
    devices, rules_version = space.devices, space.game_spec.rules_version
    by_hardware: dict[Hardware, list[MeasuredJob]] = defaultdict(list)
    reasons: dict[str, None] = {}
    for record in _records(database, studies):
        hardware, name = record.meter.node.hardware, record.study.name
        terms = (
            record.usage.terms if isinstance(record.usage, ProbeUsage) else record.study.fingerprint
        )
        if terms["rules_version"] != rules_version:
            reasons[f"Study '{name}' has another version of the rules, and is left out."] = None
        elif devices == {"cpu" if hardware.gpus else "cuda"}:
            reasons[f"What was measured on {hardware} is for another device."] = None
        else:
            by_hardware[hardware].append(record)

    def preference(hardware: Hardware) -> tuple[bool, float]:
        return hardware == here, sum(record.seconds for record in by_hardware[hardware])

    chosen = max(by_hardware, key=preference, default=here)
    for hardware in by_hardware.keys() - {chosen}:
        reasons[f"What was measured on {hardware} is left out: costs there do not compare."] = None
    return MeasurementSet(
        sorted(by_hardware[chosen], key=lambda each: each.meter.id), list(reasons)
    )


def _records(database: Database, studies: Sequence[RecordedStudy]) -> Iterator[MeasuredJob]:
    for study in studies:
        attempts, probes = stored_usage(database, study)
        meters = {meter.id: meter for meter in stored_meters(database, study)}  # after: none is new
        usages: list[AttemptUsage | ProbeUsage] = [*attempts, *probes]
        for usage in usages:
            if sum(used.work > 0 for used in usage.phases.values()) > 1:  # more than its setup
                yield MeasuredJob(study, meters[usage.meter_id], usage)
