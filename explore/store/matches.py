"""Finds a study's leaders and their weights, and writes down the games that they play later."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from engines.events import SideResult
from engines.jobs import TrainedAgent
from engines.settings import Value, Values
from explore.store import schema
from explore.store.artifacts import find_weights
from explore.store.database import Database
from explore.store.frames import RecordedFrames
from explore.store.study import RecordedStudy
from measure.results import SELECTION, TRANSFER, leading_trials, league_order, player_name


class MatchKey(NamedTuple):
    purpose: str
    player: str
    opponent: str
    setup: Value | None = None  # in a transfer game, the value of the game's transfer setting


class MatchStore:
    def __init__(self, database: Database, study: RecordedStudy) -> None:
        self._database, self.study = database, study

    def leaders(self, count: int) -> list[dict[int, list[int]]]:
        """The best designs, as the report ranks them: each one's trials, and their checkpoints."""
        objective = self.study.section("objective")
        frames = RecordedFrames(self._database, self.study, objective["opponent"])
        checkpoints = frames.in_space(frames.checkpoints)
        designs = leading_trials(checkpoints, [*self.study.axes], objective["metric"])
        return [
            {trial: checkpoints.checkpoint[checkpoints.trial == trial].tolist() for trial in trials}
            for trials in designs[:count]
        ]

    def league_designs(self) -> tuple[list[list[tuple[int, int]]], list[int]]:
        """A league's designs in order, as their trials' last checkpoints, and its finalists."""
        frames = RecordedFrames(self._database, self.study)
        trials, checkpoints = frames.in_space(frames.trials), frames.in_space(frames.checkpoints)
        designs, finalists = league_order(trials, checkpoints, frames.matches, [*self.study.axes])
        last = checkpoints.groupby("trial").checkpoint.max()
        return [[(trial, int(last[trial])) for trial in each] for each in designs], finalists

    def games_played(self) -> Counter[MatchKey]:
        match, setting = schema.matches.c, self.study.spec.transfer_setting
        games = match.wins + match.draws + match.losses
        query = sa.select(schema.matches, games.label("games"))
        query = query.where(match.study_id == self.study.id, match.purpose != SELECTION)
        played = Counter[MatchKey]()
        with self._database.transaction() as connection:
            for row in connection.execute(query):
                player = player_name(row.trial, row.checkpoint)
                setup = row.rules[setting] if row.purpose == TRANSFER else None
                played[MatchKey(row.purpose, player, row.opponent, setup)] += row.games
        return played

    def parameters(self, trial: int, checkpoint: int) -> Values:
        return self.study.job(self._row(trial, checkpoint).design).parameters

    def weights(self, trial: int, checkpoint: int, out: Path) -> Path | None:
        return find_weights(self._database, self._row(trial, checkpoint).weights, out)

    def trained(self, trial: int, checkpoint: int, out: Path) -> TrainedAgent:
        row = self._row(trial, checkpoint)
        path, job = find_weights(self._database, row.weights, out), self.study.job(row.design)
        return TrainedAgent(job.agent, job.parameters, path.read_bytes() if path else b"")

    def add(
        self,
        purpose: str,
        place: tuple[int, int],
        opponent: str,
        rules: Values,
        results: Sequence[SideResult],
    ) -> None:
        trial, checkpoint = place
        key = {"study_id": self.study.id, "trial": trial, "checkpoint": checkpoint}
        key |= {"attempt": self._row(trial, checkpoint).attempt}
        terms = {"opponent": opponent, "purpose": purpose, "rules": rules}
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
