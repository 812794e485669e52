"""Learning curves, for each value of each axis."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from measure.anova import fit_main_effects
from measure.results import subsample
from measure.text import join_words
from reports import blocks, plotting
from reports.blocks import Plot, Plots, ReportTable, Section, Text, percent
from reports.effects import by_size
from reports.findings import Findings

_MOST_AXES, _MOST_CHECKPOINTS = 6, 12
_ALL = "all trials"


def section(findings: Findings) -> Section | None:
    rows = findings.pools.rows
    rows = rows[rows.trial.isin(findings.pools.finals.trial)].dropna(subset="checkpoint")
    if rows.checkpoint.nunique() < 2:
        return None
    across = next((c for c in ("train_seconds", "node_hours") if rows[c].notna().all()), None)
    curves = _curves(findings, rows, across or "checkpoint")
    if curves.empty:
        return None
    names = list(dict.fromkeys(curves.axis))
    plots = [
        Plot(
            f"curves-{number}",
            f"Learning curves {f'by {name}' if name else f'of {_ALL}'}.",
            partial(_draw, findings, curves, name, across),
            3.5,
        )
        for number, name in enumerate(names[:_MOST_AXES], 1)
    ]
    text = (
        "Each curve is a mean over the complete trials, with the other axes held level. The "
        "bands are 95% intervals."
    )
    if names[_MOST_AXES:]:
        text += f" Only the table has {join_words(names[_MOST_AXES:])}."
    columns = [
        blocks.texts("Axis", curves.axis),
        blocks.texts("Value", curves.value),
        blocks.numbers("Checkpoint", curves.checkpoint, str),
        blocks.numbers(findings.study.metric_words.capitalize(), curves["mean"], percent),
        blocks.ranges("95% interval", curves.low, curves.high, percent),
    ]
    data = curves.drop(columns="x") if across is None else curves.rename(columns={"x": across})
    table = ReportTable("curves", "The curves' points.", data, columns, is_folded=True)
    return Section("Learning curves", [Text(text), Plots(plots), table])


def _points(findings: Findings, latest: pd.DataFrame, across: str) -> Iterator[tuple[Any, ...]]:
    """At one checkpoint: each axis and value, and its x, its mean and the radius of that."""
    order, results = findings.designs.index.sort_values(), findings.results(latest)
    levels = {name: axis.codes[order.isin(latest.design)] for name, axis in findings.levels.items()}
    fit, xs = (
        fit_main_effects(levels, results),
        latest[across].astype(float).groupby(latest.design).mean(),
    )
    for name in by_size(findings):
        if effect := fit.effect((name,)):
            for code, mean, radius in zip(effect.cells[:, 0], *fit.level_means(name), strict=True):
                label, x = findings.levels[name].labels[code], xs[levels[name] == code].mean()
                yield name, label, x, mean, radius
    if not by_size(findings):
        yield "", _ALL, xs.mean(), *fit_main_effects({}, results).mean_and_radius()


def _curves(findings: Findings, rows: pd.DataFrame, across: str) -> pd.DataFrame:
    """A trial that skipped a checkpoint had nothing new to test, so its last result stands."""
    found = []
    for number in subsample(np.sort(rows.checkpoint.unique()), _MOST_CHECKPOINTS):
        latest = rows[rows.checkpoint <= number].drop_duplicates("trial", keep="last")
        found += [(number, *point) for point in _points(findings, latest, across)]
    curves = pd.DataFrame(found, columns=["checkpoint", "axis", "value", "x", "mean", "radius"])
    mean, radius = curves["mean"], curves.pop("radius").astype(float)
    curves = curves.assign(
        mean=mean.clip(0, 1), low=(mean - radius).clip(0, 1), high=(mean + radius).clip(0, 1)
    )
    lines = curves.groupby(["axis", "value"], sort=False).ngroup()
    return curves.iloc[np.argsort(lines, kind="stable")]


def _draw(
    findings: Findings, curves: pd.DataFrame, name: str, across: str | None, axes: Axes
) -> None:
    """If there are more values than colours, it takes those that end best."""
    axes.update_datalim([(curves.x.min(), curves.low.min()), (curves.x.max(), curves.high.max())])
    curves = curves[curves.axis == name]  # after that, so that all panels have one scale
    ends = curves.groupby("value", sort=False)["mean"].last()
    values = [value for value in ends.index if value in ends.nlargest(len(plotting.SERIES)).index]
    handles = []
    for value, (colour, marker) in zip(values, plotting.SERIES, strict=False):
        line = curves[curves.value == value]
        axes.fill_between(line.x, line.low, line.high, color=colour, alpha=0.13, linewidth=0)
        handles += axes.plot(line.x, line["mean"], f"{marker}-", color=colour, markersize=4)
    if across:
        plotting.cost_axis(axes, across, curves.x, log=False)
    else:
        axes.set_xlabel("Checkpoint (number)")
    axes.set_ylabel(plotting.strength_words(findings.study))
    axes.grid()
    plotting.as_percentages(axes.yaxis)
    best = f" (the best {len(values)})" * (len(values) < len(ends))
    plotting.title(axes, f"{name or 'Learning curve'}{best}")
    plotting.legend(axes, handles, values)
