"""`report`, `front` and `figures`: what follows from a study. They only read the database."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from engines.settings import Setting
from explore.api.study_data import load_study_data
from explore.errors import InputError, suggestion
from explore.store.artifacts import folder_name
from explore.store.database import Database
from explore.store.filesystem import make_folder, write_error
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, StrPath
from explore.units import parse_flag, parse_rate, parse_setting
from reports import comparison
from reports.findings import DEFAULT_TARGET, Findings, Goals
from reports.page import write_page
from reports.pooling import FRONT_COSTS
from reports.report import progress_text, report_json, report_plots, write_report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ELO = Setting(0.0, "", low=-10_000, high=10_000)


def report(
    *,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
    out: StrPath = DEFAULT_OUT,
    target: float | str = DEFAULT_TARGET,
    target_elo: float | None = None,
    compare: Sequence[str] = (),
) -> dict[str, Any]:
    """Writes a study's page, figures and tables, and returns what `report --json` prints.

    With `compare`, it writes one page that puts those studies side by side.
    """
    elo = parse_flag("--target-elo", target_elo, lambda text: parse_setting(text, _ELO))
    goals = Goals(parse_flag("--target", target, parse_rate), elo)
    database, folder = Database(db), Path(out).expanduser()
    if compare:
        return _compare(database, [*filter(None, [study]), *compare], goals, folder)
    findings = Findings(load_study_data(database, database.study(study)), goals)
    return report_json(findings) | {"report": str(write_study_report(findings, folder))}


def front(
    cost: str = "node_hours", *, db: StrPath = DEFAULT_DB, study: str | None = None
) -> pd.DataFrame:
    """The Pareto front of strength against a cost, cheapest first, as in `report --json`."""
    if cost not in FRONT_COSTS:
        raise InputError(f"there is no cost '{cost}'; {suggestion(str(cost), FRONT_COSTS)}")
    database = Database(db)
    findings = Findings(
        load_study_data(database, database.study(study)), Goals(DEFAULT_TARGET, None)
    )
    return findings.to_export(findings.front(cost), fixed=True).reset_index(drop=True)


def figures(
    *, db: StrPath = DEFAULT_DB, study: str | None = None, target: float | str = DEFAULT_TARGET
) -> dict[str, "Figure"]:
    """The report's figures, by the names of their files. Nothing is written."""
    from reports.plotting import draw_figure

    database, goals = Database(db), Goals(parse_flag("--target", target, parse_rate), None)
    findings = Findings(load_study_data(database, database.study(study)), goals)
    return {plot.name: draw_figure(plot) for plot in report_plots(findings)}


def write_study_report(findings: Findings, out: Path) -> Path:
    make_folder(folder := out / folder_name(findings.study.name))
    try:
        return write_report(findings, folder)
    except OSError as error:
        raise write_error(error.filename or folder, error) from None


def _compare(database: Database, names: Sequence[str], goals: Goals, out: Path) -> dict[str, Any]:
    studies = {study.name: study for study in map(database.study, names)}
    if not 2 <= len(studies) <= comparison.MAX_COMPARED_STUDIES:
        raise InputError(
            f"--compare: name 2 to {comparison.MAX_COMPARED_STUDIES} different studies"
        )
    found = [
        Findings(load_study_data(database, study), goals, by_objective=True)
        for study in studies.values()
    ]
    # No study's folder has a dot in its name.
    make_folder(folder := out / f"compare.{folder_name('-vs-'.join(studies))}")
    subtitle = " ".join(f"{each.study.name}: {progress_text(each.study)}" for each in found)
    page = write_page(folder, " against ".join(studies), subtitle, comparison.sections(found))
    summaries = list(map(report_json, found))
    return {
        "answer": [statement._asdict() for statement in comparison.verdicts(found)],
        "best": [row | {"study": each["study"]} for each in summaries for row in each["best"][:1]],
        "pareto": [row | {"study": each["study"]} for each in summaries for row in each["pareto"]],
        "studies": summaries,
        "report": str(page),
    }
