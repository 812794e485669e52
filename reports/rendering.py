"""Turns a plot into SVG, PDF and PNG."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator
from matplotlib.transforms import Bbox

from reports import fonts
from reports.blocks import Plot
from reports.drawing import shortened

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
    "font.family": fonts.SANS,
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
    fonts.register()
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
        figure.text(*place, line, size=size, family=fonts.MONO, transform=inches)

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


def drawn(plot: Plot) -> Figure:
    with styled():
        return laid_out(plot)


def render(plot: Plot) -> dict[str, bytes]:
    """By suffix. None holds a date, so the same plot gives the same bytes."""
    figure, files = drawn(plot), {}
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
