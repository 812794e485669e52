"""Writes sections as one self-contained HTML page, with each figure and table beside it."""

import base64
import gc
import hashlib
import io
import json
import multiprocessing
import os
import re
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup, escape

from measure import system
from measure.results import to_rows
from measure.text import write_csv
from reports.blocks import (
    Attachment,
    PageSection,
    Plot,
    ReportTable,
    TableColumn,
    plots_in,
    tables_in,
)
from reports.latex import latex_files
from reports.plotting import WIDTH_INCHES, RenderedPlot, register_fonts, render

_PAGE = "report.html"
_MANIFEST = ".report-files.json"  # lists the files that the last report wrote
_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = ("elements", "filter", "tables", "charts", "fronts")
_MEDIA_TYPES = {".pdf": "application/pdf", ".svg": "image/svg+xml", ".csv": "text/csv"}
_MAX_EMBEDDED_BYTES = 60_000  # of a file to download; the page only links to a larger one
# Our own commands and keys. A user's value that has backticks is left as it is.
_CODE = re.compile(r"`((?:explore |extrapolate |import |objective\.|none)[^`]*)`")
_MAX_RENDER_PROCESSES = 4
_forked_plots: list[Plot] = []  # in a forked process, so that the plots need not be picklable


class PageOptions(NamedTuple):
    """What a report may be asked for, beside its page."""

    latex: bool = False  # whether its tables and figures are also written for a paper
    refresh_seconds: int | None = None  # after which the page reloads itself


def write_page(
    folder: Path, title: str, subtitle: str, sections: Sequence[PageSection], options: PageOptions
) -> Path:
    """Writes a page of `sections` under a `title` and a `subtitle`, and returns the page's path.

    The page goes into `folder`, with its figures, tables and attachments. Each file is replaced
    whole. Files that only an earlier report wrote are removed, but LaTeX stays, for its paper.
    """
    blocks = [block for section in sections for block in section.blocks]
    plots, tables = plots_in(sections), tables_in(sections)
    with _render_in_background(plots, for_paper=options.latex) as figures:
        files = {each.name: each.text.encode() for each in blocks if isinstance(each, Attachment)}
        files |= {f"tables/{table.name}.csv": _to_csv(table) for table in tables}
        rendered = {plot.name: figure for plot, figure in zip(plots, figures, strict=True)}
    for name, figure in rendered.items():
        files |= {f"figures/{name}.{suffix}": data for suffix, data in figure.files.items()}
    html = _to_html(
        files, rendered, title=title, subtitle=subtitle, sections=sections, options=options
    )
    files[_PAGE] = html.encode()
    if options.latex:
        files |= latex_files(title, plots, rendered, tables)

    for name in _earlier_files(folder) - files.keys():
        (folder / name).unlink(missing_ok=True)
    for name, data in (files | {_MANIFEST: json.dumps(list(files)).encode()}).items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_name(f".{path.name}.{os.getpid()}")
        temporary.write_bytes(data)
        temporary.replace(path)
    return folder / _PAGE


def _to_csv(table: ReportTable) -> bytes:
    write_csv(text := io.StringIO(), table.data.columns, to_rows(table.data))
    return text.getvalue().encode()


def _to_html(files: dict[str, bytes], rendered: dict[str, RenderedPlot], **content: Any) -> str:
    """Returns the page of this `content`. It embeds the `files` that it shows or offers."""

    def data_address(name: str) -> str:
        encoded = base64.b64encode(files[name]).decode()
        return f"data:{_MEDIA_TYPES[Path(name).suffix]};base64,{encoded}"

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    script = "\n".join((_TEMPLATES / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    return environment.get_template("page.html").render(
        **content,
        width_inches=WIDTH_INCHES,
        style=Markup((_TEMPLATES / "page.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        kind=lambda block: type(block).__name__,
        prose=lambda text: Markup(_CODE.sub(r"<code>\1</code>", str(escape(text)))),
        data_address=data_address,
        link=lambda name: data_address(name) if len(files[name]) <= _MAX_EMBEDDED_BYTES else name,
        points_json=lambda plot: _points_json(plot, rendered[plot.name]),
        table_width=_table_width,
    )


def _points_json(plot: Plot, figure: RenderedPlot) -> dict[str, Any]:
    """Returns what `templates/fronts.js` needs to name the points of `plot`."""
    places = zip(figure.points, plot.points, strict=True)
    return {
        "points": [
            [*place, point.text] + ([point.y] if point.is_on_front else [])
            for place, point in places
        ],
        "target": plot.target and plot.target._asdict(),
        **{key: getattr(figure, key) for key in ("panel", "y_limits", "is_log")},
    }


def _table_width(columns: Sequence[TableColumn]) -> int:
    """Returns about how many letters wide a table is. Its headings wrap, and its cells do not."""
    return sum(2 + max(map(len, [*each.heading.split(), *each.cells])) for each in columns)


def _earlier_files(folder: Path) -> set[str]:
    """Returns the figures and tables that the last report wrote, and not a user's own there."""
    try:
        listed = set(json.loads((folder / _MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return set()
    present = (path for kind in ("figures", "tables") for path in folder.glob(f"{kind}/*"))
    return listed & {path.relative_to(folder).as_posix() for path in present}


@contextmanager
def _render_in_background(
    plots: Sequence[Plot], *, for_paper: bool
) -> Iterator[Iterator[RenderedPlot]]:
    """Gives each plot's files in order, drawn in forked processes where forking is safe."""
    can_fork = system.can_fork() and threading.active_count() == 1
    can_fork &= not multiprocessing.current_process().daemon
    cores = system.allowed_cores() if can_fork else 1
    if (processes := min(cores, len(plots), _MAX_RENDER_PROCESSES)) < 2:
        yield map(partial(render, for_paper=for_paper), plots)
        return
    register_fonts()  # once, for all the processes
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _init_fork, (plots,))
    try:
        yield pool.map(partial(_render_forked, for_paper=for_paper), range(len(plots)))
    finally:
        pool.shutdown(cancel_futures=True)


def _init_fork(plots: Sequence[Plot]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    gc.freeze()  # a collection would copy all the parent's pages
    _forked_plots[:] = plots


def _render_forked(number: int, *, for_paper: bool) -> RenderedPlot:
    return render(_forked_plots[number], for_paper=for_paper)
