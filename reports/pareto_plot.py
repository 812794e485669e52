"""Draws every checkpoint's strength against its cost, with the Pareto front."""

from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
_TRAINED, _FRONT, _UNTRAINED = "#0072B2", "#D55E00", "#8C8C8C"
_MAX_NAMED = 8  # the strongest points of the front are named below the plot
_LINE_INCHES = 0.19


def draw_pareto(
    checkpoints: pd.DataFrame,
    front: pd.DataFrame,
    axes: list[str],
    path: Path,
    *,
    study: str,
    metric: str,
    opponent: str,
) -> None:
    named = front.tail(_MAX_NAMED)
    key_inches = _LINE_INCHES * (len(named) + 1)
    figure = Figure(figsize=(9, 5 + key_inches), layout="constrained")
    plot, key = figure.subplots(2, height_ratios=[4.4, key_inches])
    _draw_points(plot, checkpoints, front, metric)
    _draw_key(key, named, axes, metric)
    for number, (cost, strength) in enumerate(zip(named.node_hours, named[metric], strict=True), 1):
        plot.plot(cost, strength, "o", color=_FRONT, markersize=11, clip_on=False, zorder=4)
        plot.text(
            cost,
            strength,
            str(number),
            color="white",
            size=7,
            weight="bold",
            ha="center",
            va="center_baseline",
            zorder=4,
        )

    plot.set_title(
        f"{study}: strength against cost, by checkpoint", loc="left", pad=30, parse_math=False
    )
    plot.set_xlabel("Cost of the trial so far, evaluation included (node-hours, log scale)")
    plot.set_ylabel(f"{metric.replace('_', ' ').capitalize()} against {opponent}")
    plot.set(xscale="log", ylim=(0, 1.02))
    low, high = plot.get_xlim()
    plot.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 1000 else (1,)))
    plot.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.3g}"))
    plot.xaxis.set_minor_formatter(NullFormatter())
    plot.yaxis.set_major_formatter(PercentFormatter(1))
    plot.spines[["top", "right"]].set_visible(False)
    plot.grid(alpha=0.25)
    plot.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, fontsize=9)
    figure.savefig(path, dpi=150)


def _draw_points(plot: Axes, checkpoints: pd.DataFrame, front: pd.DataFrame, metric: str) -> None:
    is_untrained = checkpoints.checkpoint == 0
    for rows, label, colour, marker in [
        (checkpoints[is_untrained], "untrained (checkpoint 0)", _UNTRAINED, "x"),
        (checkpoints[~is_untrained], "trained", _TRAINED, "o"),
    ]:
        plot.scatter(
            rows.node_hours,
            rows[metric],
            14,
            colour,
            marker=marker,
            alpha=0.5,
            linewidths=0.8,
            label=label,
        )
    plot.step(
        front.node_hours,
        front[metric],
        "o-",
        where="post",
        color=_FRONT,
        markersize=4,
        label="Pareto front",
    )
    if metric == "win_rate":
        plot.vlines(
            front.node_hours,
            front.win_rate_low,
            front.win_rate_high,
            _FRONT,
            linewidth=1,
            alpha=0.6,
            label="95% interval over games",
        )


def _draw_key(key: Axes, named: pd.DataFrame, axes: list[str], metric: str) -> None:
    columns = {
        "": [str(number + 1) for number in range(len(named))],
        metric: [f"{value:.0%}" for value in named[metric]],
    } | {
        name: ["" if pd.isna(value) else str(value).lower() for value in named[name]]
        for name in ["trial", "checkpoint", *axes]
    }
    widths = [2 + max(map(len, [name, *cells])) for name, cells in columns.items()]
    table = key.table(
        list(zip(*columns.values(), strict=True)),
        colLabels=list(columns),
        colWidths=[width / sum(widths) for width in widths],
        cellLoc="center",
        edges="open",
        bbox=(0, 0, 1, 1),  # type: ignore[arg-type]
    )
    table.auto_set_font_size(False)
    table.set_fontsize(min(8, 1000 / sum(widths)))
    for column in range(len(columns)):
        table[0, column].visible_edges = "B"
    key.axis("off")
