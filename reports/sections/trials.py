"""The table of trials, and the diagnostics that open from each of its rows."""

from typing import Any

import numpy as np
import pandas as pd

from measure.results import subsample
from measure.units import format_energy
from reports import blocks
from reports.blocks import ReportTable, Section, percent
from reports.findings import Findings
from reports.sections.diagnostics import LOSSES

_DIAGNOSTICS = LOSSES | {
    "policy_entropy": "Policy entropy (nats)",
    "game_plies": "Length of a game (plies)",
    "draw_share": "Drawn games (share)",
    "overflow_share": "Moves outside the window (share)",
    "gate_score": "Score at the gate (share)",
}
_POINTS_IN_ALL, _FEWEST_EACH, _MOST_EACH = 60_000, 6, 60  # of a chart; the page must stay small


def section(findings: Findings) -> Section | None:
    study, trials = findings.study, findings.study.trials
    if trials.empty:
        return None
    signs = findings.symptoms
    found = ["; ".join(signs.columns[row]) for row in signs.to_numpy()]
    notes = [
        failure if isinstance(failure, str) else text
        for failure, text in zip(trials.failure, found, strict=True)
    ]
    columns = [
        blocks.numbers("Trial", trials.trial, str),
        blocks.texts("State", trials.state),
        blocks.numbers(study.metric_words.capitalize(), trials[study.metric], percent),
        *blocks.parameters(trials[list(study.axes)]),
        blocks.numbers("Repeat", trials.repeat, str),
        blocks.numbers("Games", trials.games, blocks.whole),
        blocks.numbers("Node-hours", trials.node_hours),
        blocks.numbers("Energy", trials.energy_mwh, format_energy),
        blocks.texts("Notes", notes),
    ]
    charts = _charts(findings)
    caption = f"Each trial's latest result against {study.opponent}. A heading sorts by its column."
    if charts:
        caption += " A trial's number opens its diagnostics."
    data = trials.assign(symptoms=found)
    return Section(
        "Trials", [ReportTable("trials", caption, data, columns, has_filter=True, charts=charts)]
    )


def _charts(findings: Findings) -> dict[str, Any] | None:
    """For each trial and group of charts: the x values, and then each chart's y values."""
    study, rows = findings.study, findings.pools.rows.dropna(subset="checkpoint")
    most = int(np.clip(_POINTS_IN_ALL // len(study.trials), _FEWEST_EACH, _MOST_EACH))
    kept = [name for name in _DIAGNOSTICS if study.iterations[name].fillna(0).any()]
    curves = _series(rows.assign(strength=100 * rows.strength), ["checkpoint", "strength"], most)
    losses = _series(study.iterations, ["iteration", *kept], most)
    groups = [
        {"across": "checkpoint", "titles": [f"{study.metric_words.capitalize()} (%)"]},
        {"across": "iteration", "titles": [_DIAGNOSTICS[name] for name in kept]},
    ]
    trials = {
        str(t): [curves.get(t, [[]]), losses.get(t, [[]])]
        for t in sorted(curves.keys() | losses.keys())
    }
    return {"groups": groups, "trials": trials} if trials else None


def _series(frame: pd.DataFrame, columns: list[str], most: int) -> dict[int, list[list[Any]]]:
    """By trial, evenly thinned, to three decimals."""
    values = frame[columns].to_numpy(float, na_value=np.nan).round(3)
    cells = np.where(np.isfinite(values), values, None)
    return {
        int(trial): cells[subsample(rows, most)].T.tolist()
        for trial, rows in frame.groupby("trial").indices.items()
    }
