"""Loads a stored checkpoint, so that it can be played."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from engines.agents import AGENTS
from engines.games import spec_of
from engines.games.game import Game
from engines.jobs import Evaluation
from engines.player_specs import PlayerFactory
from engines.players import Player
from engines.stopwatch import ProgressFn
from explore.errors import InputError
from explore.space.references import TrialRef
from explore.store import schema
from explore.store.artifacts import find_weights
from explore.store.database import Database
from explore.store.location import StrPath


@dataclass(frozen=True)
class StoredModel:
    """A Contender."""

    loaded: PlayerFactory
    evaluation: Evaluation
    counts_plies = False

    @property
    def effort(self) -> int:
        return self.evaluation.simulations

    def with_effort(self, effort: int) -> Self:
        return replace(self, evaluation=replace(self.evaluation, simulations=effort))

    def player(self, game: Game, rng: np.random.Generator, on_progress: ProgressFn) -> Player:
        return self.loaded(game, self.evaluation, rng, on_progress)


def load_model(
    db: StrPath, study_name: str | None, out: Path, game: str, name: TrialRef
) -> StoredModel:
    """A checkpoint of the trial's latest attempt: by default, the last."""
    database = Database(db)
    study = database.playable_study(study_name)
    if study.fingerprint["game"] != game:
        raise InputError(f"{name} plays {study.fingerprint['game']}, not {game}")
    trial, checkpoint, _ = name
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
    job = study.job(row.design)
    path, agent = find_weights(database, paths[wanted], out), AGENTS[job.agent]
    if name.search_overrides and not agent.learns:
        raise InputError(f"{name}: its thinking is its design, and is fixed; write trial:{trial}")
    try:
        weights = path.read_bytes() if path else b""
        loaded = agent.load(spec_of(game), job.parameters, weights)
    except ValueError as error:
        raise InputError(f"{path}: cannot load these weights: {error}") from None
    search_overrides: dict[str, Any] = dict(name.search_overrides)
    return StoredModel(loaded, replace(study.evaluation, **search_overrides))
