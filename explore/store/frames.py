"""A study as data frames, with everything that is derived from the stored counts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from engines.events import BUDGETED_PHASES, EITHER_SIDE, Phase
from engines.player_specs import RANDOM
from explore.store import schema
from explore.store.costs import RetainedCosts
from explore.store.database import Database
from explore.store.ledger import meter_of
from explore.store.study import RecordedStudy, column_of
from measure.ledger import STARVED_BELOW
from measure.meter import COMPONENTS, MIXED, overall_method
from measure.node import Node
from measure.results import COUNT_COLUMNS, INHERITED_COSTS, SELECTION, SPEED_COLUMNS, with_rates
from measure.text import format_params
from measure.units import JOULES_PER_MWH, SECONDS_PER_HOUR

_ATTEMPT = ["trial", "attempt"]
_CHECKPOINT = [*_ATTEMPT, "checkpoint"]
_COSTS = ["node_hours", "energy_mwh"]
_AMOUNTS = ["wall_seconds", "cpu_seconds", "work", *_COSTS]
_LOST = "lost_node_hours"
_DTYPES = {int: "Int64", float: "float64", bool: "boolean"}


class RecordedFrames:
    """One consistent view of a study, even while it runs. Unknown values are null.

    Wins and rates are against `opponent`. The column `objective` is always the study's own.
    """

    def __init__(self, database: Database, study: RecordedStudy, opponent: str = RANDOM) -> None:
        self.study, self._opponent, self._database = study, opponent, database
        tables = [table for table in schema.metadata.sorted_tables if "study_id" in table.c]
        with database.transaction() as connection:
            self._stored = {table: _read(connection, table, study) for table in tables}
        trials, attempts = self._stored[schema.trials], self._stored[schema.attempts]
        if (trials.state == schema.RUNNING).any() and not database.backend.is_locked(study.name):
            trials["state"] = trials.state.replace(schema.RUNNING, schema.PAUSED)
            attempts["state"] = attempts.state.replace(schema.RUNNING, schema.LOST)
        self._lineage = RetainedCosts(attempts)

    def in_space(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Leaves out the trials of runs that the space had once, and has no longer."""
        return frame[~frame.trial.isin(self.study.space["outside"])]

    @cached_property
    def trials(self) -> pd.DataFrame:
        """Each trial's latest results (a failure has none), and the cost of all its attempts."""
        stored, entries = self._stored[schema.trials], self._entries
        last = self._results.drop_duplicates("trial", keep="last")
        last = last[~last.trial.isin(stored.trial[stored.state == schema.FAILED])]
        current = self._kept
        training = current[current.phase.isin(BUDGETED_PHASES)].groupby("trial").wall_seconds.sum()
        timed = current[current.phase.isin([*BUDGETED_PHASES, Phase.THINK])].groupby("trial")
        frame = (
            stored[["trial", "state", "repeat"]]
            .join(self._parameters, on="trial")
            .merge(last.drop(columns=["attempt", "checkpoint", "weights"]), "left", on="trial")
            .merge(_totals(entries, ["trial"], _COSTS), "left")
        )
        shares = timed.cpu_seconds.sum() / timed.wall_seconds.sum()
        frame["train_seconds"] = frame.train_seconds.fillna(frame.trial.map(training).astype(float))
        if "actors" in frame and not self.study.program:
            # A pipeline's processes wait for each other, and lack nothing.
            shares = shares.drop(frame.trial[frame.actors.fillna(0) > 0], errors="ignore")
        frame["cpu_share"] = frame.trial.map(shares).astype(float)
        simulating = current if self.study.agent.counts_games else current[:0]
        frame = with_starved(frame).join(_speeds(simulating), on="trial")
        return frame.merge(stored[["trial", "attempt", "seed", "failure"]])

    @cached_property
    def checkpoints(self) -> pd.DataFrame:
        """Those of each trial's latest attempt, with the cost of what had gone into them."""
        steps = _cumulative(self._kept)
        if not self.study.agent.can_resume:  # so each comes from an attempt that began anew
            legs = _cumulative(self._entries[self._entries.phase != Phase.STALLED])
            steps = legs.drop_duplicates(["trial", "checkpoint"], keep="last")
        return (
            self._results[_CHECKPOINT]
            .merge(self._stored[schema.trials][["trial", "state", "repeat"]])
            .join(self._parameters, on="trial")
            .merge(self._results)
            .merge(
                steps[["trial", "checkpoint", *_COSTS, "energy_method", "train_node_hours"]], "left"
            )
            .drop(columns="attempt")
        )

    @cached_property
    def matches(self) -> pd.DataFrame:
        frame = self._stored[schema.matches].copy()
        frame["agent"] = [f"trial:{trial}" for trial in frame.trial]
        frame["side"] = frame.side.mask(frame.side == EITHER_SIDE)
        frame["rules"] = frame.rules.map(format_params)
        terms = ["agent", "opponent", "side", "rules", "purpose"]
        return frame[[*_CHECKPOINT, *terms, *COUNT_COLUMNS, "moves", "think_seconds"]]

    @cached_property
    def attempts(self) -> pd.DataFrame:
        frame = self._stored[schema.attempts].drop(columns="study_id")
        return frame.merge(_totals(self._entries, _ATTEMPT, [*_COSTS, _LOST]), "left")

    @cached_property
    def iterations(self) -> pd.DataFrame:
        return self._stored[schema.iterations].drop(columns="study_id")

    @cached_property
    def readings(self) -> pd.DataFrame:
        frame = self._stored[schema.readings].drop(columns="study_id")
        return frame.assign(mean=frame.total / frame.times.astype(float))

    @cached_property
    def origins(self) -> pd.DataFrame:
        """What each attempt started from, and all that it had cost to get there."""
        frame = self._stored[schema.origins].drop(columns="study_id")
        studies = self._database.studies() if len(frame) else {}

        @cache
        def frames_of(name: str) -> RecordedFrames | None:
            if name == self.study.name:
                return self
            return RecordedFrames(self._database, studies[name]) if name in studies else None

        costs = [_inherited(row, frames_of) for row in frame.itertuples()]
        return frame.join(pd.DataFrame(costs, frame.index, INHERITED_COSTS, float))

    @cached_property
    def ledger(self) -> pd.DataFrame:
        """By trial, attempt, phase and host. Overhead has no trial."""
        keys = [*_ATTEMPT, "phase", "host"]
        return _totals(self._entries, keys, [*_AMOUNTS, _LOST], overhead=True)

    @cached_property
    def timeline(self) -> pd.DataFrame:
        """The study's spend as each checkpoint was tested. Overhead has no one moment."""
        entries = self._entries.dropna(subset="trial")
        so_far = entries.node_hours.cumsum() / entries.node_hours.sum()
        entries = entries.assign(study_node_hours=so_far * self._entries.node_hours.sum())
        if self.study.program:  # which tests itself as its training ends
            tests = entries[entries.phase == Phase.TRAIN][::-1]
        else:
            tests = entries[(entries.phase == Phase.EVALUATE) & (entries.kept > 0)]
        place = ["trial", "checkpoint"]
        return tests.drop_duplicates(place).sort_index()[[*place, "study_node_hours"]]

    @cached_property
    def meters(self) -> pd.DataFrame:
        """What each host's meter read in each call, and the part charged to no study."""
        frame = self._stored[schema.meters].rename(columns={"id": "meter"})
        methods, nodes = [f"{component}_method" for component in COMPONENTS], self.nodes.values()
        pue = [node.profile.pue for node in nodes]
        return frame[["meter", "host", "started", "cores", "workers", "wall_seconds"]].assign(
            started=[f"{time:%Y-%m-%dT%H:%M:%SZ}" for time in frame.started],
            meter_energy_mwh=_mwh(frame, "{}_meter_j") * pue,
            other_energy_mwh=_mwh(frame, "{}_other_j") * pue,
            energy_method=[overall_method(row) for row in frame[methods].to_numpy()],
            **frame[methods],
            hardware=[str(node.hardware) for node in nodes],
            profile=[node.profile.name for node in nodes],
            pue=pue,
            versions=[format_params(versions or {}) for versions in frame.versions],
            rules_version=self.study.fingerprint["rules_version"],
        )

    @cached_property
    def nodes(self) -> dict[int, Node]:
        """By meter, oldest first."""
        return {row.id: meter_of(row).node for row in self._stored[schema.meters].itertuples()}

    @cached_property
    def probes(self) -> pd.DataFrame:
        """Each phase that each probe timed. One that timed none has a row all the same."""
        rows = [
            {"probe": number, "meter": probe.meter_id, "phase": phase}
            | {"wall_seconds": seconds, "work": work, "failure": probe.failure}
            | dict(replace(self.study, fingerprint=probe.terms).parameters({}))
            for number, probe in enumerate(self._stored[schema.probes].itertuples())
            for phase, (seconds, work) in (probe.laps or {None: (None, None)}).items()
        ]
        empty = ["probe", "meter", "phase", "wall_seconds", "work", "failure"]
        return pd.DataFrame(rows, columns=None if rows else empty).astype({"work": "Int64"})

    @cached_property
    def _parameters(self) -> pd.DataFrame:
        """Indexed by trial: the axes, then the fixed parameters."""
        stored = self._stored[schema.trials]
        names = dict.fromkeys([*self.study.space["axes"], *self.study.section("parameters")])
        columns = self._columns_of(stored.design, names).rename(columns=column_of)
        return columns.set_axis(stored.trial)

    def _columns_of(self, designs: pd.Series, names: Iterable[str]) -> pd.DataFrame:
        fixed = self.study.parameters({})
        rows = [design | fixed for design in designs]
        columns = {name: pd.array([row.get(name) for row in rows]) for name in names}
        return pd.DataFrame(columns, designs.index)

    @cached_property
    def _results(self) -> pd.DataFrame:
        """At each checkpoint of each trial's latest attempt."""
        objective = self.study.section("objective")
        against = {name: self._against(name) for name in {self._opponent, objective["opponent"]}}
        ranked = against[objective["opponent"]].set_index(_CHECKPOINT)[objective["metric"]]
        stored = self._stored[schema.checkpoints].drop(columns="study_id")
        has_weights = stored.weights != ""  # one that learns nothing has no steps to count
        learned = stored[["iterations", "train_steps", "weights"]].where(has_weights, axis=0)
        return (
            against[self._opponent]
            .join(ranked.rename("objective"), on=_CHECKPOINT)
            .merge(stored.assign(**learned))
            .merge(self._stored[schema.trials][_ATTEMPT])
        )

    def _against(self, opponent: str) -> pd.DataFrame:
        matches = self._stored[schema.matches]
        chosen = matches[(matches.opponent == opponent) & (matches.purpose == SELECTION)]
        by_checkpoint = chosen.groupby(_CHECKPOINT, as_index=False)
        sums = by_checkpoint[[*COUNT_COLUMNS, "moves", "think_seconds"]].sum()
        think_seconds, moves = sums.pop("think_seconds"), sums.pop("moves").astype(float)
        return with_rates(sums).assign(think_seconds_per_move=think_seconds / moves)

    @cached_property
    def _entries(self) -> pd.DataFrame:
        """The ledger as stored, in node-hours and MWh."""
        stored, meters = self._stored[schema.ledger], self.meters.set_index("meter")
        # A GPU's counter says nothing about figures that hold none of its energy.
        has_gpu = (stored.gpu_j > 0).groupby(stored.meter_id).any()
        gpu_methods = meters.gpu_method.where(has_gpu.reindex(meters.index, fill_value=False))
        methods = zip(meters.cpu_method, meters.ram_method, gpu_methods, strict=True)
        charged = dict(zip(meters.index, map(overall_method, methods), strict=True))
        kept = self._lineage.shares(stored, self._latest_attempts)
        hours = stored.node_seconds / SECONDS_PER_HOUR
        return stored.assign(
            kept=kept,
            lost_node_hours=hours * (1 - kept) * stored.trial.notna(),
            host=stored.meter_id.map(meters.host),
            node_hours=hours,
            energy_mwh=_mwh(stored, "{}_j") * stored.meter_id.map(meters.pue).astype(float),
            energy_method=stored.meter_id.map(charged),
        )

    @cached_property
    def _kept(self) -> pd.DataFrame:
        """The part of the entries that went into each trial's latest attempt, as if all its own."""
        entries = _scaled(self._entries, self._entries.kept)
        return entries.assign(attempt=entries.trial.map(self._latest_attempts).astype("Int64"))

    @cached_property
    def _latest_attempts(self) -> pd.Series:
        return self._stored[schema.trials].set_index("trial").attempt


def _scaled(entries: pd.DataFrame, shares: pd.Series) -> pd.DataFrame:
    return entries.assign(**entries[_AMOUNTS].astype(float).mul(shares, axis=0))[shares > 0]


def _cumulative(entries: pd.DataFrame) -> pd.DataFrame:
    """What each attempt had cost by each of its checkpoints."""
    costs = [*_COSTS, "train_node_hours"]
    training = entries.node_hours.where(entries.phase.isin(BUDGETED_PHASES), 0)
    steps = _totals(entries.assign(train_node_hours=training), _CHECKPOINT, costs)
    steps[costs] = steps.groupby(_ATTEMPT)[costs].cumsum(skipna=False)
    return steps


def _inherited(origin: Any, frames_of: Callable[[str], RecordedFrames | None]) -> Any:
    """The costs up to an origin's checkpoint, with those of its own origin."""
    if (source := frames_of(origin.source_study)) is None:  # a rehearsal's is in another database
        return np.full(len(INHERITED_COSTS), np.nan)
    trial, attempt = origin.source_trial, origin.source_attempt
    entries, origins = source._entries, source._stored[schema.origins]
    origins = origins[(origins.trial == trial) & (origins.attempt == attempt)]
    entries = entries[(entries.trial == trial) & (entries.checkpoint <= origin.source_checkpoint)]
    entries = _scaled(entries, source._lineage.shares(entries, pd.Series({trial: attempt})))
    training = entries.node_hours[entries.phase.isin(BUDGETED_PHASES)].sum()
    own = np.array([*entries[_COSTS].sum(skipna=False), training])
    return own + sum(_inherited(earlier, frames_of) for earlier in origins.itertuples())


def _speeds(entries: pd.DataFrame) -> pd.DataFrame:
    """By trial, for those that think by simulating games."""
    amounts = entries[entries.phase == Phase.THINK].groupby("trial")
    sums = amounts[["work", "wall_seconds", "energy_mwh"]].sum(skipna=False).astype(float)
    games = sums.work.where(sums.work > 0)
    speeds = games / sums.wall_seconds, sums.energy_mwh * JOULES_PER_MWH / games
    return pd.DataFrame(dict(zip(SPEED_COLUMNS, speeds, strict=True)))


def with_starved(trials: pd.DataFrame) -> pd.DataFrame:
    return trials.assign(
        starved=(trials.cpu_share.astype("Float64") < STARVED_BELOW).astype("boolean")
    )


def _read(connection: sa.Connection, table: sa.Table, study: RecordedStudy) -> pd.DataFrame:
    query = table.select().filter_by(study_id=study.id).order_by(*table.primary_key)
    columns = list(zip(*connection.execute(query).all(), strict=True)) or [()] * len(table.c)
    return pd.DataFrame({c.name: _typed(c, each) for c, each in zip(table.c, columns, strict=True)})


def _typed(column: sa.Column[Any], values: Sequence[Any]) -> pd.Series:
    """By way of floats, which is far quicker. No stored integer is too large for one."""
    kind = _DTYPES.get(column.type.python_type)
    return (
        pd.Series(np.array(values, float)).astype(kind) if kind else pd.Series(values, dtype=object)
    )


def _mwh(frame: pd.DataFrame, template: str) -> Any:
    joules = frame[[template.format(component) for component in COMPONENTS]]
    return joules.sum(axis=1, min_count=1) / JOULES_PER_MWH


def _totals(
    entries: pd.DataFrame, keys: list[str], amounts: list[str], *, overhead: bool = False
) -> pd.DataFrame:
    """Sums ledger entries. A sum that has an unknown part is unknown."""
    groups = entries.groupby(keys, dropna=not overhead)
    totals, methods = groups[amounts].sum(skipna=False), groups.energy_method
    method = methods.first().astype(object).mask(methods.nunique() > 1, MIXED)
    return totals.assign(energy_method=method.where(totals.energy_mwh.notna())).reset_index()
