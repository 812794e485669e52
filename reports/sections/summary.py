"""The section that a page opens with: a few key figures, and then the answer in words."""

from collections.abc import Iterator

from measure.text import pluralize
from measure.units import format_energy, format_node_time
from reports import answer
from reports.blocks import UNKNOWN, KeyFigure, KeyFigures, PageSection, Statements, format_whole
from reports.data import StudyData
from reports.findings import Findings

NODE_HOUR = "A node-hour is one whole machine for an hour, or half of it for two."


def summary_section(findings: Findings) -> PageSection:
    """Returns the recommendation, the spend and the price of the space, and then the answer."""
    study, statements = findings.study, answer.answer(findings)
    if study.commands and (flag := study.commands.db_flag):
        statements = [each._replace(text=each.text.replace(flag, " --db …")) for each in statements]
    figures = [*_recommendation(findings), _spent(study), _full_space(study)]
    return PageSection("The answer", [KeyFigures(figures, NODE_HOUR), Statements(statements)])


def _recommendation(findings: Findings) -> Iterator[KeyFigure]:
    if findings.designs.empty:
        yield KeyFigure("Build", "Nothing yet", "No trial is complete with a result.")
        return
    study, best = findings.study, findings.designs.iloc[0]
    sureness = "A sure winner among those tried." if findings.is_sure else "The best guess so far."
    if not findings.is_sure and (findings.recommendation or {}).get("is_settled"):
        sureness = "At or near the best of those tried."
    yield KeyFigure("Build", findings.label(best.name), sureness)
    if findings.league:
        value, low, high = map(format_whole, (best.elo, best.elo_low, best.elo_high))
        meaning = f"Elo over {findings.league.anchor}"
    else:
        value, low, high = map(study.format_strength, findings.standings.headline)
        meaning = f"{study.metric_label}{study.against}{findings.horizon_phrase}"
    yield KeyFigure("Expect", value, f"{meaning} (95% interval {low} to {high})")


def _spent(study: StudyData) -> KeyFigure:
    if study.ledger.empty:
        return KeyFigure("Spent", "Nothing yet", "")
    time, energy = answer.spent_amounts(study)
    return KeyFigure("Spent", time, f"and {energy}")


def _full_space(study: StudyData) -> KeyFigure:
    if (price := study.full_space) is None:
        return KeyFigure("The full space", UNKNOWN, "")
    basis = "which have been run" if price["is_complete"] else "as estimated"
    note = (
        f"and {format_energy(price['energy_mwh'])} for {pluralize(price['runs'], 'run')}, {basis}"
    )
    return KeyFigure("The full space", format_node_time(price["node_hours"]), note)
