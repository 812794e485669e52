"""The colours, axes and labels that the figures have in common."""

import atexit
import io
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from fontTools import subset
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox

from measure.units import energy_unit
from reports.blocks import Plot
from reports.data import StudyData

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


def strength_words(study: StudyData) -> str:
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


# Small copies of matplotlib's DejaVu fonts, made once in a process.
#
# A PDF embeds the letters that it uses, and cutting them from a whole font takes longer than drawing
# the figure. A letter that a copy lacks falls back to the whole font.

SANS, MONO = (
    ["Report Sans", "DejaVu Sans", "sans-serif"],
    ["Report Mono", "DejaVu Sans Mono", "monospace"],
)
_LETTERS = "".join(map(chr, range(32, 127))) + "−…×"


@cache
def register() -> None:
    folder = Path(tempfile.mkdtemp(prefix="az-explore-fonts-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    options = subset.Options(hinting=False, notdef_outline=True)
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH", "kern"]
    for (name, whole, _), weight in [(SANS, 400), (SANS, 700), (MONO, 400)]:
        found = font_manager.findfont(font_manager.FontProperties(family=whole, weight=weight))
        path, cutter = folder / f"{name} {weight}.ttf", subset.Subsetter(options)
        with subset.load_font(found, options, dontLoadGlyphNames=True) as font:
            cutter.populate(text=_LETTERS)
            cutter.subset(font)
            font.save(path)
        entry = font_manager.FontEntry(str(path), name=name, weight=weight, size="scalable")
        font_manager.fontManager.ttflist.append(entry)


# Turns a plot into SVG, PDF and PNG.

INCHES_WIDE = 5.2
_DPI = 180
_MARGIN, _SLACK = 0.07, 0.2  # inches; the slack is for a label that ends at the panel's edge
_KEY_POINTS, _LETTER_WIDTH, _LINE_HEIGHT = 7, 0.602, 1.6  # the last two in font sizes
_FORMATS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 1}},
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
}
_STYLE: dict[str, Any] = {
    "font.size": 9.5,
    "font.family": SANS,
    "text.parse_math": False,  # a user's $ is a dollar
    "text.hinting": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "grid.color": "#E6E6E6",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "az-explore",
    "pdf.fonttype": 42,  # publishers refuse Type 3
}


class _Figure(Figure):
    """Keeps its style when it is saved later, and shows itself in a notebook with no pyplot."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with styled():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png", dpi=_DPI * 2 // 3)
        return file.getvalue()


@contextmanager
def styled() -> Iterator[None]:
    """Whatever the user's own settings for matplotlib."""
    register()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser has more fonts
        yield


def laid_out(plot: Plot) -> Figure:
    """Measures the labels once, and fits the panel between them. A key goes below all that.

    matplotlib's layout engines would measure them again for each format.
    """
    lines, size = _key_lines(plot.key)
    step = size * _LINE_HEIGHT / 72
    floor = len(lines) * step + _MARGIN * bool(lines)
    figure = _Figure((INCHES_WIDE, plot.inches_high + floor), dpi=_DPI)
    FigureCanvasAgg(figure)
    inches = figure.dpi_scale_trans
    for number, line in enumerate(reversed(lines)):
        place = _MARGIN, _MARGIN + number * step
        figure.text(*place, line, size=size, family=MONO, transform=inches)

    plot.draw(axes := figure.add_axes((0.15, 0.3, 0.8, 0.6)))
    for axis in (axes.xaxis, axes.yaxis):  # or the ticks might change with the panel's size
        low, high = sorted(axis.get_view_interval())
        axis.set_major_locator(
            FixedLocator([x for x in axis.get_majorticklocs() if low <= x <= high])
        )
    for legend in figure.legends:
        legend.set_bbox_to_anchor((0, floor, INCHES_WIDE, 1), inches)
        floor = legend.get_window_extent().y1 / _DPI
    whole = axes.get_tightbbox(for_layout_only=True)
    assert whole
    left, below, right, above = (
        np.abs(np.subtract(whole.extents, axes.bbox.extents)) / _DPI + _MARGIN
    )
    right = max(right, _SLACK)
    panel = Bbox.from_extents(
        left, floor + below, INCHES_WIDE - right, figure.get_figheight() - above
    )
    # The axes' labels keep their distance from the panel, and are not placed again.
    x_gap = axes.bbox.y0 - axes.xaxis.label.get_position()[1]
    y_gap = axes.bbox.x0 - axes.yaxis.label.get_position()[0]
    axes.set_position(panel.transformed(inches - figure.transFigure))
    axes.xaxis.set_label_coords(0.5, -x_gap / axes.bbox.height)
    axes.yaxis.set_label_coords(-y_gap / axes.bbox.width, 0.5)
    return figure


def draw_figure(plot: Plot) -> Figure:
    with styled():
        return laid_out(plot)


def render(plot: Plot) -> dict[str, bytes]:
    """By suffix. None holds a date, so the same plot gives the same bytes."""
    figure, files = draw_figure(plot), {}
    for suffix, options in _FORMATS.items():
        figure.savefig(file := io.BytesIO(), format=suffix, **options)
        files[suffix] = file.getvalue()
    return files


def _key_lines(rows: Sequence[Sequence[str]]) -> tuple[list[str], float]:
    """The table as lines of text, and the size in points at which they fit."""
    cells = [[shortened(cell, 18) for cell in row] for row in rows]
    widths = [1 + max(map(len, column)) for column in zip(*cells, strict=True)]
    room = 72 * (INCHES_WIDE - 2 * _MARGIN) / _LETTER_WIDTH
    lines = ["".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return lines, min(_KEY_POINTS, room / max(1, sum(widths)))
