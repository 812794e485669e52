"""Reads a study as data frames: the exported tables, with all that follows from the stored counts.

`read_frames` gives the same frames for a recorded and for an imported study.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa
from numpy.typing import NDArray

from engines.agents import is_cpu_bound
from engines.events import BUDGETED_PHASES, EITHER_SIDE, METRIC, Phase
from engines.player_specs import RANDOM
from explore.errors import InputError
from explore.store import costs, schema
from explore.store.costs import AMOUNT_COLUMNS, ATTEMPT_KEY, CHECKPOINT_KEY, COST_COLUMNS
from explore.store.database import Database
from explore.store.ledger import meter_from_row
from explore.store.queries import select_latest, select_rows
from explore.store.repricing import reprice_frames
from explore.store.study import RecordedStudy, StoredStudy
from measure.ledger import STARVED_BELOW, needed_share
from measure.meter import COMPONENTS, overall_method
from measure.node import Node, NodeProfile
from measure.results import (
    COUNT_COLUMNS,
    DUPLICATES,
    INHERITED_COSTS,
    PLAYOFF,
    RATE_COLUMNS,
    SELECTION,
    SPEED_COLUMNS,
    TALLY_COLUMNS,
    StudyResults,
    final_matches,
    with_rates,
)
from measure.stages import cut_short
from measure.text import format_params
from measure.units import JOULES_PER_MWH, SECONDS_PER_HOUR

_DTYPES = {int: "Int64", float: "float64", bool: "boolean"}
_RESULT_COLUMNS = [*TALLY_COLUMNS, "games", "win_rate", "win_rate_low", "win_rate_high", "score"]
_RESULT_COLUMNS += ["think_seconds_per_move", "objective", "iterations", "train_steps"]
_TRAINING_COLUMNS = ["train_node_hours", "train_seconds", "node_hours"]
_COSTS_AND_METHOD = [*COST_COLUMNS, "energy_method"]


def read_frames(
    database: Database,
    study: StoredStudy,
    opponent: str = RANDOM,
    profile: NodeProfile | None = None,
) -> "StudyFrames":
    """Reads `study` from `database`, with its wins and rates against `opponent`.

    With a `profile`, its costs are as if it had run with that profile's power, PUE and prices.
    """
    if isinstance(study, RecordedStudy):
        return RecordedFrames(database, study, opponent, profile)
    if profile:
        raise InputError(f"--node: study '{study.name}' was imported, and has no seconds to price")
    return ImportedFrames(database, study, opponent)


class StudyFrames(ABC):
    """One consistent view of a study, even while it runs. Each frame is worked out on first use.

    Unknown values are null. Wins and rates are against `opponent`, but the column `objective` is
    always the study's own, as are all the results of a command or an import. Their other reported
    numbers are the last columns. An imported study's frames have the same columns, and all but
    `trials`, `checkpoints` and `ledger` are empty. Every frame has the finals' trials too.
    """

    def __init__(
        self,
        database: Database,
        study: StoredStudy,
        opponent: str = RANDOM,
        profile: NodeProfile | None = None,
    ) -> None:
        self._profile = profile
        self.study, self._database, self._opponent = study, database, opponent
        self._other_studies: dict[str, StudyFrames | None] = {}  # that origins lie in, by name
        queries = {
            table: select_rows(table, study)
            for table in schema.metadata.sorted_tables
            if "study_id" in table.c
        } | {schema.checkpoints: select_latest(schema.checkpoints, study)}
        with database.transaction() as connection:
            self._stored = {table: _read(connection, query) for table, query in queries.items()}
        if profile:
            reprice_frames(self._stored[schema.meters], self._stored[schema.ledger], profile)
        trials, attempts = self._stored[schema.trials], self._stored[schema.attempts]
        if (trials.state == schema.RUNNING).any() and not database.backend.is_locked(study.name):
            # The driver was killed, and the next one will record this.
            trials["state"] = trials.state.replace(schema.RUNNING, schema.PAUSED)
            attempts["state"] = attempts.state.replace(schema.RUNNING, schema.LOST)

    def in_space(self, frame: pd.DataFrame, *, with_finals: bool = False) -> pd.DataFrame:
        """Returns `frame` without the runs that the space has no longer, or the finals."""
        rows = frame[~frame.trial.isin(self.study.space["outside"])]
        return rows if with_finals else self.without_finals(rows)

    def without_finals(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Returns `frame` without the rows of the finals' trials."""
        return frame[~frame.trial.isin(self.finals_stages.index)]

    @cached_property
    def finals_stages(self) -> pd.Series:
        """By trial, its stage of the finals, for the trials that have one."""
        return self._stored[schema.trials].set_index("trial").finals_stage.dropna()

    @cached_property
    def long_seeds(self) -> dict[int, int]:
        """By trial, its doublings of the budget, for the seeds of the finals that have any."""
        doublings = self._stored[schema.trials].set_index("trial").doublings
        return dict(doublings[doublings > 0].to_dict())

    @cached_property
    def finals(self) -> pd.DataFrame:
        """The rows of `trials` that are seeds of the finals, with their stage and last weights."""
        rows = self.trials[self.trials.trial.isin(self.finals_stages.index)].drop(columns="repeat")
        rows.insert(2, "finals_stage", rows.trial.map(self.finals_stages))
        rows.insert(3, "budget_multiple", [2 ** self.long_seeds.get(n, 0) for n in rows.trial])
        weights = self._stored[schema.checkpoints].groupby("trial").weights.last()
        return rows.assign(weights=rows.trial.map(weights[weights != ""])).reset_index(drop=True)

    @cached_property
    def results(self) -> StudyResults:
        """What the model of strength needs. The frames must be against the objective's opponent."""
        study, opponents, matches = self.study, self.study.playoff, self.matches
        trials = self.in_space(self.trials, with_finals=True)
        checkpoints = self.in_space(self.checkpoints, with_finals=True)
        games = matches[(matches.purpose == PLAYOFF) & matches.opponent.isin(opponents)]
        groups = final_matches(trials, checkpoints, games).groupby("trial")
        return StudyResults(
            study.axes,
            study.objective_column,
            trials,
            checkpoints,
            self.finals_stages[self.finals_stages.index.isin(trials.trial)],
            self._stored[schema.origins].trial.unique(),
            self.learns,
            groups[TALLY_COLUMNS].sum()[groups.opponent.nunique() == len(opponents)],
            self._training(checkpoints),
            self.long_seeds,
            study.horizon,
            study.objective.direction,
        )

    def _training(self, checkpoints: pd.DataFrame) -> pd.Series | None:
        """Returns the training of `checkpoints`, or None if each has twice that of the last."""
        if isinstance(self.study, RecordedStudy) and not self.study.is_self_reported:
            return None
        amounts = checkpoints[_TRAINING_COLUMNS].astype(float)
        return amounts[amounts.count().idxmax()]

    def latest(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Returns the rows of `frame` that are of the latest attempt of a trial in the space."""
        return frame.merge(self.in_space(self._stored[schema.trials])[ATTEMPT_KEY])

    @property
    @abstractmethod
    def learns(self) -> bool:
        """Whether the trials train, as far as that is known."""

    @cached_property
    @abstractmethod
    def trials(self) -> pd.DataFrame:
        """Each trial's latest results (a failure has none), and the cost of all its attempts."""

    @cached_property
    @abstractmethod
    def checkpoints(self) -> pd.DataFrame:
        """The checkpoints of each trial's latest attempt, with the cost that went into them."""

    @cached_property
    def ledger(self) -> pd.DataFrame:
        """The costs by trial, attempt, phase and host. Overhead has no trial."""
        keys, amounts = [*ATTEMPT_KEY, "phase", "host"], [*AMOUNT_COLUMNS, "lost_node_hours"]
        return costs.sum_entries(self._costs.entries, keys, amounts, with_overhead=True)

    @cached_property
    def matches(self) -> pd.DataFrame:
        """The games that a checkpoint played on one side against one opponent, in each row."""
        frame = self._stored[schema.matches].copy()
        frame["agent"] = [f"trial:{trial}" for trial in frame.trial]
        frame["side"] = frame.side.mask(frame.side == EITHER_SIDE)
        frame["rules"] = frame.rules.map(format_params)
        pairing = ["agent", "opponent", "side", "rules", "purpose"]
        measures = [*COUNT_COLUMNS, "moves", "think_seconds", DUPLICATES, "scoring_version"]
        return frame[[*CHECKPOINT_KEY, *pairing, *measures]]

    @cached_property
    def attempts(self) -> pd.DataFrame:
        """How each attempt began and ended, and what it cost."""
        amounts = [*COST_COLUMNS, "lost_node_hours"]
        sums = costs.sum_entries(self._costs.entries, ATTEMPT_KEY, amounts)
        return self._stored[schema.attempts].merge(sums, "left")

    @cached_property
    def iterations(self) -> pd.DataFrame:
        """The diagnostics of each iteration of training."""
        return self._stored[schema.iterations]

    @cached_property
    def readings(self) -> pd.DataFrame:
        """What was measured at each checkpoint, other than its results."""
        frame = self._stored[schema.readings]
        return frame.assign(mean=frame.total / frame.times.astype(float))

    @cached_property
    def origins(self) -> pd.DataFrame:
        """The checkpoint that each attempt started from, and all that it had cost."""
        frame = self._stored[schema.origins]
        rows = [self._inherited_costs(origin) for origin in frame.itertuples()]
        return frame.join(pd.DataFrame(rows, frame.index, INHERITED_COSTS, float))

    @cached_property
    def timeline(self) -> pd.DataFrame:
        """The study's node-hours at each checkpoint's evaluation, with overhead spread evenly."""
        entries = self._costs.entries.dropna(subset="trial")
        so_far = entries.node_hours.cumsum() / entries.node_hours.sum()
        entries = entries.assign(study_node_hours=so_far * self._costs.entries.node_hours.sum())
        if self.study.is_self_reported:  # a program evaluates itself as its training ends
            evaluations = entries[entries.phase == Phase.TRAIN][::-1]
        else:
            evaluations = entries[(entries.phase == Phase.EVALUATE) & (entries.retained_share > 0)]
        key = ["trial", "checkpoint"]
        return evaluations.drop_duplicates(key).sort_index()[[*key, "study_node_hours"]]

    @cached_property
    def meters(self) -> pd.DataFrame:
        """What each host's meter read in each call, and the part charged to no study."""
        frame = self._stored[schema.meters].rename(columns={"id": "meter"})
        methods, nodes = [f"{component}_method" for component in COMPONENTS], self.nodes.values()
        pue = [node.profile.pue for node in nodes]
        return frame[["meter", "host", "started", "cores", "workers", "wall_seconds"]].assign(
            started=[f"{time:%Y-%m-%dT%H:%M:%SZ}" for time in frame.started],
            meter_energy_mwh=costs.total_mwh(frame, "{}_meter_j") * pue,
            other_energy_mwh=costs.total_mwh(frame, "{}_other_j") * pue,
            energy_method=[overall_method(row) for row in frame[methods].to_numpy()],
            **frame[methods],
            hardware=[str(node.hardware) for node in nodes],
            profile=[node.profile.name for node in nodes],
            pue=pue,
            versions=[format_params(versions) for versions in frame.versions],
            rules_version=self.study.fingerprint["rules_version"],
        )

    @cached_property
    def nodes(self) -> dict[int, Node]:
        """The node of each meter by the meter's id, oldest first."""
        meters = map(meter_from_row, self._stored[schema.meters].itertuples())
        return {meter.id: meter.node for meter in meters}

    @property
    def node_profile(self) -> NodeProfile:
        """The profile of the latest node, or the default if there has been none."""
        return [*self.nodes.values()][-1].profile if self.nodes else NodeProfile()

    @cached_property
    def energy_error_factor(self) -> float | None:
        """The factor by which the study's energy may be out, or None if that is unknown."""
        meters = map(meter_from_row, self._stored[schema.meters].itertuples())
        entries = self._costs.entries
        factors = entries.meter_id.map({meter.id: meter.error_factor for meter in meters})
        total = entries.energy_mwh.sum()
        return float((factors * entries.energy_mwh).sum() / total) if total else None

    @cached_property
    def obtained_shares(self) -> pd.Series:
        """By trial, the share of its node time that it needed, if other work held it up."""
        study, entries = self.study, self._costs.retained
        if not isinstance(study, RecordedStudy):
            return pd.Series(dtype=float)
        cores = {key: np.nan if n.hardware.gpus else n.cores for key, n in self.nodes.items()}
        entries = entries.assign(
            held=entries.node_hours * entries.meter_id.map(cores).astype(float)
        )
        sums = entries.groupby("trial")[["cpu_seconds", "held"]].sum(skipna=False)
        designs = self._stored[schema.trials].set_index("trial").design
        shares = {
            trial: share
            for trial, cpu_seconds, hours in sums.dropna().itertuples()
            if (share := needed_share(cpu_seconds, hours * SECONDS_PER_HOUR)) < 1
            and is_cpu_bound(study.job(designs[trial]))
        }
        return pd.Series(shares, dtype=float)

    @cached_property
    def probes(self) -> pd.DataFrame:
        """Each phase that each probe timed. A probe that timed none has a row all the same."""
        rows = [
            {"probe": number, "meter": probe.meter_id, "phase": phase}
            | {"wall_seconds": seconds, "work": work, "failure": probe.failure}
            | dict(replace(self.study, fingerprint=probe.terms).parameters({}))
            for number, probe in enumerate(self._stored[schema.probes].itertuples())
            for phase, (seconds, work) in (probe.laps or {None: (None, None)}).items()
        ]
        columns = None if rows else ["probe", "meter", "phase", "wall_seconds", "work", "failure"]
        return pd.DataFrame(rows, columns=columns).astype({"work": "Int64"})

    @cached_property
    def _costs(self) -> costs.CostLedger:
        return costs.CostLedger(self._stored, self.meters)

    def _parameter_columns(self, designs: pd.Series, names: Iterable[str]) -> pd.DataFrame:
        """Returns a column for each parameter in `names`, with a row for each of `designs`."""
        fixed = self.study.parameters({})
        rows = [design | fixed for design in designs]
        columns = {name: pd.array([row.get(name) for row in rows]) for name in names}
        return pd.DataFrame(self.study.by_column(columns), designs.index)

    def _inherited_costs(self, origin: Any) -> NDArray[np.float64]:
        """Returns the `INHERITED_COSTS` of a row of origins, with those of its own origins."""
        if (source := self._frames_of(origin.source_study)) is None:
            return np.full(len(INHERITED_COSTS), np.nan)  # a smoke test's is in another database
        trial, attempt = origin.source_trial, origin.source_attempt
        total = source._costs.cost_of_checkpoint(trial, attempt, origin.source_checkpoint)
        origins = source._stored[schema.origins]
        its_own = origins[(origins.trial == trial) & (origins.attempt == attempt)]
        return sum(map(self._inherited_costs, its_own.itertuples()), total)

    def _frames_of(self, name: str) -> "StudyFrames | None":
        if name == self.study.name:
            return self
        if name not in self._other_studies:
            study = self._database.studies().get(name)
            frames = read_frames(self._database, study, RANDOM, self._profile) if study else None
            self._other_studies[name] = frames
        return self._other_studies[name]


class RecordedFrames(StudyFrames):
    """The frames of a study that a sweep recorded, worked out from its matches and its ledger."""

    study: RecordedStudy

    @property
    def learns(self) -> bool:
        return self.study.learns

    @cached_property
    def trials(self) -> pd.DataFrame:
        stored, retained = self._stored[schema.trials], self._costs.retained
        last = self._results.drop_duplicates("trial", keep="last")
        last = last[~last.trial.isin(stored.trial[stored.state == schema.FAILED])]
        frame = (
            stored[["trial", "state", "repeat"]]
            .join(self._parameters, on="trial")
            .merge(last.drop(columns=["attempt", "checkpoint", "weights"]), "left", on="trial")
            .merge(costs.sum_entries(self._costs.entries, ["trial"], COST_COLUMNS), "left")
        )
        training = retained[retained.phase.isin(BUDGETED_PHASES)].groupby("trial")
        train_seconds = frame.trial.map(training.wall_seconds.sum()).astype(float)
        frame["train_seconds"] = frame.train_seconds.fillna(train_seconds)

        timed = retained[retained.phase.isin([*BUDGETED_PHASES, Phase.THINK])].groupby("trial")
        cpu_shares = timed.cpu_seconds.sum() / timed.wall_seconds.sum()
        if "actors" in frame and not self.study.program:
            # A pipeline's processes wait for each other, so their idle time is no starvation.
            cpu_shares = cpu_shares.drop(frame.trial[frame.actors.fillna(0) > 0], errors="ignore")
        frame["cpu_share"] = frame.trial.map(cpu_shares).astype(float)

        speeds = _simulation_speeds(retained if self.study.agent.counts_games else retained[:0])
        frame = _with_starved(frame).join(speeds, on="trial")
        return self._metrics_last(frame.merge(stored[["trial", "attempt", "seed", "failure"]]))

    @cached_property
    def checkpoints(self) -> pd.DataFrame:
        if self.study.agent.can_resume:
            sums = costs.cumulative_costs(self._costs.retained)
        else:  # each checkpoint comes from an attempt that started afresh
            entries = self._costs.entries
            sums = costs.cumulative_costs(entries[entries.phase != Phase.STALLED])
            sums = sums.drop_duplicates(["trial", "checkpoint"], keep="last")
        return self._metrics_last(
            self._results[CHECKPOINT_KEY]
            .merge(self._stored[schema.trials][["trial", "state", "repeat"]])
            .join(self._parameters, on="trial")
            .merge(self._results)
            .merge(sums[["trial", "checkpoint", *_COSTS_AND_METHOD, "train_node_hours"]], "left")
            .drop(columns="attempt")
        )

    @cached_property
    def _parameters(self) -> pd.DataFrame:
        """The axes and then the fixed parameters, indexed by trial."""
        trials = self._stored[schema.trials]
        names = dict.fromkeys([*self.study.space["axes"], *self.study.section("parameters")])
        return self._parameter_columns(trials.design, names).set_axis(trials.trial)

    @cached_property
    def _results(self) -> pd.DataFrame:
        """The results at each checkpoint of each trial's latest attempt."""
        study, column = self.study, self.study.objective_column
        shown = study.objective.opponent if study.is_self_reported else self._opponent
        against = {name: self._against(name) for name in {shown, study.objective.opponent}}
        results = against[shown]
        if study.is_self_reported:
            results = self._with_metrics(results)
            results = results.assign(objective=results[column])
        else:
            values = against[study.objective.opponent].set_index(CHECKPOINT_KEY)[column]
            results = results.join(values.rename("objective"), on=CHECKPOINT_KEY)
        stored = self._stored[schema.checkpoints].drop(columns="digest")
        has_weights = stored.weights != ""  # an agent that does not learn has no steps to count
        training = stored[["iterations", "train_steps", "weights"]].where(has_weights, axis=0)
        return results.merge(stored.assign(**training))

    @cached_property
    def _metrics(self) -> pd.DataFrame:
        """By checkpoint, a column for each number that a command reported."""
        readings, objective = self._stored[schema.readings], self.study.objective
        readings = readings[readings.kind == METRIC]
        wide = readings.pivot(index=CHECKPOINT_KEY, columns="name", values="total")
        names = dict.fromkeys([*([objective.metric] if objective.direction else []), *wide])
        wide = wide.reindex(columns=list(names)).astype(float).rename_axis(columns=None)
        return wide.rename(columns=self.study.metric_column)

    def _with_metrics(self, results: pd.DataFrame) -> pd.DataFrame:
        """Returns a command's counted `results` with its numbers, one of which may be a result."""
        metrics, column = self._metrics.reset_index(), self.study.objective_column
        metrics = metrics.astype(dict.fromkeys(CHECKPOINT_KEY, "Int64"))
        how = "outer" if self.study.objective.direction else "left"
        merged = results.merge(metrics, how, CHECKPOINT_KEY, suffixes=("", " as reported"))
        if f"{column} as reported" in merged:  # a rate, which counts give too
            merged[column] = merged[column].fillna(merged.pop(f"{column} as reported"))
        return merged.dropna(subset=column).reset_index(drop=True)

    def _metrics_last(self, frame: pd.DataFrame) -> pd.DataFrame:
        names = [name for name in self._metrics if name not in RATE_COLUMNS]
        return frame[[*frame.columns.drop(names), *names]] if names else frame

    def _against(self, opponent: str) -> pd.DataFrame:
        """Returns each checkpoint's counts and rates in its evaluation against `opponent`."""
        matches = self._stored[schema.matches]
        chosen = matches[(matches.opponent == opponent) & (matches.purpose == SELECTION)]
        by_checkpoint = chosen.groupby(CHECKPOINT_KEY, as_index=False)
        sums = by_checkpoint[[*TALLY_COLUMNS, "moves", "think_seconds"]].sum()
        think_seconds, moves = sums.pop("think_seconds"), sums.pop("moves").astype(float)
        return with_rates(sums).assign(think_seconds_per_move=think_seconds / moves)


class ImportedFrames(StudyFrames):
    """The frames of an imported study: its file's rows, in the columns of a recorded study.

    A parameter that has the name of one of our columns, such as `iterations`, takes its place.
    """

    @property
    def learns(self) -> bool:
        return bool(self.trials.games_per_second.isna().all())

    @cached_property
    def results(self) -> StudyResults:
        """What the model needs, with the runs that were cut short as pruned: few files say so."""
        given = super().results
        states = given.checkpoints.state.mask(cut_short(given), schema.PRUNED)
        return given._replace(checkpoints=given.checkpoints.assign(state=states))

    @cached_property
    def trials(self) -> pd.DataFrame:
        last = self._rows.drop_duplicates("trial", keep="last").reset_index(drop=True)
        if last.checkpoint.notna().any():  # a failure's checkpoints stand, but it has no result
            parameters = self.study.section("parameters")
            results = [name for name in _RESULT_COLUMNS if name not in parameters]
            last.loc[last.state == schema.FAILED, [*results, *self._metric_names]] = None
        after = ["train_seconds", *_COSTS_AND_METHOD, "cpu_share", "starved", *SPEED_COLUMNS]
        after += ["attempt", "seed", "failure"]
        return self._arrange(_with_starved(last), ["trial", "state", "repeat"], after)

    @cached_property
    def checkpoints(self) -> pd.DataFrame:
        """The rows that have a result. If the file had only final ones, `checkpoint` is unknown."""
        has_result = self._rows.games.notna() | self._rows[self.study.objective_column].notna()
        rows = self._rows[has_result].reset_index(drop=True)
        after = ["train_seconds", "weights", *_COSTS_AND_METHOD, "train_node_hours"]
        return self._arrange(rows, ["trial", "checkpoint", "state", "repeat"], after)

    @cached_property
    def ledger(self) -> pd.DataFrame:
        """The cost of each trial, with no known phase or host."""
        known = self.trials[[*ATTEMPT_KEY, *_COSTS_AND_METHOD]]
        return known.reindex(columns=super().ledger.columns)

    def _arrange(self, rows: pd.DataFrame, before: list[str], after: list[str]) -> pd.DataFrame:
        columns = [*before, *self.study.section("parameters"), *_RESULT_COLUMNS, *after]
        return rows[list(dict.fromkeys([*columns, *self._metric_names]))]

    @property
    def _metric_names(self) -> list[str]:
        """The columns of the file's other numbers."""
        return list(map(self.study.metric_column, self.study.space.get("metrics", ())))

    @cached_property
    def _rows(self) -> pd.DataFrame:
        stored, names = self._stored[schema.imported], list(self.study.section("parameters"))
        dtypes = {name: _DTYPES.get(kind, object) for name, kind in schema.IMPORTED_FACTS.items()}
        facts = pd.DataFrame(list(stored.facts), columns=list(dtypes), dtype=object)
        rows = with_rates(facts.astype(dtypes))
        if metrics := self.study.space.get("metrics"):
            values = [each.get("metrics", {}) for each in stored.facts]
            rows[self._metric_names] = pd.DataFrame(values, columns=metrics, dtype=float).to_numpy()
        rows["objective"] = rows.objective.fillna(rows[self.study.objective_column])
        parameters = self._parameter_columns(stored.design, names)
        return rows.drop(columns=names, errors="ignore").join(parameters)


def _simulation_speeds(entries: pd.DataFrame) -> pd.DataFrame:
    """Returns the `SPEED_COLUMNS` by trial, for agents that think by simulating games."""
    thinking = entries[entries.phase == Phase.THINK].groupby("trial")
    sums = thinking[["work", "wall_seconds", "energy_mwh"]].sum(skipna=False).astype(float)
    games = sums.work.where(sums.work > 0)
    speeds = games / sums.wall_seconds, sums.energy_mwh * JOULES_PER_MWH / games
    return pd.DataFrame(dict(zip(SPEED_COLUMNS, speeds, strict=True)))


def _with_starved(trials: pd.DataFrame) -> pd.DataFrame:
    is_starved = trials.cpu_share.astype("Float64") < STARVED_BELOW
    return trials.assign(starved=is_starved.astype("boolean"))


def _read(connection: sa.Connection, query: sa.Select[Any]) -> pd.DataFrame:
    """Returns the rows of `query` without `study_id`, with the same dtypes even if it has none."""
    columns = query.selected_columns
    values = list(zip(*connection.execute(query).all(), strict=True)) or [()] * len(columns)
    pairs = zip(columns, values, strict=True)
    return pd.DataFrame({c.name: _series(c, each) for c, each in pairs if c.name != "study_id"})


def _series(column: sa.ColumnElement[Any], values: Sequence[Any]) -> pd.Series:
    """Converts numbers by way of floats, which is far quicker, and exact for all that we store."""
    if dtype := _DTYPES.get(column.type.python_type):
        return pd.Series(np.array(values, float)).astype(dtype)
    return pd.Series(values, dtype=object)
