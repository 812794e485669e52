"""Sections on single trials: why some failed or learned little, and the table of them all."""

import math
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from measure.results import subsample
from measure.text import format_list
from measure.units import format_energy
from reports import blocks, plotting
from reports.blocks import Block, PageSection, Plot, Plots, ReportTable, TableColumn
from reports.findings import Findings

# The labels of the columns of `iterations`. Losses have a figure, and all have a chart for a trial.
_LOSSES = {"policy_loss": "Policy loss (nats)", "value_loss": "Value loss (squared error)"}
_DIAGNOSTICS = _LOSSES | {
    "policy_entropy": "Policy entropy (nats)",
    "game_plies": "Length of a game (plies)",
    "draw_share": "Drawn games (share)",
    "overflow_share": "Moves outside the window (share)",
    "gate_score": "Score at the gate (share)",
}
_MAX_TRIALS_DRAWN, _MAX_FAILURES_LISTED = 240, 50
# A chart's points over all the trials, and for each. They are limited to keep the page small.
_TOTAL_CHART_POINTS, _MIN_CHART_POINTS, _MAX_CHART_POINTS = 60_000, 6, 60


def diagnostics_section(findings: Findings) -> PageSection | None:
    """Returns the trials' losses, their signs of trouble, and why any failed."""
    study, content = findings.study, list[Block]()
    strengths = findings.pooled.last_rows.set_index("trial").strength
    if (study.iterations.trial.value_counts() > 1).any():
        text = (
            "A loss is measured on the trial's own games, so a low one need not mean a strong "
            "player. The table of trials opens each one's diagnostics."
        )
        plots = []
        for loss in _LOSSES:
            label = loss.replace("_", " ")
            caption = f"Each trial's {label}, for up to {_MAX_TRIALS_DRAWN} trials."
            draw = partial(_draw_losses, study.iterations, strengths, loss)
            plots.append(Plot(loss.replace("_", "-"), caption, draw, 3.5))
        content += [text, Plots(plots)]
    if symptoms := {name: has[has].index for name, has in findings.symptoms.items() if has.any()}:
        frame = _count_trials("symptom", symptoms)
        frame["mean"] = [strengths.reindex(trials).mean() for trials in symptoms.values()]
        heading = f"Their mean {study.metric_label}"
        means = blocks.number_column(heading, frame["mean"], study.format_strength)
        columns = [*_count_columns(frame), means]
        content.append(ReportTable("symptoms", "Signs of trouble.", frame, columns))
    if len(failed := study.trials[study.trials.state == "failed"].set_index("trial")):
        failures = failed.groupby(failed.failure.fillna(blocks.UNKNOWN)).groups
        frame = _count_trials("failure", failures).sort_values("count", ascending=False)
        columns = _count_columns(frame.head(_MAX_FAILURES_LISTED))
        content.append(ReportTable("failures", "Why trials failed.", frame, columns))
    return PageSection("Diagnostics", content) if content else None


def _count_trials(key: str, trials: dict[str, pd.Index]) -> pd.DataFrame:
    rows = [(name, len(numbers), numbers.tolist()) for name, numbers in trials.items()]
    return pd.DataFrame(rows, columns=[key, "count", "trials"])


def _count_columns(counts: pd.DataFrame) -> list[TableColumn]:
    return [
        blocks.text_column(counts.columns[0].capitalize(), counts.iloc[:, 0]),
        blocks.count_column("Count", counts["count"]),
        blocks.text_column("Trials", counts.trials.map(format_list)),
    ]


def _draw_losses(iterations: pd.DataFrame, strengths: pd.Series, loss: str, axes: Axes) -> None:
    """Draws a loss for a sample of trials, and marks those whose final `strengths` are extreme."""
    rows_of, legend = iterations.groupby("trial").indices, {}
    values = iterations[["iteration", loss]].to_numpy(float)
    trials = np.random.default_rng(0).permutation(list(rows_of))[:_MAX_TRIALS_DRAWN]
    sampled = strengths.reindex(trials)
    is_best = (sampled >= strengths.quantile(0.9)) & (sampled > strengths.min())
    is_worst = (sampled <= strengths.quantile(0.1)) & (sampled < strengths.max())
    for is_chosen, label, colour, style in [
        (~is_best & ~is_worst, "other trials", plotting.PALE, "solid"),
        (is_worst, "weakest tenth", plotting.RED, "dashed"),
        (is_best, "strongest tenth", plotting.BLUE, "solid"),
    ]:
        if paths := [values[rows_of[trial]] for trial in trials[is_chosen]]:
            is_many = sum(map(len, paths)) > 10 * plotting.MAX_VECTOR_MARKS
            lines = LineCollection(paths, lw=0.8, rasterized=is_many, color=colour, linestyle=style)
            legend[label] = axes.add_collection(lines)
    axes.autoscale()
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(xlabel="Training so far (iterations)", ylabel=_LOSSES[loss])
    plotting.label_panel(axes, _LOSSES[loss].partition(" (")[0], legend)


def trials_section(findings: Findings) -> PageSection | None:
    """Returns the table of all trials, in which a trial's number opens its charts."""
    study, trials = findings.study, findings.study.trials
    if trials.empty:
        return None
    names = findings.symptoms.columns.tolist()
    symptoms = ["; ".join(compress(names, row)) for row in findings.symptoms.to_numpy().tolist()]
    notes = [
        failure if isinstance(failure, str) else signs
        for failure, signs in zip(trials.failure, symptoms, strict=True)
    ]
    data, noted = trials.assign(symptoms=symptoms), pd.Series(notes, trials.index)
    caption = f"Each trial's latest result{study.against}."
    if len(trials) > blocks.MAX_PAGE_ROWS:
        strongest = (study.sign * trials[study.metric].astype(float)).rank(
            method="first", ascending=False, na_option="bottom"
        )
        trials = trials[strongest <= blocks.MAX_PAGE_ROWS]
        caption += f" The strongest {len(trials):,} of {len(data):,}; the CSV file has all."
    columns = [
        blocks.number_column("Trial", trials.trial, str),
        blocks.text_column("State", trials.state),
        blocks.number_column(study.metric_heading, trials[study.metric], study.format_strength),
        *blocks.parameter_columns(trials[list(study.axes)]),
        blocks.number_column("Repeat", trials.repeat, str),
        blocks.count_column("Games", trials.games, blocks.UNKNOWN if study.is_rate else ""),
        blocks.number_column("Node-hours (whole trial)", trials.node_hours),
        blocks.number_column("Energy", trials.energy_mwh, format_energy),
        blocks.text_column("Notes", noted[trials.index]),
    ]
    text = "A heading sorts by its column."
    if charts := _charts(findings, trials.trial):
        text += " A trial's number opens its diagnostics."
    table = ReportTable("trials", caption, data, columns, has_filter=True, charts=charts)
    return PageSection("Trials", [text, table])


def _charts(findings: Findings, shown: pd.Series) -> dict[str, Any] | None:
    """Returns, for each `shown` trial and group of charts, the x values and each chart's y."""
    study, rows = findings.study, findings.pooled.rows.dropna(subset="checkpoint")
    limit = min(max(_TOTAL_CHART_POINTS // len(shown), _MIN_CHART_POINTS), _MAX_CHART_POINTS)
    names = [name for name in _DIAGNOSTICS if study.iterations[name].fillna(0).any()]
    factor, unit = (100, " (%)") if study.is_rate else (1, "")
    rows = rows.assign(strength=factor * rows.strength)[rows.trial.isin(shown)]
    iterations = study.iterations[study.iterations.trial.isin(shown)]
    curves = _series_by_trial(rows, ["checkpoint", "strength"], limit)
    losses = _series_by_trial(iterations, ["iteration", *names], limit)
    groups = [
        {"across": "checkpoint", "titles": [f"{study.metric_heading}{unit}"]},
        {"across": "iteration", "titles": [_DIAGNOSTICS[name] for name in names]},
    ]
    trials = {
        str(trial): [curves.get(trial, [[]]), losses.get(trial, [[]])]
        for trial in sorted(curves.keys() | losses.keys())
    }
    return {"groups": groups, "trials": trials} if trials else None


def _series_by_trial(rows: pd.DataFrame, columns: list[str], limit: int) -> dict[int, list[Any]]:
    """Returns each trial's values of each column: at most `limit` of them, and rounded."""
    values = rows[columns].to_numpy(float, copy=True, na_value=np.nan)
    sizes = np.abs(np.nan_to_num(values)).max(0, initial=0)
    for column, size in zip(values.T, sizes, strict=True):  # to three decimals, or four figures
        column[:] = column.round(max(3, 3 - math.floor(math.log10(size or 1))))
    cells = np.where(np.isfinite(values), values, None)
    return {
        int(trial): cells[subsample(own, limit)].T.tolist()
        for trial, own in rows.groupby("trial").indices.items()
    }
