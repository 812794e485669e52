"""What a study shows, as numbers. The answer, the sections and the JSON all read these."""

import re
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from measure import results
from measure.finals import tolerance
from measure.intervals import CLAIM_LEVEL, Z, arcsine
from measure.ranking import chances_on_front, cost_classes, pareto_front
from measure.results import COUNT_COLUMNS, TRANSFER, TRIAL_PREFIX, is_untrained, to_records
from measure.text import format_params
from measure.units import TrainingLength, format_number
from reports.data import StudyData, with_intervals
from reports.effects import AxisEffects
from reports.extrapolation import DEFAULT_LENGTH, Extrapolation, obstacle
from reports.learning import Regaining, features, habits
from reports.pooling import FRONT_COSTS, PooledResults, SeedSpread
from reports.ratings import Ladder, League

DEFAULT_TARGET = 0.9
_MAX_DRAW_SHARE, _MAX_OVERFLOW_SHARE = 0.9, 0.1  # more is a symptom
_OWN_CHECKPOINT = "its checkpoint "
_BY_SIDE_COLUMNS = ["opponent", "side", *COUNT_COLUMNS, "games"]
_BY_SIDE_COLUMNS += [*with_intervals("win_rate"), "score", "seeds"]
_UNEXPORTED_COLUMNS = ["design", "has_origin", "stage", "assured"]


class Goals(NamedTuple):
    """The strengths whose cost a report gives."""

    target: float | None = None  # of the study's metric; for a rate, DEFAULT_TARGET by default
    elo: float | None = None  # above the ladder's anchor


class Findings:
    """The results of one `study`, for some `goals`. Each is worked out once, when first asked for.

    `by_objective` ignores a league, whose ratings mean nothing beside another study's.
    """

    def __init__(self, study: StudyData, goals: Goals, *, by_objective: bool = False) -> None:
        if goals.target is None and study.is_rate:
            goals = goals._replace(target=DEFAULT_TARGET)
        self.study, self.goals, self.pooled = study, goals, PooledResults(study)
        self.standings = self.pooled.standings
        self._has_league = study.has_league and not by_objective

    @cached_property
    def league(self) -> League | None:
        """The league's ratings, or None if there is no league or no complete trial."""
        return League(self.pooled) if self._has_league and len(self.pooled.designs) else None

    @cached_property
    def ladder(self) -> Ladder:
        return Ladder(self.pooled)

    @property
    def long_run_length(self) -> TrainingLength:
        """The training that the study is extrapolated to, unless another is asked for."""
        standings = self.standings
        return TrainingLength(standings.horizon) if standings.has_horizon else DEFAULT_LENGTH

    @cached_property
    def extrapolation(self) -> Extrapolation | None:
        """The forecasts at that length, or None if the study allows none or has a league."""
        if self.league or obstacle(self.pooled):
            return None
        return Extrapolation(self.pooled, self.long_run_length)

    @cached_property
    def effects(self) -> AxisEffects:
        return AxisEffects(self.standings)

    @cached_property
    def regaining(self) -> Regaining:
        return Regaining(self.pooled)

    @cached_property
    def habits(self) -> pd.DataFrame:
        return habits(self.pooled, self.effects)

    @cached_property
    def features(self) -> pd.DataFrame:
        return features(self.pooled)

    @cached_property
    def designs(self) -> pd.DataFrame:
        """The ranking, best first: by Elo if there is a league, and else by the model."""
        if self.league is None:
            return self.pooled.designs
        rated = self.league.table.drop(columns=["name", "games", "think_seconds_per_move"])
        return self.pooled.designs.loc[rated.index].assign(**rated)

    @property
    def playoff(self) -> list[str]:
        """The opponents of the play-off that ranks the designs, if one has been played."""
        return self.study.playoff if self.standings.has_playoff else []

    @property
    def horizon_phrase(self) -> str:
        """The words, after a space, for the training at which designs are ranked, if it is long."""
        multiple = format_number(self.standings.horizon)
        return f" with {multiple} times the budget" if self.standings.has_horizon else ""

    @property
    def ranking_label(self) -> str:
        """What the designs are ranked by, as it is written in a sentence."""
        return "play-off score" if self.playoff else self.study.metric_label + self.horizon_phrase

    @property
    def recommendation(self) -> dict[str, Any] | None:
        """The design to build, as JSON has it. It is None until a trial is complete."""
        if self.designs.empty:
            return None
        standings, design = self.standings, int(self.designs.index[0])
        confirmed = standings.confirmed(design)
        estimate = map(float, confirmed or standings.expected(design, standings.objective_stage))
        margin = None if self.league else standings.margin
        return {
            "parameters": self.parameters(design) | dict(self.study.fixed),
            **dict(zip(with_intervals("expected"), estimate, strict=True)),
            "held_out_seeds": len(standings.held_out_rows(design)) if confirmed else 0,
            "margin": margin,
            "tolerance": tolerance(standings),
            "is_settled": self.is_sure if margin is None else margin <= tolerance(standings),
        }

    @property
    def best_is_repeated(self) -> bool:
        """Whether the best design's seeds are evidence enough for a sure claim about it."""
        best, is_measured = self.designs.iloc[0], self.pooled.seed_spread is SeedSpread.MEASURED
        return bool(is_measured and best.seeds + best.finals_seeds > 1 and not best.lost_seeds)

    @property
    def is_sure(self) -> bool:
        """Whether the best design beats every other with 95% confidence.

        It must be alone in `may_be_best`, and be repeated. A league's ratings allow for no luck in
        training, so there it must not be trained, and the first round must be over.
        """
        stands_alone = len(self.designs) > 1 and self.designs.may_be_best.sum() == 1
        if stands_alone and self.league:
            best = self.designs.iloc[0]
            is_trained = pd.notna(best.untrained) or best.has_origin
            return not (self.league.unplayed_warning or is_trained)
        is_likely = stands_alone and self.designs.chance_best.iloc[0] >= CLAIM_LEVEL
        return bool(is_likely and self.best_is_repeated)

    @cached_property
    def fronts(self) -> dict[str, pd.DataFrame]:
        """By cost, the points where it is known, cheapest first, with `on_front` and `chance`."""
        fronts = {}
        for cost in FRONT_COSTS:
            if len(points := self._cheapest_first(self.pooled.points.dropna(subset=cost), cost)):
                points = points.reset_index(drop=True)
                costs = cost_classes(points[cost].to_numpy(float))
                draws = self.standings.model.draws.designs[:, points.design, points.stage]
                front = pareto_front(costs, self.study.sign * points.strength)
                fronts[cost] = points.assign(
                    on_front=points.index.isin(front),
                    chance=chances_on_front(draws, costs),
                )
        return fronts

    def front(self, cost: str) -> pd.DataFrame:
        """Returns the Pareto front against `cost`, which is empty if that cost is unknown."""
        if (points := self.fronts.get(cost)) is None:
            return self.pooled.points.iloc[:0]
        return points[points.on_front].drop(columns="on_front")

    def cheapest(self, column: str) -> pd.DataFrame:
        """Returns the cheapest point whose `column`, "strength" or "assured", meets the target."""
        points, target = self.pooled.points, self.goals.target
        if target is None:
            return points.iloc[:0]
        reaching = points[self.study.sign * (points[column] - target) >= -1e-12]
        return self._cheapest_first(reaching, "node_hours").head(1)

    @cached_property
    def by_side(self) -> pd.DataFrame:
        """The best design's games against each opponent, as each colour.

        They are fresh games if that opponent has played any, and else those of the evaluation.
        """
        games = self._matches_of_best
        is_fresh = ~games.purpose.isin([results.SELECTION, results.PLAYOFF])
        games = games.assign(is_fresh=is_fresh)[games.purpose != TRANSFER]
        games = games[games.is_fresh == games.groupby("opponent").is_fresh.transform("any")]
        return self._sum_by_side(games, "is_fresh")[[*_BY_SIDE_COLUMNS, "is_fresh"]]

    @cached_property
    def transfer(self) -> pd.DataFrame:
        """The best design's games under each value of a rule that it was not trained with."""
        games, setting = self._matches_of_best, self.study.transfer_setting or "setting"
        games = games[games.purpose == TRANSFER]
        values = games.rules.astype(str).str.extract(rf"\b{re.escape(setting)}=(\S+)")[0]
        sums = self._sum_by_side(games.assign(**{setting: values}), setting)
        return sums.sort_values(setting, kind="stable")[[setting, *_BY_SIDE_COLUMNS]]

    @cached_property
    def symptoms(self) -> pd.DataFrame:
        """Whether each trial shows each sign of trouble. A column's name describes its sign."""
        trials = self.study.trials.set_index("trial")
        last_rows = self.pooled.last_rows.set_index("trial")
        rows, iterations = self.pooled.rows, self.study.iterations.groupby("trial")
        untrained = rows[is_untrained(rows)].set_index("trial").strength.reindex(last_rows.index)
        signs = {
            "no better than untrained": ~is_untrained(last_rows)
            & (self.study.sign * (last_rows.strength - untrained) <= 0),
            "fell from its peak": self._has_fallen(last_rows),
            "never trained": (trials.train_steps == 0) & (trials.state == "complete"),
            "starved of CPU": trials.starved,
            "self-play nearly all draws": iterations.draw_share.mean() > _MAX_DRAW_SHARE,
            "gate accepted nothing": iterations.gate_accepted.mean() == 0,
            "moves outside the window": iterations.overflow_share.mean() > _MAX_OVERFLOW_SHARE,
        }
        table = pd.DataFrame(signs, trials.index)
        return table.astype("boolean").fillna(False).astype(bool)

    def parameters(self, design: int) -> dict[str, Any]:
        """Returns the values of the axes that apply to the design with that number."""
        return {k: v for k, v in self._parameter_records[design].items() if v is not None}

    def label(self, design: int) -> str:
        """Returns the parameters of the design with that number, as in "depth=4 board=hybrid"."""
        return format_params(self.parameters(design)) or "the only design"

    def to_export(self, rows: pd.DataFrame, *, fixed: bool = False) -> pd.DataFrame:
        """Returns `rows` of designs or points as JSON and CSV have them, parameters first.

        The design is the column `design`, or else the index. `fixed` adds the parameters that are
        the same in all designs.
        """
        metric, designs = self.study.metric, rows.get("design", rows.index)
        names = dict(zip(["strength", "low", "high"], with_intervals("expected"), strict=True))
        names |= {"chance": "chance_on_front"}
        names |= dict(zip(with_intervals("fresh"), with_intervals(f"fresh_{metric}"), strict=True))
        names |= {"untrained": f"untrained_{metric}"}
        names |= {"observed_low": f"{metric}_low", "observed_high": f"{metric}_high"}
        rows = rows.drop(columns=_UNEXPORTED_COLUMNS, errors="ignore").rename(columns=names)
        if "observed" in rows:
            rows[metric] = rows.pop("observed")
        parameters = self.pooled.parameters.iloc[np.asarray(designs, int)].reset_index(drop=True)
        if fixed:
            parameters = parameters.join(pd.DataFrame(dict(self.study.fixed), parameters.index))
        parameters = parameters.rename(columns={name: f"{name}_parameter" for name in rows})
        return pd.concat([parameters, rows.reset_index(drop=True)], axis=1)

    def to_json_rows(self, rows: pd.DataFrame) -> list[dict[str, Any]]:
        """Returns `rows` of designs or points as plain values, with all their parameters."""
        return to_records(self.to_export(rows, fixed=True))

    def _cheapest_first(self, points: pd.DataFrame, cost: str) -> pd.DataFrame:
        """Sorts `points` by `cost`, and those that cost all but the same by their strength."""
        costs = cost_classes(points[cost].fillna(np.inf).to_numpy(float))
        return points.iloc[np.lexsort((-self.study.sign * points.strength.to_numpy(float), costs))]

    def _has_fallen(self, last_rows: pd.DataFrame) -> pd.Series:
        """Returns whether each of `last_rows`, by trial, is clearly worse than its peak."""
        rows, sign, last = self.pooled.rows, self.study.sign, last_rows.strength
        peaks = sign * (sign * rows.strength).groupby(rows.trial).max().reindex(last.index)
        if self.study.is_rate or last.empty:
            return arcsine(peaks) - arcsine(last) > Z * (2 * last_rows.games.astype(float)) ** -0.5
        scale, end = self.standings.scale, self.standings.end
        variances = scale.seed_variance(self.standings.model, peaks.to_numpy(), end)
        return sign * (peaks - last) > Z * np.sqrt(2 * variances)

    @cached_property
    def _parameter_records(self) -> list[dict[str, Any]]:
        parameters = self.pooled.parameters
        return to_records(parameters) if self.study.axes else [{}] * len(parameters)

    @cached_property
    def _matches_of_best(self) -> pd.DataFrame:
        """The matches of the best design's last checkpoints, but not those against other trials."""
        study = self.study
        games = results.final_matches(study.trials, study.checkpoints, study.matches)
        games = games[games.trial.map(self.pooled.design_of).isin(self.designs.index[:1])]
        names = [
            opponent.replace(f"{TRIAL_PREFIX}{trial}@", _OWN_CHECKPOINT)
            for trial, opponent in zip(games.trial, games.opponent, strict=True)
        ]
        is_kept = [not name.startswith(TRIAL_PREFIX) for name in names]
        return games.assign(opponent=names).loc[is_kept]

    def _sum_by_side(self, games: pd.DataFrame, key: str) -> pd.DataFrame:
        """Sums `games` by opponent, side and `key`.

        The study's opponents come first, then the ladder's, and then the design's own checkpoints.
        """
        groups = games.groupby(["opponent", "side", key])
        sums = (
            groups[results.TALLY_COLUMNS].sum().assign(seeds=groups.trial.nunique()).reset_index()
        )
        sums = results.with_rates(sums[sums[COUNT_COLUMNS].sum(axis=1) > 0])
        declared = list(self.study.settings.get("evaluate.opponents", []))

        def position(name: str) -> int:
            if name.startswith(_OWN_CHECKPOINT):
                return len(declared) + 1 + int(name.removeprefix(_OWN_CHECKPOINT))
            return declared.index(name) if name in declared else len(declared)

        sums = sums.sort_values("opponent", key=lambda names: names.map(position), kind="stable")
        return sums.assign(side=[self.study.sides[side] for side in sums.side])
