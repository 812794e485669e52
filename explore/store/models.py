"""Finds a stored checkpoint, so that it can be played."""

from dataclasses import dataclass
from pathlib import Path

from engines.agents import AGENTS
from engines.games import GAMES
from engines.games.game import Game
from engines.players import Player
from engines.protocol import Evaluation
from engines.settings import Values
from explore.errors import InputError
from explore.store import schema
from explore.store.database import Database
from explore.store.files import find_weights
from explore.store.location import Location


@dataclass(frozen=True)
class StoredModel:
    game: str
    agent: str
    parameters: Values
    evaluation: Evaluation
    weights: Path

    def player(self, game: Game) -> Player:
        try:
            return AGENTS[self.agent].load_player(
                GAMES[self.game], game, self.parameters, self.weights.read_bytes(), self.evaluation
            )
        except ValueError as error:
            raise InputError(f"{self.weights}: cannot load these weights: {error}") from None


def find_model(
    db: Location, study_name: str | None, out: Path, *, trial: int, checkpoint: int | None
) -> StoredModel:
    """A checkpoint of the trial's latest attempt: by default, the last."""
    database = Database(db)
    study = database.study(study_name)
    key = {"study_id": study.id, "trial": trial}
    with database.transaction() as connection:
        row = connection.execute(schema.trials.select().filter_by(**key)).first()
        if row is None:
            raise InputError(
                f"study '{study.name}' has no trial {trial}; see `explore export trials`"
            )
        query = schema.checkpoints.select().filter_by(**key, attempt=row.attempt)
        paths = {found.checkpoint: found.weights for found in connection.execute(query)}
    wanted = max(paths, default=0) if checkpoint is None else checkpoint
    if wanted not in paths:
        known = ", ".join(map(str, sorted(paths))) or "none"
        raise InputError(f"trial {trial} has no checkpoint {wanted}; it has {known}")
    return StoredModel(
        game=study.fingerprint["game"],
        agent=study.fingerprint["agent"],
        parameters=study.parameters(row.design),
        evaluation=study.evaluation,
        weights=find_weights(database, paths[wanted], out),
    )
