"""`report`, `front` and `figures`: what follows from a study. They only read the database."""

import contextlib
import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

import reports.study
from engines.protocol import FOR_LEARNERS
from engines.settings import Setting, declared
from explore.errors import InputError, suggestion
from explore.flags import optional
from explore.forecasting.full_space import price_of_grid, price_of_space
from explore.space.reader import parse_space
from explore.space.space import Space
from explore.store.database import Database, Study
from explore.store.files import folder_name
from explore.store.frames import Frames
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, Location, make_folder, unwritable
from explore.store.trials import stored_trials
from explore.strategies import strategy_named
from explore.studies import describe, frames_of
from explore.values import parse_rate, parse_setting
from reports import comparison
from reports.findings import TARGET, Findings, Goals
from reports.page import write_page
from reports.pooling import COSTS
from reports.report import plots, progress, summary, write_report
from reports.study import SPACE_FILE, Choice, Source

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ELO = Setting(0.0, "", low=-10_000, high=10_000)
_GRID = "It takes every combination of the values in the file, with its usual number of repeats."
_NO_GRID = (
    "That needs each run's cost, and axes with few values, no gaps, and a complete trial for "
    "each value."
)


def report(
    *,
    db: Location = DEFAULT_DB,
    study: str | None = None,
    out: Location = DEFAULT_OUT,
    target: float | str = TARGET,
    target_elo: float | None = None,
    compare: Sequence[str] = (),
) -> dict[str, Any]:
    """Writes a study's page, figures and tables, and returns what `report --json` prints.

    With `compare`, it writes one page that puts those studies side by side.
    """
    elo = optional("--target-elo", target_elo, lambda text: parse_setting(text, _ELO))
    goals = Goals(optional("--target", target, parse_rate), elo)
    database, folder = Database(db), Path(out).expanduser()
    if compare:
        return _compare(database, [*filter(None, [study]), *compare], goals, folder)
    findings = Findings(gather(database, database.study(study)), goals)
    return summary(findings) | {"report": str(write(findings, folder))}


def front(
    cost: str = "node_hours", *, db: Location = DEFAULT_DB, study: str | None = None
) -> pd.DataFrame:
    """The Pareto front of strength against a cost, cheapest first, as in `report --json`."""
    if cost not in COSTS:
        raise InputError(f"there is no cost '{cost}'; {suggestion(str(cost), COSTS)}")
    database = Database(db)
    findings = Findings(gather(database, database.study(study)), Goals(TARGET, None))
    return findings.published(findings.front(cost), fixed=True).reset_index(drop=True)


def figures(
    *, db: Location = DEFAULT_DB, study: str | None = None, target: float | str = TARGET
) -> dict[str, "Figure"]:
    """The report's figures, by the names of their files. Nothing is written."""
    from reports.rendering import drawn

    database, goals = Database(db), Goals(optional("--target", target, parse_rate), None)
    findings = Findings(gather(database, database.study(study)), goals)
    return {plot.name: drawn(plot) for plot in plots(findings)}


def write(findings: Findings, out: Path) -> Path:
    make_folder(folder := out / folder_name(findings.study.name))
    try:
        return write_report(findings, folder)
    except OSError as error:
        raise unwritable(error.filename or folder, error) from None


def gather(database: Database, study: Study, space: Space | None = None) -> reports.study.Study:
    """`space` is the study's, if it is at hand."""
    objective = study.section("objective")
    frames = frames_of(database, study, objective["opponent"])
    trials = frames.inside(frames.trials).reset_index(drop=True)
    latest = trials[["trial", "attempt"]]
    if not (space or study.is_imported):
        with contextlib.suppress(InputError):
            space = space_of(study)
    price, caveats = _price(database, frames, space)
    game: dict[str, Any] = {}
    if study.is_imported:
        learns = bool(trials.games_per_second.isna().all())
    else:
        learns = study.learns
        game = {"sides": study.spec.sides, "transfer_setting": study.spec.transfer_setting}
    unused = [f"evaluate.{key}" for key in FOR_LEARNERS if not learns]
    if study.program:
        own = (key for key in study.fingerprint if key.startswith(("evaluate.", "values.")))
        unused = ["rules_version", *own]
    terms = {
        key: f"{value:g}s" if key == "budget.time" else value
        for key, value in study.fingerprint.items()
        if value is not None and not key.startswith("parameters.") and key not in unused
    }
    return reports.study.Study(
        name=study.name,
        axes=study.axes,
        fixed=study.fixed,
        terms=terms,
        **objective,
        status=describe(frames),
        source=_source(study),
        trials=trials,
        checkpoints=frames.inside(frames.checkpoints),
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


def _pick(database: Database, study: Study, space: Space | None) -> Choice | None:
    if not (study.strategy and space):
        return None
    from explore.strategies.live import StoredHistory  # a grid has no need of its slow imports

    history = StoredHistory(space, database, study, stored_trials(database, study))
    pick = strategy_named(study.strategy, history, space.seed).pick()
    return pick and Choice(
        study.by_column(history.designs[pick.design]), pick.strength, pick.interval
    )


def _price(
    database: Database, frames: Frames, space: Space | None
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
    caveats = ["It includes the study's overhead so far.", *space.grid.stand_ins]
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


def space_of(study: Study) -> Space:
    """As the study was last run."""
    overrides = study.space["overrides"] | {"name": json.dumps(study.name, ensure_ascii=False)}
    kept = {text: study.tables[label] for text, label in study.space.get("tables", {}).items()}
    return parse_space(study.space["text"], Path(SPACE_FILE), overrides, kept)


def _source(study: Study) -> Source:
    def command(*words: str) -> str:
        return shlex.join(["python", "-m", "explore", *words, "--study", study.name])

    if source := study.space.get("imported"):
        renames = (f"--column={old}={new}" for old, new in source["columns"].items())
        file = "./" * source["file"].startswith("-") + source["file"]
        return Source([command("import", file, *renames), command("report")], None)
    settings = (pair for pair in study.space["overrides"].items() if pair[0] != "name")
    flags = (word for pair in settings for word in ("--set", "=".join(pair)))
    shipped = {each.default for each in declared(study.spec.rule_settings).values() if each.layout}
    files = [text for text in study.space.get("tables", {}) if text not in shipped]
    files += ["the program that its command runs"] * bool(study.program)
    return Source([command("run", SPACE_FILE, *flags)], study.space["text"], files)


def _compare(database: Database, names: Sequence[str], goals: Goals, out: Path) -> dict[str, Any]:
    studies = {study.name: study for study in map(database.study, names)}
    if not 2 <= len(studies) <= comparison.MOST_STUDIES:
        raise InputError(f"--compare: name 2 to {comparison.MOST_STUDIES} different studies")
    found = [
        Findings(gather(database, study), goals, by_objective=True) for study in studies.values()
    ]
    # No study's folder has a dot in its name.
    make_folder(folder := out / f"compare.{folder_name('-vs-'.join(studies))}")
    subtitle = " ".join(f"{each.study.name}: {progress(each.study)}" for each in found)
    page = write_page(folder, " against ".join(studies), subtitle, comparison.sections(found))
    summaries = list(map(summary, found))
    return {
        "answer": [statement._asdict() for statement in comparison.verdicts(found)],
        "best": [row | {"study": each["study"]} for each in summaries for row in each["best"][:1]],
        "pareto": [row | {"study": each["study"]} for each in summaries for row in each["pareto"]],
        "studies": summaries,
        "report": str(page),
    }
