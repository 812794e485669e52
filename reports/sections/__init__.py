"""The sections of a study's page, in order.

A section is a function from `Findings` to a `PageSection`, or to None if it has nothing to show. To
add one, write it in a module of this package and list it in `SECTIONS`.
"""

from collections.abc import Callable

from reports.blocks import PageSection
from reports.findings import Findings
from reports.sections import (
    costs,
    effects,
    learning,
    long_run,
    method,
    pareto,
    ranking,
    ratings,
    summary,
    trials,
)

SECTIONS: tuple[Callable[[Findings], PageSection | None], ...] = (
    summary.summary_section,
    learning.regaining_section,
    ratings.league_section,
    ranking.ranking_section,
    ranking.finals_section,
    ranking.throughput_section,
    ranking.by_side_section,
    pareto.pareto_section,
    effects.effects_section,
    learning.curves_section,
    long_run.long_run_section,
    learning.habits_section,
    learning.features_section,
    ratings.ladder_section,
    costs.best_so_far_section,
    costs.cost_section,
    trials.diagnostics_section,
    trials.trials_section,
    method.method_section,
)
