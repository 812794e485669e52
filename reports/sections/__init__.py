"""The sections of a study's page, in order. Each gives None if it has nothing to show."""

from collections.abc import Callable

from reports.answer import answer
from reports.blocks import Section, Statements
from reports.findings import Findings
from reports.sections import (
    costs,
    curves,
    diagnostics,
    effects,
    elo,
    fronts,
    league,
    learning,
    method,
    portrait,
    ranking,
    thrift,
    throughput,
    trials,
)

SECTIONS: tuple[Callable[[Findings], Section | None], ...] = (
    lambda findings: Section("The answer", [Statements(answer(findings))]),
    learning.regaining_section,
    league.section,
    ranking.section,
    throughput.section,
    portrait.section,
    fronts.section,
    effects.section,
    curves.section,
    learning.habits_section,
    learning.features_section,
    elo.section,
    thrift.section,
    costs.section,
    diagnostics.section,
    trials.section,
    method.section,
)
