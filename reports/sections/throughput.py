"""How fast a search player simulates games, and on what energy, beside its strength."""

from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from measure.text import format_value
from measure.units import format_number
from reports import blocks, plotting
from reports.blocks import Plot, Plots, ReportTable, Section, Text, percent, whole
from reports.findings import Findings

_LISTED = 300


def section(findings: Findings) -> Section | None:
    study, designs = findings.study, findings.designs
    if "games_per_second" not in designs:
        return None
    designs = designs.dropna(subset="games_per_second")
    designs = designs.sort_values("games_per_second", ascending=False)
    top = designs.head(_LISTED)
    speeds = findings.pools.speeds.games_per_second.agg(["min", "max"]).reindex(top.index)
    speeds = speeds.where(top.seeds > 1)
    columns = [
        *blocks.parameters(findings.pools.parameters.iloc[top.index]),
        blocks.numbers("Games a second", top.games_per_second, _rounded),
        blocks.ranges("Slowest to fastest seed", speeds["min"], speeds["max"], _rounded, ""),
        blocks.numbers("Joules a game", top.joules_per_game),
        blocks.numbers("Ms a move", 1000 * top.think_seconds_per_move),
        blocks.numbers(study.metric_words.capitalize(), top.strength, percent),
        blocks.ranges("95% interval", top.low, top.high, percent),
    ]
    text = (
        "A game here is one simulated game, from the position at hand to its end. The time and "
        "the energy are those of the player's own thinking, on one worker. A batch is filled "
        "from the "
        "decisions of one evaluation, so with few simulated games it stays below its size."
    )
    if study.status["energy_method"] != "measured":
        text += " Energy is not wholly read from a counter here, so joules follow from the time."
    caption = "Strength against simulated games a second, with 95% intervals."
    plot = Plot("throughput", caption, partial(_draw, findings, designs))
    table = ReportTable("throughput", "The fastest first.", findings.to_export(designs), columns)
    return Section("Simulated games", [Text(text), Plots([plot]), table])


def _rounded(speed: float) -> str:
    """To three figures: a timing is good for no more."""
    return whole(float(f"{speed:.3g}")) if speed >= 100 else format_number(speed)


def _draw(findings: Findings, designs: pd.DataFrame, axes: Axes) -> None:
    """The colours follow the first axis that has few enough values."""
    values = findings.pools.parameters.iloc[designs.index]
    name = next((n for n in values if 1 < values[n].nunique() <= len(plotting.SERIES)), None)
    labels = [f"{name}={format_value(value)}" for value in values[name]] if name else "design"
    groups = designs.assign(label=labels).groupby("label")
    handles = []
    for (_, rows), (colour, marker) in zip(groups, plotting.SERIES, strict=False):
        axes.vlines(rows.games_per_second, rows.low, rows.high, colour, linewidth=1, alpha=0.5)
        handles += axes.plot(rows.games_per_second, rows.strength, marker, color=colour, ms=4.5)
    plotting.cost_axis(axes, "games_per_second", designs.games_per_second)
    plotting.as_percentages(axes.yaxis)
    axes.set_ylabel(plotting.strength_words(findings.study))
    axes.grid()
    plotting.title(axes, "Strength against speed")
    plotting.legend(axes, handles, list(groups.groups))
