"""The colours, axes and labels that the figures have in common."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from measure.units import energy_unit
from reports.study import Study

# Okabe and Ito's palette, which colour-blind readers can tell apart. Shapes differ as well.
BLUE, RED, GREEN, ORANGE, PINK, SKY = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
)
INK, GREY, PALE = "#1A1A1A", "#8C8C8C", "#D0D0D0"
SERIES = tuple(zip((BLUE, RED, GREEN, PINK, ORANGE, SKY, INK), "os^DvPX", strict=True))
MANY = 1500  # marks; more are drawn as pixels, even in SVG and PDF


def shortened(text: str, most: int) -> str:
    """Keeps both ends, as names often differ at either."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def spaced(places: Sequence[float], gap: float, low: float, high: float) -> list[float]:
    """Moves labels, which are in rising order, apart until none overlaps."""
    moved = list(places)
    for number in range(len(moved)):
        moved[number] = max(moved[number], moved[number - 1] + gap if number else low)
    for number in reversed(range(len(moved))):
        moved[number] = min(moved[number], moved[number + 1] - gap if moved[number + 1 :] else high)
    return moved


def title(axes: Axes, text: str, pad: float = 8) -> None:
    axes.set_title(shortened(text, 44), pad=pad, y=1)


def legend(axes: Axes, handles: Sequence[Any], labels: Sequence[str]) -> None:
    """Below the panel, in as many columns as fit."""
    short = [shortened(label, 26) for label in labels]
    columns = max(1, min(len(short), 66 // (6 + max(map(len, short)))))
    axes.figure.legend(handles, short, loc="lower center", ncols=columns)


def strength_words(study: Study) -> str:
    return f"{study.metric_words.capitalize()} against {shortened(study.opponent, 20)} (%)"


def as_percentages(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(
        FuncFormatter(lambda rate, _: f"{round(100 * rate, 6) + 0:g}".replace("-", "−"))
    )


def cost_unit(cost: str, amounts: Any) -> tuple[str, float]:
    """An axis's label, and the size of its unit."""
    if cost == "energy_mwh":
        unit, size = energy_unit(float(np.median(amounts)))
        return f"Energy of a trial so far ({unit}", size
    return {
        "node_hours": ("Cost of a trial so far (node-hours", 1),
        "train_node_hours": ("Cost of training (node-hours", 1),
        "train_seconds": ("Training time (seconds", 1),
        "games_per_second": ("Speed (simulated games a second", 1),
        "joules_per_move": ("Energy (joules a move", 1),
        "think_seconds_per_move": ("Thinking time (ms a move", 1e-3),
    }[cost]


def cost_axis(axes: Axes, cost: str, amounts: Any, *, log: bool = True) -> None:
    """Makes x a cost, on a logarithmic scale if that suits the amounts."""
    (words, size), low, high = cost_unit(cost, amounts), np.min(amounts), np.max(amounts)
    if log := log and low > 0 and high > 3.5 * low:
        axes.set_xscale("log")
        steps = (1, 2, 5) if high < 30 * low else (1, 3) if high < 300 * low else (1,)
        axes.xaxis.set_major_locator(LogLocator(subs=steps, numticks=6 if steps == (1,) else 99))
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{round(x / size, 12) + 0:,.6g}"))
    axes.set_xlabel(f"{words}{', log scale' * bool(log)})")
