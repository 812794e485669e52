"""A study's report: its page, its figures, and the same findings as JSON."""

from pathlib import Path
from typing import Any

from measure.results import to_records
from measure.text import join_words, pluralize
from reports.answer import answer, tried_share
from reports.blocks import PageSection, Plot, plots_in
from reports.cost_statement import cost_statement
from reports.data import StudyData, with_intervals
from reports.findings import Findings
from reports.long_run import scaling_json
from reports.page import PageOptions, write_page
from reports.sections import SECTIONS

_TRIAL_STATES = ("complete", "failed", "pruned", "paused", "running")


def write_report(findings: Findings, folder: Path, options: PageOptions) -> Path:
    """Writes the page of `findings` with its files, as `write_page` does, and returns its path."""
    study = findings.study
    return write_page(folder, study.name, progress_text(study), _sections(findings), options)


def report_plots(findings: Findings) -> list[Plot]:
    """Returns the plots of the page of `findings`, which are not drawn yet."""
    return plots_in(_sections(findings))


def _sections(findings: Findings) -> list[PageSection]:
    return [section for build in SECTIONS if (section := build(findings))]


def progress_text(study: StudyData) -> str:
    """Returns the page's subtitle, which says what `study` is and how far it has got."""
    status = study.status
    states = [f"{status[state]:,} {state}" for state in _TRIAL_STATES if status[state]]
    counts = join_words(states) or "none started"
    subject = "An imported study" if study.is_imported else f"A study of {status['game']}"
    if study.is_imported and study.full_space and not study.full_space["is_complete"]:
        subject += f" of {tried_share(study)}"
    if study.is_adaptive:
        return f"{subject}, explored by {study.strategy}. Its runs: {counts}."
    text = f"{subject}, with {pluralize(status['runs'], 'run')}: {counts}."
    if status["complete"] + status["failed"] + status["pruned"] < status["runs"]:
        text += " It is not finished, so these findings may change."
    return text


def report_json(findings: Findings) -> dict[str, Any]:
    """Returns `findings` as `report --json` prints them."""
    study, rows = findings.study, findings.to_json_rows
    fronts = {cost: rows(findings.front(cost)) for cost in findings.fronts}
    cheapest = findings.cheapest("strength").dropna(subset="node_hours")
    return {
        **study.status,
        "objective": study.objective_json(),
        "axes": list(study.axes),
        "answer": [each.as_json() for each in answer(findings)],
        "best": rows(findings.designs),
        "pick": _pick_json(findings),
        "recommendation": findings.recommendation,
        "playoff": findings.playoff,
        "horizon": findings.standings.horizon,
        "is_self_reported": study.is_self_reported,
        "is_sure": findings.is_sure,
        "seed_spread": findings.pooled.seed_spread.value,
        "target": findings.goals.target,
        "cheapest": next(iter(rows(cheapest)), None),
        "pareto": fronts.get("node_hours", []),
        "pareto_energy": fronts.get("energy_mwh", []),
        "pareto_thinking": fronts.get("think_seconds_per_move", []),
        "effects": findings.effects.axis_rows(),
        "interactions": findings.effects.pair_rows(),
        "by_side": to_records(findings.by_side),
        "transfer": to_records(findings.transfer),
        "regaining": rows(findings.regaining.table),
        "habits": to_records(findings.habits),
        "features": to_records(findings.features),
        "ratings": ratings_json(findings),
        "cross_table": to_records(findings.league.cross_table) if findings.league else [],
        "scaling": scaling_json(findings),
        "cost_statement": cost_statement(findings.study),
        "full_space": study.full_space,
    }


def ratings_json(findings: Findings) -> list[dict[str, Any]]:
    """Returns the ratings of the league of `findings`, or else of its ladder, best first."""
    ratings = (findings.league or findings.ladder).ratings
    return to_records(ratings.rename(columns={"name": "agent"})) if len(ratings) > 1 else []


def _pick_json(findings: Findings) -> dict[str, Any] | None:
    if not (findings.study.is_adaptive and (found := findings.recommendation)):
        return None
    keys = zip(with_intervals("strength"), with_intervals("expected"), strict=True)
    parameters = findings.parameters(findings.designs.index[0])
    pick = {"strategy": findings.study.strategy, "parameters": parameters}
    return pick | {key: found[name] for key, name in keys}
