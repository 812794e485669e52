"""The best strength found, against the study's spend."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from reports import blocks, plotting, thrift
from reports.blocks import Plot, Plots, ReportTable, Section, Text, percent
from reports.data import StudyData
from reports.findings import Findings

_SHOWN_WITHIN = 12  # times the spend: the grid's cost is drawn if it is no further off


def section(findings: Findings) -> Section | None:
    study = findings.study
    if study.timeline.trial.nunique() < 2 or (leaders := thrift.leaders(study)).empty:
        return None
    words = (
        "The leader is the checkpoint whose interval has the highest low end. It is the best of "
        "many noisy results, so luck flatters it, and the intervals cover only its games. It is "
        "placed where its first games were played, with the overhead spread evenly."
    )
    columns = [
        blocks.numbers("Node-hours spent", leaders.study_node_hours),
        blocks.numbers("Trial", leaders.trial, str),
        blocks.numbers("Checkpoint", leaders.checkpoint, str),
        blocks.numbers("Games", leaders.games, blocks.whole),
        blocks.numbers(study.metric_words.capitalize(), leaders.strength, percent),
        blocks.ranges("95% interval", leaders.low, leaders.high, percent),
    ]
    caption = "The best strength found, against all that the study had spent."
    return Section(
        "What the spend bought",
        [
            *(Text(statement.text) for statement in thrift.saving(study)),
            Text(words),
            Plots([Plot("best-so-far", caption, partial(_draw, study, leaders))]),
            ReportTable("best-so-far", "Each change of leader.", leaders, columns, is_folded=True),
        ],
    )


def _draw(study: StudyData, leaders: pd.DataFrame, axes: Axes) -> None:
    spent = max(study.status["node_hours"], leaders.study_node_hours.max())
    steps = pd.concat([leaders, leaders.tail(1).assign(study_node_hours=spent)])
    hours, colour = steps.study_node_hours, plotting.BLUE
    band = axes.fill_between(hours, steps.low, steps.high, step="post", color=colour, alpha=0.15)
    (line,) = axes.step(hours, steps.strength, where="post", color=colour)
    handles, labels, end = [line, band], ["the leader", "its 95% interval"], spent
    whole = study.full_space["node_hours"] if study.is_adaptive and study.full_space else None
    if whole and whole < _SHOWN_WITHIN * spent:
        handles.append(axes.axvline(whole, color=plotting.RED, linestyle="--"))
        labels, end = [*labels, "full grid, forecast"], max(spent, whole)
    plotting.cost_axis(axes, "node_hours", hours, log=False)
    axes.set(xlabel="Spent by the study (node-hours)", xlim=(0, 1.03 * end))
    axes.set_ylabel(plotting.strength_words(study))
    plotting.as_percentages(axes.yaxis)
    plotting.title(axes, "Best strength found")
    plotting.legend(axes, handles, labels)
