"""Why trials failed or learned little: their errors, their symptoms and their losses."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from measure.text import format_list
from reports import blocks, plotting
from reports.blocks import Block, Plot, Plots, ReportTable, Section, Text, percent, whole
from reports.findings import Findings

LOSSES = {"policy_loss": "Policy loss (nats)", "value_loss": "Value loss (squared error)"}
_MOST_LINES, _MOST_FAILURES = 240, 50


def section(findings: Findings) -> Section | None:
    study, content = findings.study, list[Block]()
    if (study.iterations.trial.value_counts() > 1).any():
        plots = [
            Plot(
                loss.replace("_", "-"),
                f"Each trial's {loss.replace('_', ' ')}, for up to {_MOST_LINES} trials.",
                partial(_draw, findings, loss),
                3.5,
            )
            for loss in LOSSES
        ]
        text = (
            "A loss is measured on the trial's own games, so a low one need not mean a strong "
            "player. The table of trials opens each one's diagnostics."
        )
        content += [Text(text), Plots(plots)]
    signs, finals = findings.symptoms, findings.pools.finals.set_index("trial").strength
    if signs.any(axis=None):
        shown = {name: signs.index[has].tolist() for name, has in signs.items() if has.any()}
        frame = _groups("symptom", shown).assign(
            mean=[finals.reindex(each).mean() for each in shown.values()]
        )
        mean = blocks.numbers(f"Their mean {study.metric_words}", frame["mean"], percent)
        content.append(
            ReportTable("symptoms", "Signs of trouble.", frame, [*_columns(frame), mean])
        )
    if len(failed := study.trials[study.trials.state == "failed"]):
        reasons = failed.trial.groupby(failed.failure.fillna(blocks.UNKNOWN))
        frame = _groups("failure", {reason: trials.tolist() for reason, trials in reasons})
        frame = frame.sort_values("count", ascending=False)
        content.append(
            ReportTable(
                "failures", "Why trials failed.", frame, _columns(frame.head(_MOST_FAILURES))
            )
        )
    return Section("Diagnostics", content) if content else None


def _groups(heading: str, trials: dict[str, list[int]]) -> pd.DataFrame:
    rows = [(name, len(each), each) for name, each in trials.items()]
    return pd.DataFrame(rows, columns=[heading, "count", "trials"])


def _columns(groups: pd.DataFrame) -> list[blocks.Column]:
    return [
        blocks.texts(groups.columns[0].capitalize(), groups.iloc[:, 0]),
        blocks.numbers("Count", groups["count"], whole),
        blocks.texts("Trials", groups.trials.map(format_list)),
    ]


def _draw(findings: Findings, loss: str, axes: Axes) -> None:
    iterations, finals = (
        findings.study.iterations,
        findings.pools.finals.set_index("trial").strength,
    )
    members, values = (
        iterations.groupby("trial").indices,
        iterations[["iteration", loss]].to_numpy(float),
    )
    trials = np.random.default_rng(0).permutation(list(members))[:_MOST_LINES]
    ends = finals.reindex(trials)
    is_best = (ends >= finals.quantile(0.9)) & (ends > finals.min())
    is_worst = (ends <= finals.quantile(0.1)) & (ends < finals.max())
    handles, labels = [], []
    for chosen, label, colour, dashes in [
        (~is_best & ~is_worst, "other trials", plotting.PALE, "solid"),
        (is_worst, "weakest tenth", plotting.RED, "dashed"),
        (is_best, "strongest tenth", plotting.BLUE, "solid"),
    ]:
        if paths := [values[members[trial]] for trial in trials[chosen]]:
            is_many = sum(map(len, paths)) > 10 * plotting.MANY
            handles.append(
                axes.add_collection(
                    LineCollection(
                        paths, linewidth=0.8, rasterized=is_many, color=colour, linestyle=dashes
                    )
                )
            )
            labels.append(label)
    axes.autoscale()
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(xlabel="Training so far (iterations)", ylabel=LOSSES[loss])
    plotting.title(axes, LOSSES[loss].partition(" (")[0])
    plotting.legend(axes, handles, labels)
