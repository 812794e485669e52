"""Sections on the study's spend: what it had found as it spent, and where the cost went."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from measure.intervals import wilson_interval
from measure.results import distinct_share
from measure.units import format_energy, format_node_time, format_number
from reports import answer, blocks, plotting
from reports.blocks import Block, PageSection, Plot, Plots, ReportTable
from reports.data import StudyData, with_intervals
from reports.findings import Findings

_MAX_GRID_COST_DRAWN = 12  # times the spend; the full grid's cost is not drawn further off
_OVERHEAD, _REDONE = "no trial (overhead)", "stopped, then redone"
_WASTED_OUTCOMES = ["failed", "pruned", _REDONE]


def best_so_far_section(findings: Findings) -> PageSection | None:
    """Returns the best strength found against the study's spend, and what its strategy saved."""
    study = findings.study
    if study.timeline.trial.nunique() < 2 or (leaders := _successive_leaders(findings)).empty:
        return None
    text = (
        "The leader is the checkpoint whose interval has the highest low end. It is the best of "
        "many noisy results, so luck flatters it, and the intervals cover only its games. It is "
        "placed where its first games were played, with the overhead spread evenly."
    )
    if not study.is_rate:
        text = (
            "The leader is the checkpoint with the best result so far, so luck flatters it. Its "
            "interval is the spread between seeds. The overhead is spread evenly."
        )
    paragraphs = [statement.text for statement in answer.saving(study)]
    caption = "The best strength found, against all that the study had spent."
    plot = Plot("best-so-far", caption, partial(_draw_best_so_far, study, leaders))
    columns = [
        blocks.number_column("Node-hours (spent by the study)", leaders.study_node_hours),
        blocks.number_column("Trial", leaders.trial, str),
        blocks.number_column("Checkpoint", leaders.checkpoint, str),
        blocks.count_column("Games", leaders.games, ""),
        *blocks.strength_columns(study.metric_heading, leaders, study.format_strength),
    ]
    table = ReportTable("best-so-far", "Each change of leader.", leaders, columns, is_folded=True)
    return PageSection("What the spend bought", [*paragraphs, text, Plots([plot]), table])


def _successive_leaders(findings: Findings) -> pd.DataFrame:
    """Returns each checkpoint that took the lead, in order, with the study's spend by then.

    A rate's lead goes by the low end of its interval, so that a lucky few games do not take it.
    """
    study, standings = findings.study, findings.standings
    rows = findings.pooled.own_rows.merge(study.timeline).sort_values("study_node_hours")
    strengths = rows.strength.to_numpy(float)
    if study.is_rate or rows.empty:
        games = rows.games.to_numpy(float) * distinct_share(rows)
        low, high = wilson_interval(strengths * games, games)
    else:
        variances = standings.scale.seed_variance(standings.model, strengths, standings.end)
        low, high = standings.scale.interval(strengths, None, variances)
    rows = rows.assign(low=low, high=high)
    merits = rows.low if study.is_rate else study.sign * rows.strength
    columns = ["study_node_hours", "trial", "checkpoint", "games", "strength", "low", "high"]
    is_leader = merits > merits.cummax().shift(fill_value=-math.inf)
    return rows[is_leader][columns].reset_index(drop=True)


def _draw_best_so_far(study: StudyData, leaders: pd.DataFrame, axes: Axes) -> None:
    end = max(study.status["node_hours"], leaders.study_node_hours.max())
    steps = pd.concat([leaders, leaders.tail(1).assign(study_node_hours=end)])
    hours, colour = steps.study_node_hours, plotting.BLUE
    band = axes.fill_between(hours, steps.low, steps.high, step="post", color=colour, alpha=0.15)
    [line] = axes.step(hours, steps.strength, where="post", color=colour)
    legend = {"the leader": line, "its 95% interval": band}
    grid = study.full_space["node_hours"] if study.is_adaptive and study.full_space else None
    if grid and grid < _MAX_GRID_COST_DRAWN * end:
        legend["full grid, forecast"] = axes.axvline(grid, color=plotting.RED, linestyle="--")
        end = max(end, grid)
    plotting.set_cost_axis(axes, "node_hours", hours, log=False)
    axes.set(xlabel="Spent by the study (node-hours)", xlim=(0, 1.03 * end))
    plotting.set_strength_axis(axes, study)
    plotting.label_panel(axes, "Best strength found", legend)


def cost_section(findings: Findings) -> PageSection | None:
    """Returns the study's spend by phase and by outcome, and the forecast for its whole space."""
    study = findings.study
    if study.ledger.empty:
        return None
    ledger = _ledger_with_outcomes(study)
    outcomes, phases = _sum_by(ledger, "outcome"), _sum_by(ledger.dropna(subset="phase"), "phase")
    content: list[Block] = [f"Spent: {answer.spend(study).text} {_waste(outcomes)}"]
    if phases.node_hours.sum() > 0:
        caption = (
            "Node time by phase. Start-up, idle cores, probes and rating games belong to no trial."
        )
        plot = Plot("phases", caption, partial(_draw_phases, phases), 1.2 + 0.28 * len(phases))
        content += [Plots([plot]), _sums_table("phases", "By phase.", phases)]
    else:
        content.append("How the cost divides into phases is unknown.")
    content.append(_sums_table("outcomes", "By how each trial ended.", outcomes))
    content.append(f"The full space: {answer.full_space(study).text}")
    if study.full_space:
        content.append(_forecast_table(study.full_space))
    return PageSection("Cost", content)


def _ledger_with_outcomes(study: StudyData) -> pd.DataFrame:
    """Returns the ledger with each entry's `outcome`, split where a snapshot saved only part."""
    ledger, trials = study.ledger, study.trials.set_index("trial")
    states = ledger.trial.map(trials.state).astype(object).fillna("no longer in the space")
    states = states.mask(ledger.trial.isin(study.results.finals.index), "finals")
    ledger = ledger.assign(outcome=states.mask(ledger.trial.isna(), _OVERHEAD))
    lost = (ledger.lost_node_hours / ledger.node_hours).fillna(0).mask(states == "failed", 0)
    return pd.concat(
        rows.assign(**rows[["node_hours", "energy_mwh"]].mul(share, axis=0))[share > 0]
        for rows, share in [(ledger, 1 - lost), (ledger.assign(outcome=_REDONE), lost)]
    )


def _sum_by(ledger: pd.DataFrame, key: str) -> pd.DataFrame:
    groups = ledger.groupby(key)
    sums = groups[["node_hours", "energy_mwh"]].sum(skipna=False)
    shares = sums.node_hours / sums.node_hours.sum(skipna=False)
    sums = sums.assign(share=shares, trials=groups.trial.nunique())
    return sums.sort_values("node_hours", ascending=False).reset_index()


def _waste(outcomes: pd.DataFrame) -> str:
    if (wasted := outcomes[outcomes.outcome.isin(_WASTED_OUTCOMES)]).empty:
        return "No trial failed, was pruned or had to be redone."
    hours, share = wasted[["node_hours", "share"]].sum(skipna=False)
    amount = "an unknown time" if pd.isna(hours) else format_node_time(hours)
    if pd.notna(share):
        amount += f", or {share:.1%}"
    return f"Attempts that failed, were pruned or were redone took {amount}."


def _sums_table(name: str, caption: str, sums: pd.DataFrame) -> ReportTable:
    columns = [
        blocks.text_column(sums.columns[0].capitalize(), sums.iloc[:, 0]),
        blocks.count_column("Trials", sums.trials.where(sums.trials > 0), ""),
        blocks.number_column("Node-hours (in all)", sums.node_hours),
        blocks.number_column("Share", sums.share, blocks.format_percent),
        blocks.number_column("Energy", sums.energy_mwh, format_energy),
    ]
    return ReportTable(name, caption, sums, columns)


def _forecast_table(price: Mapping[str, Any]) -> ReportTable:
    units = {"node_hours": "node-hours", "node_years": "node-years", "energy_mwh": "MWh"}
    rows = [(unit, *(price[key] for key in with_intervals(cost))) for cost, unit in units.items()]
    frame = pd.DataFrame(rows, columns=["unit", "amount", "low", "high"])
    columns = [blocks.text_column("Unit", frame.unit), blocks.number_column("Amount", frame.amount)]
    if price["node_hours_low"] != price["node_hours_high"]:
        ends = frame.low, frame.high
        columns.append(blocks.interval_column(*ends, format_number, heading="90% interval"))
    return ReportTable("forecast", "The cost of the full space.", frame, columns)


def _draw_phases(phases: pd.DataFrame, axes: Axes) -> None:
    legend = {}
    for rows, label, colour in [
        (phases[phases.trials > 0], "trials", plotting.BLUE),
        (phases[phases.trials == 0], "overhead", plotting.ORANGE),
    ]:
        if len(rows):
            legend[label] = bars = axes.barh(rows.index, rows.node_hours, 0.7, color=colour)
            axes.bar_label(bars, [f"{share:.1%}" for share in rows.share], padding=3, size="small")
    plotting.set_cost_axis(axes, "node_hours", phases.node_hours, log=False)
    axes.set_yticks(phases.index, phases.phase)
    axes.set(xlabel="Cost (node-hours)", xlim=(0, 1.18 * phases.node_hours.max()))
    axes.set_ylim(len(phases) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    plotting.label_panel(axes, "Cost by phase", legend)
