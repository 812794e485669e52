"""`status` and `export`: what a study holds. They only read, and work while a sweep runs."""

from typing import Any

import pandas as pd

from engines.tables import identifier
from explore.errors import InputError, suggestion
from explore.store import schema
from explore.store.database import Database
from explore.store.frames import StudyFrames, read_frames
from explore.store.location import DEFAULT_DB, StrPath
from measure.ledger import IDLE
from measure.results import PLAYOFF, total_cost

EXPORTED_TABLES = (
    *("trials", "finals", "checkpoints", "matches", "ledger", "iterations"),
    *("meters", "attempts", "probes", "origins", "readings"),
)


def status(*, db: StrPath = DEFAULT_DB, study: str | None = None) -> list[dict[str, Any]]:
    """Gives each study's progress and spend. It works while a sweep runs.

    Args:
        db: The database.
        study: The one study to describe. By default, all are described.

    Returns:
        A row for each study, with these keys:

        - `study`, `game`, `strategy`, and the `runs` of its space.
        - `complete`, `failed`, `pruned`, `paused` and `running`: its trials in each state.
          `outside` counts those that its space, as last run, no longer has.
        - `finals`: the seeds of its finals, which those counts leave out. `finals_node_hours` is
          their part of its spend, with any play-off.
        - `node_hours`, `energy_mwh` and `energy_method`: its spend. `used_node_hours` leaves out
          the time for which a cluster's workers stood idle.
        - `energy_mwh_low` and `energy_mwh_high`: the plausible range of an estimated energy.
        - `co2_kg`, `money` and `currency`: for all its spend, by its latest node profile.
        - `node_kinds`: the kinds of node that it ran on.
    """
    database = Database(db)
    studies = database.studies().values() if study is None else [database.study(study)]
    return [study_status(read_frames(database, each)) for each in studies]


def study_status(frames: StudyFrames) -> dict[str, Any]:
    """Returns the row of `status` for the study whose `frames` these are."""
    study, ledger = frames.study, frames.ledger
    states, total = frames.in_space(frames.trials).state, total_cost(ledger)
    nodes, factor = list(frames.nodes.values()), frames.energy_error_factor
    profile = frames.node_profile
    is_of_finals = ledger.trial.isin(frames.finals_stages.index) | (ledger.phase == PLAYOFF)
    return {
        "study": study.name,
        "game": study.fingerprint["game"],
        "strategy": study.strategy_name,
        "runs": study.space["runs"],
        **{state: int((states == state).sum()) for state in schema.STATES},
        "outside": len(frames.without_finals(frames.trials)) - len(states),
        "finals": len(frames.finals_stages),
        "finals_node_hours": total_cost(ledger[is_of_finals]).node_hours,
        **total._asdict(),
        "energy_mwh_low": total.energy_mwh and factor and total.energy_mwh / factor,
        "energy_mwh_high": total.energy_mwh and factor and total.energy_mwh * factor,
        "used_node_hours": total_cost(ledger[ledger.phase != IDLE.phase]).node_hours,
        "co2_kg": profile.co2_kg(total.joules),
        "money": profile.money(total.node_seconds, total.joules),
        "currency": profile.currency,
        "node_kinds": list(dict.fromkeys(map(str, nodes))),
    }


def export(table: str, *, db: StrPath = DEFAULT_DB, study: str | None = None) -> pd.DataFrame:
    """Reads one of a study's tables.

    Args:
        table: One of the eleven tables below.
        db: The database.
        study: The study. By default, the database's only one.

    Returns:
        The table as a data frame:

        - `trials` has a row for each run of the space that was started: `trial`, `state`, `repeat`,
          the parameters, the results of its latest checkpoint, the costs of all its attempts,
          `cpu_share`, `starved`, `games_per_second`, `joules_per_game`, `attempt`, `seed` and
          `failure`.
        - `finals` has the same for each seed of the finals, with its `finals_stage` (`race` or
          `confirmation`) and `budget_multiple` in place of `repeat`, and its last `weights`. All
          the tables below but `checkpoints` have these trials too.
        - `checkpoints` has a row for each checkpoint of a trial's latest attempt: `trial`,
          `checkpoint`, `state`, `repeat`, the parameters, the results, `weights`, the costs of the
          work that went into it, and `train_node_hours`, which is their budgeted part.
        - `matches` has a row for each side of a checkpoint's match: `trial`, `attempt`,
          `checkpoint`, `agent`, `opponent` (empty if a command names none), `side` (0 moves first;
          empty for a command), `rules`, `purpose` (`selection`, `origin`, `confirmation`, `ladder`,
          `playoff` or `transfer`), `wins`, `draws`, `losses`, `moves`, `think_seconds`,
          `duplicates`, and `scoring_version` (1 for the first release's).
        - `iterations` has a row for each completed iteration: `trial`, `attempt`, `iteration`, and
          the diagnostics of training.
        - `origins` has a row for each attempt that started from a checkpoint: `trial`, `attempt`,
          `source_study`, `source_trial`, `source_attempt`, `source_checkpoint`, and all that it had
          cost to get there, as `node_hours`, `energy_mwh` and `train_node_hours`.
        - `readings` has a row for each habit or feature at a checkpoint: `trial`, `attempt`,
          `checkpoint`, `kind`, `name`, `total`, `times` and `mean`.
        - `ledger` has a row for each `trial`, `attempt`, `phase` and `host`: `wall_seconds`,
          `cpu_seconds`, `work`, the costs and `lost_node_hours`.
        - `attempts` has a row for each attempt at a trial: `trial`, `attempt`, `state` (a trial's,
          or `lost`), `reason`, where it began (`from_checkpoint`, `from_iterations` and
          `from_train_seconds`), the `folder` of its files, any `traceback`, the costs and
          `lost_node_hours`.
        - `meters` has a row for each host in each call that ran, rated or probed, and another if
          the host came back to a cluster: `meter`, `host`, `started`, `cores`, `workers`,
          `wall_seconds`, `meter_energy_mwh`, `other_energy_mwh`, `energy_method`, the method for
          each component, `hardware`, `profile`, `pue`, `versions` and `rules_version`.
        - `probes` has a row for each probe and phase: `probe`, `meter`, `phase`, `wall_seconds`,
          `work`, `failure` and the parameters.

        The results are against the random agent, or for a command or an import against the
        objective's opponent. Any other numbers that those reported are the last columns, with
        `_metric` added to a name that is taken.

        The results are `wins`, `draws`, `losses`, `games`, `win_rate` (wins over games),
        `win_rate_low` and `win_rate_high` (a 95% Wilson interval), `score` (a draw counts half) and
        `think_seconds_per_move` (with all the games searched as one batch).
        With them come `objective` (the study's own metric against its own opponent), `iterations`,
        `train_steps`, `duplicates` (games that only copy another, which intervals leave out) and
        `train_seconds`. The costs are `node_hours`, `energy_mwh` and
        `energy_method`.
    """
    name = identifier(table)
    if name not in EXPORTED_TABLES:
        raise InputError(f"there is no table '{table}'; {suggestion(name, EXPORTED_TABLES)}")
    database = Database(db)
    frames = read_frames(database, database.study(study))
    if name in ("trials", "checkpoints"):
        return frames.without_finals(getattr(frames, name)).reset_index(drop=True)
    frame = getattr(frames, name)
    if name == "matches" and not frames.study.named_opponent:  # they are stored under the default
        is_unnamed = frame.opponent == frames.study.objective.opponent
        return frame.assign(opponent=frame.opponent.mask(is_unnamed))
    return frame
