"""Where the study's spend went, and the forecast for its whole space."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from measure.units import format_energy, format_number
from reports import answer, blocks, plotting
from reports.blocks import Block, Plot, Plots, ReportTable, Section, Text, percent
from reports.data import StudyData
from reports.findings import Findings

_OVERHEAD, _REDONE = "no trial (overhead)", "stopped, then redone"
_WASTED = ["failed", "pruned", _REDONE]


def section(findings: Findings) -> Section | None:
    study = findings.study
    if study.ledger.empty:
        return None
    ledger = _with_outcomes(study)
    outcomes, phases = _sums(ledger, "outcome"), _sums(ledger.dropna(subset="phase"), "phase")
    content: list[Block] = [Text(f"Spent: {answer.spend(findings).text} {_waste(outcomes)}")]
    if phases.node_hours.sum() > 0:
        caption = (
            "Node time by phase. Start-up, idle cores, probes and rating games belong to no trial."
        )
        content.append(
            Plots([Plot("phases", caption, partial(_draw, phases), 1.2 + 0.28 * len(phases))])
        )
        content.append(_table("phases", "By phase.", phases))
    else:
        content.append(Text("How the cost divides into phases is unknown."))
    content.append(_table("outcomes", "By how each trial ended.", outcomes))
    content.append(Text(f"The full space: {answer.full_space(findings).text}"))
    if study.full_space:
        content.append(_forecast(study))
    return Section("Cost", content)


def _with_outcomes(study: StudyData) -> pd.DataFrame:
    """An entry is split in two if a snapshot saved part of its work."""
    ledger, trials = study.ledger, study.trials.set_index("trial")
    outcomes = ledger.trial.map(trials.state).astype(object).fillna("no longer in the space")
    ledger = ledger.assign(outcome=outcomes.mask(ledger.trial.isna(), _OVERHEAD))
    lost = (ledger.lost_node_hours / ledger.node_hours).fillna(0).mask(outcomes == "failed", 0)
    parts = [(ledger, 1 - lost), (ledger.assign(outcome=_REDONE), lost)]
    return pd.concat(
        rows.assign(**rows[["node_hours", "energy_mwh"]].mul(share, axis=0))[share > 0]
        for rows, share in parts
    )


def _sums(ledger: pd.DataFrame, key: str) -> pd.DataFrame:
    groups = ledger.groupby(key)
    sums = groups[["node_hours", "energy_mwh"]].sum(skipna=False)
    sums = sums.assign(
        share=sums.node_hours / sums.node_hours.sum(skipna=False), trials=groups.trial.nunique()
    )
    return sums.sort_values("node_hours", ascending=False).reset_index()


def _waste(outcomes: pd.DataFrame) -> str:
    wasted = outcomes[outcomes.outcome.isin(_WASTED)]
    if wasted.empty:
        return "No trial failed, was pruned or had to be redone."
    hours, share = wasted[["node_hours", "share"]].sum(skipna=False)
    amount = "an unknown time" if pd.isna(hours) else f"{format_number(hours)} node-hours"
    return (
        "Attempts that failed, were pruned or were redone took "
        f"{amount}{f', or {percent(share)}' * pd.notna(share)}."
    )


def _table(name: str, caption: str, sums: pd.DataFrame) -> ReportTable:
    key = sums.columns[0]
    columns = [
        blocks.texts(key.capitalize(), sums[key]),
        blocks.numbers("Trials", sums.trials.where(sums.trials > 0), blocks.whole, ""),
        blocks.numbers("Node-hours", sums.node_hours),
        blocks.numbers("Share", sums.share, percent),
        blocks.numbers("Energy", sums.energy_mwh, format_energy),
    ]
    return ReportTable(name, caption, sums, columns)


def _forecast(study: StudyData) -> ReportTable:
    assert study.full_space
    units = {"node_hours": "node-hours", "node_years": "node-years", "energy_mwh": "MWh"}
    frame = pd.DataFrame(
        [
            (unit, *(study.full_space[f"{key}{end}"] for end in ("", "_low", "_high")))
            for key, unit in units.items()
        ],
        columns=["unit", "amount", "low", "high"],
    )
    columns = [blocks.texts("Unit", frame.unit), blocks.numbers("Amount", frame.amount)]
    if not study.full_space["is_complete"]:
        columns.append(blocks.ranges("90% interval", frame.low, frame.high, format_number))
    return ReportTable("forecast", "The cost of the full space.", frame, columns)


def _draw(phases: pd.DataFrame, axes: Axes) -> None:
    handles, labels = [], []
    for rows, label, colour in [
        (phases[phases.trials > 0], "trials", plotting.BLUE),
        (phases[phases.trials == 0], "overhead", plotting.ORANGE),
    ]:
        if len(rows):
            handles.append(axes.barh(rows.index, rows.node_hours, 0.7, color=colour))
            axes.bar_label(handles[-1], list(map(percent, rows.share)), padding=3, size=8.5)
            labels.append(label)
    plotting.cost_axis(axes, "node_hours", phases.node_hours, log=False)
    axes.set_yticks(phases.index, phases.phase)
    axes.set(
        xlabel="Cost (node-hours)",
        xlim=(0, 1.18 * phases.node_hours.max()),
        ylim=(len(phases) - 0.4, -0.6),
    )
    axes.tick_params(axis="y", length=0)
    plotting.title(axes, "Cost by phase")
    plotting.legend(axes, handles, labels)
