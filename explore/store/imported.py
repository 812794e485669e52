"""Studies whose trials were run elsewhere. They hold a file's rows, and no meters or matches."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from engines.settings import Values
from explore.errors import InputError
from explore.store import schema
from explore.store.database import Database, new_identity
from explore.store.frames import RecordedFrames, with_starved
from explore.store.study import RecordedStudy
from measure.results import COUNT_COLUMNS, SPEED_COLUMNS, with_rates

# What a row may say, beside its parameters. The names are those of our exports.
FACTS: dict[str, Any] = (
    dict.fromkeys(["trial", "checkpoint", "repeat", "attempt", "seed"], "Int64")
    | dict.fromkeys([*COUNT_COLUMNS, "games", "iterations", "train_steps"], "Int64")
    | dict.fromkeys(["win_rate", "score", "objective", "think_seconds_per_move"], float)
    | dict.fromkeys(["train_seconds", "node_hours", "train_node_hours", "energy_mwh"], float)
    | dict.fromkeys(["cpu_share", *SPEED_COLUMNS], float)
    | dict.fromkeys(["state", "energy_method", "failure", "weights"], object)
)
_RESULTS = [*COUNT_COLUMNS, "games", "win_rate", "win_rate_low", "win_rate_high", "score"]
_RESULTS += ["think_seconds_per_move", "objective", "iterations", "train_steps"]
_COSTS = ["node_hours", "energy_mwh", "energy_method"]


class ImportedRow(NamedTuple):
    design: Values
    facts: dict[str, Any]  # those that are known


def save_imported(
    database: Database,
    name: str,
    fingerprint: dict[str, Any],
    space: dict[str, Any],
    rows: Sequence[ImportedRow],
) -> RecordedStudy:
    """All or nothing."""
    with database.backend.exclusive_transaction() as connection:
        if connection.execute(schema.studies.select().filter_by(name=name)).first():
            raise InputError(f"{database}: it has a study '{name}'; choose another --study")
        study_id = connection.scalar(
            schema.studies.insert().returning(schema.studies.c.id),
            new_identity(name) | {"fingerprint": fingerprint, "space": space},
        )
        connection.execute(
            schema.imported.insert(),
            [{"study_id": study_id, "place": n} | row._asdict() for n, row in enumerate(rows)],
        )
    return database.study(name)


class ImportedFrames(RecordedFrames):
    @cached_property
    def trials(self) -> pd.DataFrame:
        last = self._rows.drop_duplicates("trial", keep="last").reset_index(drop=True)
        if last.checkpoint.notna().any():  # its checkpoints hold good, but the trial has no result
            last.loc[last.state == schema.FAILED, [c for c in _RESULTS if c not in self._names]] = (
                None
            )
        usage = ["train_seconds", *_COSTS, "cpu_share", "starved", *SPEED_COLUMNS]
        usage += ["attempt", "seed", "failure"]
        return self._laid_out(with_starved(last), ["trial", "state", "repeat"], usage)

    @cached_property
    def checkpoints(self) -> pd.DataFrame:
        """Where the file had only final results, `checkpoint` is unknown."""
        place = ["trial", "checkpoint", "state", "repeat"]
        costs = ["train_seconds", "weights", *_COSTS, "train_node_hours"]
        rows = self._rows[self._rows.games.notna()].reset_index(drop=True)
        return self._laid_out(rows, place, costs)

    @cached_property
    def ledger(self) -> pd.DataFrame:
        """A row for each trial, of no known phase."""
        return self.trials[["trial", "attempt", *_COSTS]].reindex(columns=super().ledger.columns)

    def _laid_out(self, rows: pd.DataFrame, first: list[str], last: list[str]) -> pd.DataFrame:
        """As for a recorded study. A parameter such as `iterations` displaces our column."""
        return rows[list(dict.fromkeys([*first, *self._names, *_RESULTS, *last]))]

    @property
    def _names(self) -> list[str]:
        return list(self.study.section("parameters"))

    @cached_property
    def _rows(self) -> pd.DataFrame:
        stored = self._stored[schema.imported]
        facts = pd.DataFrame(list(stored.facts), columns=list(FACTS), dtype=object)
        rows = with_rates(facts.astype(FACTS))
        rows["objective"] = rows.objective.fillna(rows[self.study.section("objective")["metric"]])
        parameters = self._columns_of(stored.design, self._names)
        return rows.drop(columns=self._names, errors="ignore").join(parameters)
