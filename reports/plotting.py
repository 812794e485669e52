"""What all figures share: their colours, axes and labels, and their layout and file formats.

A section's drawing function fills one panel, with the helpers in the first half of this module.
`draw_figure` and `render` then lay the panel out, whatever the user's own settings for matplotlib.
"""

import atexit
import io
import itertools
import shutil
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
import pandas as pd
from fontTools import subset
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike

from measure.units import energy_unit
from reports.blocks import Plot
from reports.data import StudyData

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, RED, GREEN = "#0072B2", "#D55E00", "#009E73"
ORANGE, PINK, SKY = "#E69F00", "#CC79A7", "#56B4E9"
INK, GREY, PALE = "#1A1A1A", "#8C8C8C", "#D0D0D0"
# The colour and the marker of each series.
SERIES = tuple(zip((BLUE, RED, GREEN, PINK, ORANGE, SKY, INK), "os^DvPX", strict=True))
MAX_VECTOR_MARKS = 1500  # more are drawn as pixels, even in SVG and PDF
WIDTH_INCHES, _FONT_POINTS = 5.2, 9.5
_COLUMN_INCHES, _COLUMN_FONT_POINTS = 3.3, 8  # for a column of a two-column paper

# By column: what a cost is called, its unit, and the size of that unit.
_COST_AXES = {
    "node_hours": ("Cost", "node-hours", 1),
    "train_node_hours": ("Cost of training", "node-hours", 1),
    "train_seconds": ("Training time", "seconds", 1),
    "games_per_second": ("Speed", "simulated games a second", 1),
    "joules_per_move": ("Energy", "joules a move", 1),
    "think_seconds_per_move": ("Thinking time", "ms a move", 1e-3),
}

_MAX_LINEAR_RATIO = 100  # of the highest strength to the lowest, on an axis that is not logarithmic
_DPI = 180
_MARGIN_INCHES = 0.07
_RIGHT_MARGIN_INCHES = 0.2  # for a tick's label that is centred on the panel's edge
_KEY_FONT_POINTS = 7
_SANS_WIDTH_EMS = 0.6  # of a letter, on the wide side
_MONO_WIDTH_EMS, _LINE_HEIGHT_EMS = 0.602, 1.6
_SANS = ["Report Sans", "DejaVu Sans", "sans-serif"]
_MONO = ["Report Mono", "DejaVu Sans Mono", "monospace"]
_SUBSET_LETTERS = "".join(map(chr, range(32, 127))) + "−…×"
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 1}},
    "svg": {"metadata": {"Date": None}},
    "pdf": {"metadata": {"CreationDate": None}},
}
_STYLE: dict[str, Any] = {
    "font.size": _FONT_POINTS,
    "font.family": _SANS,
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
    "legend.fontsize": "medium",
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "az-explore",
    "pdf.fonttype": 42,  # publishers refuse Type 3
}


def shorten(text: str, length: int) -> str:
    """Returns `text` cut to `length` in the middle, since names often differ at either end."""
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}…{text[len(text) - (length - 1) // 2 :]}"


def shorten_apart(texts: Iterable[str], length: int) -> list[str]:
    """Returns `texts` cut to `length`, such that those that differ still do."""
    texts, clashes = list(texts), defaultdict(list)
    for text in dict.fromkeys(texts):
        clashes[shorten(text, length)].append(text)
    labels, uses = {}, Counter[str]()
    for short, group in clashes.items():
        # What they share gives way to the part in which they differ.
        head, tail = _shared_length(group), _shared_length([text[::-1] for text in group])
        for text in group:
            label = short
            if len(group) > 1 and len(text) > length:
                own = shorten(text[head : len(text) - tail], length // 2)
                start = shorten(text[:head], (length - len(own) + 1) // 2)
                label = start + own + shorten(text[len(text) - tail :], length - len(start + own))
            uses[label] += 1
            if uses[label] > 1:
                label = f"{label[: length - 4]} ({uses[label]})"
            labels[text] = label
    return [labels[text] for text in texts]


def _shared_length(texts: Sequence[str]) -> int:
    """Returns the length of the start that all `texts` share."""
    places = zip(*texts, strict=False)
    return sum(1 for _ in itertools.takewhile(lambda letters: len(set(letters)) == 1, places))


def letters_across(axes: Axes) -> int:
    """Returns about how many letters fit across the figure of `axes`."""
    inches = axes.figure.bbox.width / axes.figure.dpi
    return int(72 * inches / (_SANS_WIDTH_EMS * matplotlib.rcParams["font.size"]))


def spread_apart(positions: Iterable[float], gap: float, low: float, high: float) -> list[float]:
    """Returns rising `positions` of labels, moved to be `gap` apart and within `low` and `high`."""
    moved = list(positions)
    for number in range(len(moved)):
        moved[number] = max(moved[number], moved[number - 1] + gap if number else low)
    for number in reversed(range(len(moved))):
        moved[number] = min(moved[number], moved[number + 1] - gap if moved[number + 1 :] else high)
    return moved


def label_panel(axes: Axes, title: str, legend: Mapping[str, Any], title_pad: float = 8) -> None:
    """Puts `title` above a panel, and below it a `legend` of matplotlib's handles by label."""
    axes.set_title(shorten(title, 44), pad=title_pad, y=1)
    if labels := shorten_apart(legend, 26):
        columns = max(1, min(len(labels), letters_across(axes) // (6 + max(map(len, labels)))))
        axes.figure.legend(list(legend.values()), labels, loc="lower center", ncols=columns)


def strength_label(study: StudyData) -> str:
    """Returns the label of an axis that shows the objective of `study`."""
    against = f" against {shorten(study.opponent, 20)}" if study.opponent else ""
    unit = "%" if study.is_rate else f"{'lower' if study.sign < 0 else 'higher'} is better"
    return f"{shorten(study.metric_heading, 24)}{against} ({unit})"


def use_strength_ticks(axis: Axis, study: StudyData) -> None:
    """Labels the ticks of `axis`, which holds the objective of `study` or differences of it."""
    if study.is_rate:
        use_percent_ticks(axis)
    else:
        axis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,.6g}".replace("-", "−")))


def set_strength_axis(axes: Axes, study: StudyData) -> None:
    """Makes the y axis the objective of `study`, with a grid. Call it after drawing."""
    low, high = axes.dataLim.intervaly
    if not study.is_rate and 0 < _MAX_LINEAR_RATIO * low < high:  # a run has diverged
        axes.set_yscale("log")
        axes.yaxis.set_minor_locator(NullLocator())
    axes.set_ylabel(strength_label(study))
    axes.grid()
    use_strength_ticks(axes.yaxis, study)


def use_percent_ticks(axis: Axis) -> None:
    """Labels the ticks of `axis`, which holds rates, in percent."""
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(
        FuncFormatter(lambda rate, _: f"{round(100 * rate, 6) + 0:g}".replace("-", "−"))
    )


def set_rate_axis(axes: Axes, label: str) -> None:
    """Makes the y axis a rate in percent, with this `label` and a grid."""
    axes.set_ylabel(label)
    axes.grid()
    use_percent_ticks(axes.yaxis)


def set_cost_axis(axes: Axes, cost: str, amounts: pd.Series, *, log: bool = True) -> None:
    """Makes the x axis the column `cost`. It is logarithmic if `log` is set and suits `amounts`."""
    if cost == "energy_mwh":
        name, unit, size = "Energy", *energy_unit(float(np.median(amounts)))
    else:
        name, unit, size = _COST_AXES[cost]
    low, high = np.min(amounts), np.max(amounts)
    if log and low > 0 and high > 3.5 * low:
        unit += ", log scale"
        axes.set_xscale("log")
        if high < 300 * low:
            # With fewer than two ticks in view, matplotlib would space its own evenly.
            steps = (1, 2, 3, 5) if high < 6 * low else (1, 2, 5) if high < 30 * low else (1, 3)
            axes.xaxis.set_major_locator(LogLocator(subs=steps, numticks=99))
        else:
            axes.xaxis.set_major_locator(LogLocator(subs=(1,), numticks=6))
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        has_long_labels = high < size / 100
        axes.xaxis.set_major_locator(MaxNLocator(3 if has_long_labels else 4, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{round(x / size, 12) + 0:,.6g}"))
    axes.set_xlabel(f"{name} ({unit})")


def draw_curve(
    axes: Axes, x: ArrayLike, y: ArrayLike, low: ArrayLike, high: ArrayLike, style: tuple[str, str]
) -> Line2D:
    """Draws a line with a band from `low` to `high`, in a `style` of `SERIES`, and returns it."""
    colour, marker = style
    axes.fill_between(x, low, high, color=colour, alpha=0.13, linewidth=0)
    return axes.plot(x, y, f"{marker}-", color=colour, markersize=4)[0]


class _StyledFigure(Figure):
    """A figure that keeps its style when it is saved later, and shows itself in a notebook."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with report_style():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png", dpi=_DPI * 2 // 3)
        return file.getvalue()


@cache
def register_fonts() -> None:
    """Gives matplotlib small copies of its DejaVu fonts, once in a process.

    A PDF embeds the letters that it uses, and cutting them from a whole font takes longer than
    drawing the figure. A letter that a copy lacks falls back to the whole font.
    """
    folder = Path(tempfile.mkdtemp(prefix="az-explore-fonts-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    options = subset.Options(hinting=False, notdef_outline=True)
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH", "kern"]
    for (name, family, _), weight in [(_SANS, 400), (_SANS, 700), (_MONO, 400)]:
        original = font_manager.findfont(font_manager.FontProperties(family=family, weight=weight))
        path, subsetter = folder / f"{name} {weight}.ttf", subset.Subsetter(options)
        with subset.load_font(original, options, dontLoadGlyphNames=True) as font:
            subsetter.populate(text=_SUBSET_LETTERS)
            subsetter.subset(font)
            font.save(path)
        entry = font_manager.FontEntry(str(path), name=name, weight=weight, size="scalable")
        font_manager.fontManager.ttflist.append(entry)


@contextmanager
def report_style() -> Iterator[None]:
    """Replaces the user's settings for matplotlib with the report's, inside a `with` block."""
    register_fonts()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser has more fonts
        yield


@report_style()
def draw_figure(plot: Plot) -> Figure:
    """Returns `plot` as a figure: from the top, its panel, its legend and its key."""
    lines, points = _key_lines(plot.key)
    line_inches = points * _LINE_HEIGHT_EMS / 72
    key_inches = len(lines) * line_inches + _MARGIN_INCHES if lines else 0
    figure = _StyledFigure((WIDTH_INCHES, plot.height_inches + key_inches), dpi=_DPI)
    FigureCanvasAgg(figure)
    for number, line in enumerate(reversed(lines)):
        position = _MARGIN_INCHES, _MARGIN_INCHES + number * line_inches
        figure.text(*position, line, size=points, family=_MONO, transform=figure.dpi_scale_trans)
    plot.draw(axes := figure.add_axes((0.15, 0.3, 0.8, 0.6)))
    _lay_out(figure, axes, key_inches)
    return figure


@report_style()
def draw_column_figure(plot: Plot) -> Figure:
    """Returns `plot` as wide as a paper's column, with neither its title nor its key."""
    height = plot.height_inches * _COLUMN_FONT_POINTS / _FONT_POINTS
    with matplotlib.rc_context({"font.size": _COLUMN_FONT_POINTS}):
        FigureCanvasAgg(figure := _StyledFigure((_COLUMN_INCHES, height), dpi=_DPI))
        plot.draw(axes := figure.add_axes((0.15, 0.3, 0.8, 0.6)))
        axes.set_title("", loc="left")
        axes.tick_params(labelsize=_COLUMN_FONT_POINTS)
        _lay_out(figure, axes, 0)
    return figure


class RenderedPlot(NamedTuple):
    """A plot's files, and where its data lie in them."""

    files: dict[str, bytes]  # by suffix
    # Shares of the figure without its key, from the top left: each named point's x and y,
    points: list[list[float]]
    panel: list[float]  # and the panel's left, top, right and bottom
    y_limits: list[float]  # the values at that top and bottom
    is_log: bool  # whether the y axis is
    column_pdf: bytes | None  # as `draw_column_figure` has it, if that was asked for


def render(plot: Plot, *, for_paper: bool = False) -> RenderedPlot:
    """Draws `plot` as PNG, SVG and PDF. The same plot always gives the same bytes."""
    figure, paper = draw_figure(plot), draw_column_figure(plot) if for_paper else None
    files = {suffix: _save(figure, suffix) for suffix in _SAVE_OPTIONS}
    axes, size = figure.axes[0], _DPI * np.array([WIDTH_INCHES, -plot.height_inches])

    def shares(pixels: np.ndarray) -> Any:
        return np.round((pixels - [0, figure.bbox.height]) / size, 4)

    (left, bottom), (right, top) = shares(axes.bbox.get_points()).tolist()
    xys = np.reshape([(point.x, point.y) for point in plot.points], (-1, 2))
    return RenderedPlot(
        files,
        shares(axes.transData.transform(xys)).tolist(),
        [left, top, right, bottom],
        [*map(float, axes.get_ylim()[::-1])],
        axes.get_yscale() == "log",
        _save(paper, "pdf") if paper else None,
    )


def _save(figure: Figure, suffix: str) -> bytes:
    figure.savefig(file := io.BytesIO(), format=suffix, **_SAVE_OPTIONS[suffix])
    return file.getvalue()


def _lay_out(figure: Figure, axes: Axes, bottom_inches: float) -> None:
    """Measures the labels once, and fits the panel between them, above `bottom_inches`.

    matplotlib's layout engines would measure them again for each format.
    """
    inches, width = figure.dpi_scale_trans, figure.get_figwidth()
    for axis in (axes.xaxis, axes.yaxis):  # fixes the ticks, which depend on the panel's size
        low, high = sorted(axis.get_view_interval())
        ticks = [tick for tick in axis.get_majorticklocs() if low <= tick <= high]
        axis.set_major_locator(FixedLocator(ticks))
    for legend in figure.legends:
        legend.set_bbox_to_anchor((0, bottom_inches, width, 1), inches)
        bottom_inches = legend.get_window_extent().y1 / _DPI
    with_labels = axes.get_tightbbox(for_layout_only=True)
    assert with_labels
    overhangs = np.abs(np.subtract(with_labels.extents, axes.bbox.extents)) / _DPI
    left, below, right, above = overhangs + _MARGIN_INCHES
    right, top = width - max(right, _RIGHT_MARGIN_INCHES), figure.get_figheight() - above
    panel = Bbox.from_extents(left, bottom_inches + below, right, top)
    # The axes' labels keep their distance from the panel, and are not placed again.
    x_gap = axes.bbox.y0 - axes.xaxis.label.get_position()[1]
    y_gap = axes.bbox.x0 - axes.yaxis.label.get_position()[0]
    axes.set_position(panel.transformed(inches - figure.transFigure))
    # A label that is wider than the panel is centred on the figure instead.
    is_wide = axes.xaxis.label.get_window_extent().width > axes.bbox.width
    middle = (figure.bbox.width / 2 - axes.bbox.x0) / axes.bbox.width if is_wide else 0.5
    axes.xaxis.set_label_coords(middle, -x_gap / axes.bbox.height)
    axes.yaxis.set_label_coords(-y_gap / axes.bbox.width, 0.5)


def _key_lines(rows: Sequence[Sequence[str]]) -> tuple[list[str], float]:
    """Returns a table as lines of text, and the size in points at which they fit."""
    columns = [shorten_apart(column, 18) for column in zip(*rows, strict=True)]
    cells, widths = zip(*columns, strict=True), [1 + max(map(len, each)) for each in columns]
    room = 72 * (WIDTH_INCHES - 2 * _MARGIN_INCHES) / _MONO_WIDTH_EMS
    lines = ["".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return lines, min(_KEY_FONT_POINTS, room / max(1, sum(widths)))
