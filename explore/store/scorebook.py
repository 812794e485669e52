"""Finds a study's leaders and their weights, and writes down the games that they play later."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from engines.events import Result, Trained
from explore.store import schema
from explore.store.database import Database, Study
from explore.store.files import find_weights
from explore.store.frames import Frames
from reports.results import leading_trials
from reports.study import SELECTION, player_name


class Scorebook:
    def __init__(self, database: Database, study: Study) -> None:
        self._database, self.study = database, study

    def leaders(self, count: int) -> list[dict[int, list[int]]]:
        """The best designs, as the report ranks them: each one's trials, and their checkpoints."""
        objective = self.study.section("objective")
        frames = Frames(self._database, self.study, objective["opponent"])
        checkpoints = frames.inside(frames.checkpoints)
        designs = leading_trials(checkpoints, [*self.study.space["axes"]], objective["metric"])
        return [
            {trial: checkpoints.checkpoint[checkpoints.trial == trial].tolist() for trial in trials}
            for trials in designs[:count]
        ]

    def games_played(self) -> Counter[tuple[str, str, str]]:
        """By purpose, player and opponent."""
        match = schema.matches.c
        keys = match.purpose, match.trial, match.checkpoint, match.opponent
        query = sa.select(*keys, sa.func.sum(match.wins + match.draws + match.losses))
        query = query.where(match.study_id == self.study.id, match.purpose != SELECTION)
        with self._database.transaction() as connection:
            rows = connection.execute(query.group_by(*keys))
            return Counter({(why, player_name(*who), rival): n for why, *who, rival, n in rows})

    def weights(self, trial: int, checkpoint: int, out: Path) -> Path:
        return find_weights(self._database, self._row(trial, checkpoint).weights, out)

    def trained(self, trial: int, checkpoint: int, out: Path) -> Trained:
        row = self._row(trial, checkpoint)
        weights = find_weights(self._database, row.weights, out).read_bytes()
        return Trained(self.study.fingerprint["agent"], self.study.parameters(row.design), weights)

    def add(
        self, purpose: str, trial: int, checkpoint: int, opponent: str, results: Sequence[Result]
    ) -> None:
        key = {"study_id": self.study.id, "trial": trial, "checkpoint": checkpoint}
        key |= {"attempt": self._row(trial, checkpoint).attempt}
        terms = {"opponent": opponent, "purpose": purpose, "rules": self.study.evaluation.rules}
        with self._database.transaction(write=True) as connection:
            rows = [key | terms | asdict(result) for result in results]
            connection.execute(schema.matches.insert(), rows)

    def _row(self, trial: int, checkpoint: int) -> Any:
        """Of the trial's latest attempt."""
        trials, checkpoints = schema.trials.c, schema.checkpoints.c
        query = sa.select(trials.attempt, trials.design, checkpoints.weights).where(
            *(trials[key] == checkpoints[key] for key in ("study_id", "trial", "attempt")),
            trials.study_id == self.study.id,
            trials.trial == trial,
            checkpoints.checkpoint == checkpoint,
        )
        with self._database.transaction() as connection:
            return connection.execute(query).one()
