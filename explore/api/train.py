"""`train`: takes a study's recommended design further, in a study of its own."""

import json
from pathlib import Path
from typing import Any

from engines.alphazero import ACTORS, INIT_FROM, PipelineSettings
from engines.settings import declared_settings
from explore.actor_scaling import useful_actors
from explore.api.report import recommended_trial, stored_space
from explore.api.run import run
from explore.errors import InputError
from explore.forecasting.measurements import load_measurements
from explore.forecasting.projection import SpaceProjection
from explore.space.reader import parse_space
from explore.space.recipe import RECIPE_FILE, recipe_text
from explore.space.space import Space
from explore.store.database import Database
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, StrPath
from explore.store.queries import stored_trials
from explore.store.study import RecordedStudy
from explore.units import parse_argument, parse_flag, parse_name
from measure.node import this_hardware
from measure.results import player_name


def train(
    budget: float | str,
    *,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
    name: str | None = None,
    out: StrPath = DEFAULT_OUT,
    max_time: float | str | None = None,
    node: StrPath | None = None,
    cluster: StrPath | None = None,
    actors: int | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Trains the design that a study recommends, on from the weights of its strongest trial.

    The optimiser and the replay buffer start empty, and a command starts from nothing. The same
    call goes on after a stop.

    Args:
        budget: The further training, as a space file has it: `1h`, or `{iterations: 500}`.
        db: The database.
        study: The study that recommends. By default, the only one that has several designs.
        name: The new study's name. By default, that of `study` with `-best` added.
        out: The report and the weights go to a folder in this one, named for the new study.
        max_time: A cap on this call's work, in seconds or as in `5m`.
        node: A node profile.
        cluster: A cluster profile, to train on Dask.
        actors: The processes that play while another trains. By default those of the design, or if
            it has none and there is a `cluster`, as many as `forecast` expects to shorten the run.
            A study that goes on keeps its own.
        quiet: Whether to hide the progress.

    Returns:
        What `run` gives for the new study.
    """
    database = Database(db)
    swept = [each.name for each in database.studies().values() if each.axes]
    stored = database.study(swept[0] if study is None and len(swept) == 1 else study)
    if not (isinstance(stored, RecordedStudy) and stored.learns):
        raise InputError(f"study '{stored.name}' has no design that can be trained here")
    strongest = recommended_trial(database, stored)
    trial = next(each for each in stored_trials(database, stored) if each.number == strongest)
    space = stored_space(database, stored)
    path = Path(space.path).with_name(RECIPE_FILE)
    overrides: dict[str, object] = {"budget": budget}
    name = parse_flag("--name", name, parse_name) or f"{stored.name}-best"
    overrides["name"] = json.dumps(name, ensure_ascii=False)
    if not space.program:
        origin = f"{stored.name}/{player_name(trial.number, None)}"
        overrides[INIT_FROM] = json.dumps(origin, ensure_ascii=False)
    text = recipe_text(space, trial.run.design, path.parent)
    longer = parse_space(text, path, overrides, space.tables)
    earlier = database.studies().get(name)
    if actors is not None:
        actors = parse_argument("--actors", actors, declared_settings(PipelineSettings)[ACTORS])
    elif ACTORS in longer.declarations and not space.program:
        if isinstance(earlier, RecordedStudy) and stored_trials(database, earlier):
            actors = earlier.fingerprint.get(f"parameters.{ACTORS}")
        elif cluster and longer.cores == 1:
            actors = _useful_actors(longer, database, stored)
    if actors is not None:
        longer = parse_space(text, path, overrides | {ACTORS: actors}, space.tables)
    if earlier and earlier.conflict(longer, stored_trials(database, earlier)):
        raise InputError(
            f"study '{name}' has another design, budget or number of actors; choose a new --name"
        )
    return run(longer, db=db, out=out, max_time=max_time, node=node, cluster=cluster, quiet=quiet)


def _useful_actors(space: Space, database: Database, study: RecordedStudy) -> int | None:
    """Returns `useful_actors` for `space`, at the speeds that `study` measured."""
    measured = load_measurements(database, [study], space, this_hardware())
    projection = SpaceProjection(space, measured, measured.node) if measured.jobs else None
    return useful_actors(space, projection.stage_seconds if projection else None)
