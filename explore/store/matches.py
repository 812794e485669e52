"""Finds the checkpoints that play rating matches after a sweep, and stores the results."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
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
from measure.results import SELECTION, TRANSFER, leading_trials, league_order, player_name


class MatchKey(NamedTuple):
    """Identifies a pairing, whose games are counted together."""

    purpose: str  # confirmation, ladder or transfer
    player: str  # as `player_name` gives it
    opponent: str
    setup: Value | None = None  # in a transfer match, the value of the game's transfer setting


class MatchStore:
    """The rating matches of a study, and the checkpoints of its latest attempts that play them."""

    def __init__(self, database: Database, study: RecordedStudy) -> None:
        self._database, self.study = database, study

    def leaders(self, count: int) -> list[dict[int, list[int]]]:
        """Returns the best `count` designs as a report ranks them: their checkpoints, by trial."""
        objective = self.study.section("objective")
        frames = RecordedFrames(self._database, self.study, objective["opponent"])
        checkpoints = frames.in_space(frames.checkpoints)
        designs = leading_trials(checkpoints, [*self.study.axes], objective["metric"])
        return [
            {trial: checkpoints.checkpoint[checkpoints.trial == trial].tolist() for trial in trials}
            for trials in designs[:count]
        ]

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
