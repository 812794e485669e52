"""A study's report: its page, and the same findings as plain values."""

from pathlib import Path
from typing import Any

from measure.results import to_records
from measure.text import join_words, pluralize
from reports import effects, thrift
from reports.answer import answer
from reports.blocks import Plot, Plots, Section
from reports.data import StudyData
from reports.findings import Findings
from reports.goals import scaling
from reports.page import write_page
from reports.sections import SECTIONS

_STATES = ("complete", "failed", "pruned", "paused", "running")


def write_report(findings: Findings, folder: Path) -> Path:
    return write_page(
        folder, findings.study.name, progress_text(findings.study), _sections(findings)
    )


def report_plots(findings: Findings) -> list[Plot]:
    blocks = (block for section in _sections(findings) for block in section.blocks)
    return [plot for block in blocks if isinstance(block, Plots) for plot in block.plots]


def _sections(findings: Findings) -> list[Section]:
    return [section for build in SECTIONS if (section := build(findings))]


def progress_text(study: StudyData) -> str:
    status = study.status
    states = join_words([f"{status[state]:,} {state}" for state in _STATES if status[state]])
    kind = "An imported study" if study.is_imported else f"A study of {status['game']}"
    if study.is_adaptive:
        return f"{kind}, explored by {study.strategy}. Its runs: {states or 'none started'}."
    text = f"{kind}, with {pluralize(status['runs'], 'run')}: {states or 'none started'}."
    is_over = status["complete"] + status["failed"] + status["pruned"] >= status["runs"]
    return text + " It is not finished, so these findings may change." * (not is_over)


def report_json(findings: Findings) -> dict[str, Any]:
    """What `report --json` prints."""
    study = findings.study
    to_json_rows = {cost: findings.to_json_rows(findings.front(cost)) for cost in findings.fronts}
    cheapest = findings.cheapest("strength").dropna(subset="node_hours")
    return {
        **study.status,
        "objective": {"metric": study.metric, "opponent": study.opponent},
        "axes": list(study.axes),
        "answer": [
            {"topic": topic, "text": text, "items": list(items)}
            for topic, text, items in answer(findings)
        ],
        "best": findings.to_json_rows(findings.designs),
        "pick": thrift.pick_row(study),
        "is_self_reported": study.is_self_reported,
        "is_sure": findings.is_sure,
        "seed_spread": findings.pools.spread.basis.value,
        "target": findings.goals.target,
        "cheapest": next(iter(findings.to_json_rows(cheapest)), None),
        "pareto": to_json_rows.get("node_hours", []),
        "pareto_energy": to_json_rows.get("energy_mwh", []),
        "pareto_thinking": to_json_rows.get("think_seconds_per_move", []),
        "effects": effects.axis_rows(findings),
        "interactions": effects.pair_rows(findings),
        "by_side": to_records(findings.by_side),
        "transfer": to_records(findings.transfer),
        "regaining": findings.to_json_rows(findings.regaining.table),
        "habits": to_records(findings.habits),
        "features": to_records(findings.features),
        "ratings": ratings_json(findings),
        "cross_table": to_records(findings.league.cross_table) if findings.league else [],
        "scaling": scaling(findings),
        "full_space": study.full_space,
    }


def ratings_json(findings: Findings) -> list[dict[str, Any]]:
    rated = findings.league.ratings if findings.league else findings.ladder.table
    table = rated.rename(columns={"name": "agent"})
    columns = ["agent", "elo", "elo_low", "elo_high", "rests_on_sweep", "games"]
    return to_records(table[columns]) if len(table) > 1 else []
