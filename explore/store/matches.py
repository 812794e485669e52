"""Finds the checkpoints that play rating matches after a sweep, and stores the results."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

from engines.events import SideResult
from engines.jobs import TrainedAgent
from engines.settings import Value, Values
from explore.store import schema
from explore.store.artifacts import read_weights
from explore.store.database import Database
from explore.store.frames import RecordedFrames
from explore.store.queries import StoredCheckpoint, select_rows, stored_checkpoints
from explore.store.study import RecordedStudy
from measure.results import SELECTION, TRANSFER, league_order, player_name
from measure.standings import Standings


class MatchKey(NamedTuple):
    """Identifies a pairing, whose games are counted together."""

    purpose: str  # confirmation, ladder, playoff or transfer
    player: str  # as `player_name` gives it
    opponent: str
    setup: Value | None = None  # in a transfer match, the value of the game's transfer setting


class MatchStore:
    """The rating matches of a study, and the checkpoints of its latest attempts that play them."""

    def __init__(self, database: Database, study: RecordedStudy) -> None:
        self._database, self.study = database, study

    def frames(self) -> RecordedFrames:
        """Reads the study as it now stands, against the objective's opponent."""
        return RecordedFrames(self._database, self.study, self.study.objective.opponent)

    def leaders(self, count: int) -> list[dict[int, list[int]]]:
        """Returns the best `count` designs as a report ranks them: their checkpoints, by trial.

        Those are the complete runs of the space.
        """
        frames = self.frames()
        standings, rows = Standings(frames.results), frames.in_space(frames.checkpoints)
        rows = rows[rows.state == schema.COMPLETE]
        designs = rows.trial.map(standings.design_of)
        return [
            {int(n): own.tolist() for n, own in rows[designs == design].groupby("trial").checkpoint}
            for design in standings.order[:count]
        ]

    def set_playoff(self, opponents: Sequence[str]) -> None:
        """Stores the `opponents` against which the study's designs are ranked from now on."""
        stored = self._database.recorded_studies()[self.study.name]
        self.study = replace(self.study, space=stored.space | {"playoff": list(opponents)})
        update = schema.studies.update().filter_by(id=self.study.id)
        self._database.write(update, {"space": self.study.space})

    def league_designs(self) -> tuple[list[list[tuple[int, int]]], list[int]]:
        """Returns a league's designs in seeding order, and its finalists.

        Each design is a list of its trials, as pairs of the trial and its last checkpoint.
        """
        frames = RecordedFrames(self._database, self.study)
        trials, checkpoints = frames.in_space(frames.trials), frames.in_space(frames.checkpoints)
        designs, finalists = league_order(trials, checkpoints, frames.matches, [*self.study.axes])
        last = checkpoints.groupby("trial").checkpoint.max()
        return [[(trial, int(last[trial])) for trial in design] for design in designs], finalists

    def games_played(self) -> Counter[MatchKey]:
        """Returns the number of games of each pairing, leaving out the trials' own evaluations."""
        query = select_rows(schema.matches, self.study).where(schema.matches.c.purpose != SELECTION)
        setting, played = self.study.spec.transfer_setting, Counter[MatchKey]()
        for row in self._database.read(query):
            setup = row.rules[setting] if row.purpose == TRANSFER else None
            key = MatchKey(row.purpose, player_name(row.trial, row.checkpoint), row.opponent, setup)
            played[key] += row.wins + row.draws + row.losses
        return played

    def parameters(self, trial: int, checkpoint: int) -> Values:
        """Returns the parameters that `checkpoint` of `trial` was trained with."""
        return self.study.job(self._checkpoint(trial, checkpoint).design).parameters

    def load_agent(self, trial: int, checkpoint: int, out: Path) -> TrainedAgent:
        """Reads `checkpoint` of `trial` for a worker to play. It may have moved to `out`."""
        stored = self._checkpoint(trial, checkpoint)
        job = self.study.job(stored.design)
        return TrainedAgent(job.agent, job.parameters, read_weights(self._database, stored, out))

    def add(
        self,
        purpose: str,
        player: tuple[int, int],
        opponent: str,
        rules: Values,
        results: Sequence[SideResult],
    ) -> None:
        """Stores a match under `rules`, with the `results` of `player` on each side.

        `player` is a trial and its checkpoint. `purpose` and `opponent` are as in `MatchKey`.
        """
        trial, checkpoint = player
        attempt = self._checkpoint(trial, checkpoint).attempt
        key = {"study_id": self.study.id, "trial": trial, "attempt": attempt}
        match = {"checkpoint": checkpoint, "opponent": opponent, "purpose": purpose, "rules": rules}
        rows = [key | match | asdict(result) for result in results]
        self._database.write(schema.matches.insert(), rows)

    def _checkpoint(self, trial: int, checkpoint: int) -> StoredCheckpoint:
        return stored_checkpoints(self._database, self.study, trial)[checkpoint]
