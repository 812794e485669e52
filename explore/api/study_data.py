"""Moved definitions."""

import contextlib
import json
import shlex
from pathlib import Path
from typing import Any


from engines.jobs import LEARNER_SETTINGS
from engines.settings import declared_settings
from explore.api.status import frames_of, study_status
from explore.errors import InputError
from explore.forecasting.full_space import price_of_grid, price_of_space
from explore.space.reader import parse_space
from explore.space.space import Space
from explore.store.database import Database
from explore.store.frames import RecordedFrames
from explore.store.queries import stored_trials
from explore.store.study import RecordedStudy
from explore.strategies import create_strategy
from reports.data import SPACE_FILE, Provenance, StrategyPick, StudyData

_GRID = "It takes every combination of the values in the file, with its usual number of repeats."
_NO_GRID = (
    "That needs each run's cost, and axes with few values, no gaps, and a complete trial for "
    "each value."
)


def load_study_data(
    database: Database, study: RecordedStudy, space: Space | None = None
) -> StudyData:
    """`space` is the study's, if it is at hand."""
    objective = study.section("objective")
    frames = frames_of(database, study, objective["opponent"])
    trials = frames.in_space(frames.trials).reset_index(drop=True)
    latest = trials[["trial", "attempt"]]
    if not (space or study.is_imported):
        with contextlib.suppress(InputError):
            space = stored_space(study)
    price, caveats = _price(database, frames, space)
    game: dict[str, Any] = {}
    if study.is_imported:
        learns = bool(trials.games_per_second.isna().all())
    else:
        learns = study.learns
        game = {"sides": study.spec.sides, "transfer_setting": study.spec.transfer_setting}
    unused = [f"evaluate.{key}" for key in LEARNER_SETTINGS if not learns]
    if study.program:
        own = (key for key in study.fingerprint if key.startswith(("evaluate.", "values.")))
        unused = ["rules_version", *own]
    settings = {
        key: f"{value:g}s" if key == "budget.time" else value
        for key, value in study.fingerprint.items()
        if value is not None and not key.startswith("parameters.") and key not in unused
    }
    return StudyData(
        name=study.name,
        axes=study.axes,
        fixed=study.fixed,
        settings=settings,
        **objective,
        status=study_status(frames),
        source=_source(study),
        trials=trials,
        checkpoints=frames.in_space(frames.checkpoints),
        matches=frames.matches,
        iterations=frames.iterations.merge(latest),
        origins=frames.origins.merge(latest),
        readings=frames.readings.merge(latest),
        ledger=frames.ledger,
        meters=frames.meters,
        timeline=frames.timeline,
        strategy=study.strategy,
        pick=_pick(database, study, space),
        spans=[*study.by_column(dict.fromkeys(study.space.get("spans", ())))],
        full_space=price,
        caveats=caveats,
        learns=learns,
        is_self_reported=study.program is not None,
        **game,
    )


def _pick(database: Database, study: RecordedStudy, space: Space | None) -> StrategyPick | None:
    if not (study.strategy and space):
        return None
    from explore.strategies.history import StoredHistory  # a grid has no need of its slow imports

    history = StoredHistory(space, database, study, stored_trials(database, study))
    pick = create_strategy(study.strategy, history, space.seed).pick()
    return pick and StrategyPick(
        study.by_column(history.designs[pick.design]), pick.strength, pick.interval
    )


def _price(
    database: Database, frames: RecordedFrames, space: Space | None
) -> tuple[dict[str, Any] | None, list[str]]:
    """Of the full space, and what a reader should know about it."""
    if frames.study.is_imported:
        if (price := price_of_grid(frames)) is None:
            return None, [_NO_GRID]
        return price, [_GRID] if frames.study.space["axes"] else []
    if space is None:
        return None, ["This version cannot read the study's space file."]
    if (price := price_of_space(database, frames, space)) is None:
        return None, ["That needs a complete trial. `explore forecast --probe` does not."]
    caveats = ["It includes the study's overhead so far.", *space.grid.range_caveats]
    has_fewer = (
        space.agent_spec.can_play and (frames.checkpoints.games < space.evaluation.games).any()
    )
    if has_fewer and not frames.study.strategy:
        caveats.append("Some trials played fewer games, under another strategy, and so cost less.")
    if space.evaluation.league_games:
        caveats.append("A league's games count only once they have been played.")
    if space.multiplier > 1:
        caveats.append(f"`explore forecast` also counts its multiplier of {space.multiplier:,}.")
    return price, caveats


def stored_space(study: RecordedStudy) -> Space:
    """As the study was last run."""
    overrides = study.space["overrides"] | {"name": json.dumps(study.name, ensure_ascii=False)}
    kept = {text: study.tables[label] for text, label in study.space.get("tables", {}).items()}
    return parse_space(study.space["text"], Path(SPACE_FILE), overrides, kept)


def _source(study: RecordedStudy) -> Provenance:
    def command(*words: str) -> str:
        return shlex.join(["python", "-m", "explore", *words, "--study", study.name])

    if source := study.space.get("imported"):
        renames = (f"--column={old}={new}" for old, new in source["columns"].items())
        file = "./" * source["file"].startswith("-") + source["file"]
        return Provenance([command("import", file, *renames), command("report")], None)
    settings = (pair for pair in study.space["overrides"].items() if pair[0] != "name")
    flags = (word for pair in settings for word in ("--set", "=".join(pair)))
    shipped = {
        each.default for each in declared_settings(study.spec.rule_settings).values() if each.layout
    }
    files = [text for text in study.space.get("tables", {}) if text not in shipped]
    files += ["the program that its command runs"] * bool(study.program)
    return Provenance([command("run", SPACE_FILE, *flags)], study.space["text"], files)
