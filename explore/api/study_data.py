"""Loads a stored study into the one record that `reports` works on."""

import contextlib
import shlex

from explore.api.status import study_status
from explore.errors import InputError
from explore.forecasting.full_space import price_full_space
from explore.space.space import Space
from explore.store.database import Database
from explore.store.frames import read_frames
from explore.store.queries import stored_trials
from explore.store.study import RecordedStudy, StoredStudy
from explore.strategies import create_strategy
from reports.data import SPACE_FILE, Provenance, StrategyPick, StudyData


def load_study_data(
    database: Database, study: StoredStudy, space: Space | None = None
) -> StudyData:
    """Reads all that a report needs to know of a study, recorded or imported.

    Args:
        database: The study's database.
        study: The study.
        space: The study's space, if it is at hand. Otherwise the stored space file is parsed.
    """
    objective = study.section("objective")
    frames = read_frames(database, study, objective["opponent"])
    if space is None:
        with contextlib.suppress(InputError):  # the report then does without it
            space = study.parse_space(SPACE_FILE)
    full_space, caveats = price_full_space(database, frames, space)
    arguments, space_text, files = study.reproduction(SPACE_FILE)
    commands = [["python", "-m", "explore", *each, "--study", study.name] for each in arguments]
    return StudyData(
        name=study.name,
        axes=study.axes,
        fixed=study.fixed,
        settings=study.settings,
        **objective,
        status=study_status(frames),
        source=Provenance(list(map(shlex.join, commands)), space_text, files),
        trials=frames.in_space(frames.trials).reset_index(drop=True),
        checkpoints=frames.in_space(frames.checkpoints),
        matches=frames.matches,
        iterations=frames.latest(frames.iterations),
        origins=frames.latest(frames.origins),
        readings=frames.latest(frames.readings),
        ledger=frames.ledger,
        meters=frames.meters,
        timeline=frames.timeline,
        strategy=study.strategy,
        pick=_strategy_pick(database, study, space),
        spans=study.continuous_axes,
        full_space=full_space,
        caveats=caveats,
        learns=frames.learns,
        is_self_reported=study.is_self_reported,
        sides=study.sides,
        transfer_setting=study.transfer_setting,
    )


def _strategy_pick(
    database: Database, study: StoredStudy, space: Space | None
) -> StrategyPick | None:
    """Returns the design that the study's adaptive strategy recommends, if there is one."""
    if not (study.strategy and space and isinstance(study, RecordedStudy)):
        return None
    from explore.strategies.history import StoredHistory  # a grid has no need of its slow imports

    history = StoredHistory(space, database, study, stored_trials(database, study))
    if (pick := create_strategy(study.strategy, history, space.seed).pick()) is None:
        return None
    return StrategyPick(study.by_column(history.designs[pick.design]), pick.strength, pick.interval)
