"""Turns a plot into SVG, PDF and PNG."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from reports import fonts
from reports.blocks import Plot
from reports.drawing import shortened

INCHES_WIDE = 5.2
_DPI = 200
_MARGIN, _SLACK = 0.07, 0.1  # inches; the slack is for a label that ends at the panel's edge
_KEY_POINTS, _LETTER_WIDTH, _LINE_HEIGHT = 7, 0.602, 1.6  # the last two in font sizes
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


class Drawn(NamedTuple):
    inline: bytes  # SVG, for the page
    files: dict[str, bytes]  # by suffix


@contextmanager
def styled() -> Iterator[None]:
    """Whatever the user's own settings for matplotlib."""
    fonts.register()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a browser has more fonts
        yield


def laid_out(plot: Plot) -> Figure:
    """Measures the labels once, and fits the panel between them.

    matplotlib's layout engines would measure them again for each format.
    """
    figure = Figure((INCHES_WIDE, plot.inches_high), dpi=_DPI)
    FigureCanvasAgg(figure)
    plot.draw(axes := figure.add_axes((0.15, 0.25, 0.8, 0.65)))
    inner, outer, page = axes.bbox, axes.get_tightbbox(for_layout_only=True), figure.bbox
    assert outer
    floor = max((legend.get_window_extent().y1 for legend in figure.legends), default=0)
    # Labels above and beside the panel are not moved by its size, so one pass is enough.
    panel = Bbox.from_extents(
        inner.x0 - outer.x0 + _MARGIN * _DPI,
        inner.y0 - outer.y0 + _MARGIN * _DPI + floor,
        page.x1 - max(outer.x1 - inner.x1, _SLACK * _DPI) - _MARGIN * _DPI,
        page.y1 - (outer.y1 - inner.y1) - _MARGIN * _DPI,
    )
    axes.set_position(panel.transformed(figure.transFigure.inverted()))
    return figure


def render(plot: Plot) -> Drawn:
    def saved(suffix: str, **options: Any) -> bytes:
        options |= {"pil_kwargs": {"compress_level": 3}} if suffix == "png" else {}
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(suffix)
        figure.savefig(file := io.BytesIO(), format=suffix, metadata=undated, **options)
        return file.getvalue()

    with styled():
        figure = laid_out(plot)
        inline = saved("svg")
        if plot.key:
            add_key(figure, plot.key)
        files = {
            "svg": saved("svg") if plot.key else inline,
            "pdf": saved("pdf"),
            "png": saved("png"),
        }
    return Drawn(inline, files)


def add_key(figure: Figure, rows: Sequence[Sequence[str]]) -> None:
    """Makes the figure taller, and writes a table in the new room below it."""
    cells = [[shortened(cell, 18) for cell in row] for row in rows]
    widths = [1 + max(map(len, column)) for column in zip(*cells, strict=True)]
    size = min(_KEY_POINTS, 72 * (INCHES_WIDE - 2 * _MARGIN) / _LETTER_WIDTH / sum(widths))
    line, before = size * _LINE_HEIGHT / 72, figure.get_figheight()
    room = _MARGIN + line * len(rows)
    figure.set_figheight(after := before + room)
    for axes in figure.axes:
        left, bottom, width, height = axes.get_position().bounds
        axes.set_position((left, (room + bottom * before) / after, width, height * before / after))
    for legend in figure.legends:
        legend.set_bbox_to_anchor((0, room / after, 1, before / after))
    for number, row in enumerate(reversed(cells)):
        text, place = "".join(map(str.ljust, row, widths)).rstrip(), _MARGIN + number * line
        figure.text(
            _MARGIN, place, text, size=size, family=fonts.MONO, transform=figure.dpi_scale_trans
        )
