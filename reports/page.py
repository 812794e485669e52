"""Writes sections as one self-contained HTML page, with each figure and table beside it."""

import base64
import gc
import hashlib
import io
import json
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import jinja2
from markupsafe import Markup

from measure.results import to_rows
from measure.text import write_csv
from reports.blocks import Attachment, PageSection, Plot, ReportTable, plots_in
from reports.plotting import WIDTH_INCHES, register_fonts, render

_PAGE = "report.html"
_MANIFEST = ".report-files.json"  # lists the files that the last report wrote
_TEMPLATES = Path(__file__).with_name("templates")
_MAX_RENDER_PROCESSES = 4
_forked_plots: list[Plot] = []  # in a forked process, so that the plots need not be picklable


def write_page(
    folder: Path,
    title: str,
    subtitle: str,
    sections: Sequence[PageSection],
    refresh_seconds: int | None = None,
) -> Path:
    """Writes a page of `sections` under a `title` and a `subtitle`, and returns the page's path.

    The page goes into `folder`, with its figures, tables and attachments. Each file is replaced
    whole. Files that only an earlier report wrote are removed. With `refresh_seconds`, the page
    reloads itself so often.
    """
    blocks = [block for section in sections for block in section.blocks]
    plots, images = plots_in(sections), {}
    with _render_in_background(plots) as figures:
        files = {each.name: each.text.encode() for each in blocks if isinstance(each, Attachment)}
        tables = (block for block in blocks if isinstance(block, ReportTable))
        files |= {f"tables/{table.name}.csv": _to_csv(table) for table in tables}
        for plot, formats in zip(plots, figures, strict=True):
            files |= {f"figures/{plot.name}.{suffix}": data for suffix, data in formats.items()}
            images[plot.name] = base64.b64encode(formats["svg"]).decode()
    files[_PAGE] = _to_html(title, subtitle, sections, images, refresh_seconds).encode()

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


def _to_html(
    title: str,
    subtitle: str,
    sections: Sequence[PageSection],
    images: dict[str, str],
    refresh_seconds: int | None,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    style, script = ((_TEMPLATES / f"page.{kind}").read_text("utf-8") for kind in ("css", "js"))
    return environment.get_template("page.html").render(
        title=title,
        subtitle=subtitle,
        sections=sections,
        images=images,
        refresh_seconds=refresh_seconds,
        width_inches=WIDTH_INCHES,
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        kind=lambda block: type(block).__name__,
    )


def _earlier_files(folder: Path) -> set[str]:
    """Returns the figures and tables that the last report wrote, and not a user's own there."""
    try:
        listed = set(json.loads((folder / _MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return set()
    present = (path for kind in ("figures", "tables") for path in folder.glob(f"{kind}/*"))
    return listed & {path.relative_to(folder).as_posix() for path in present}


@contextmanager
def _render_in_background(plots: Sequence[Plot]) -> Iterator[Iterator[dict[str, bytes]]]:
    """Gives each plot's files in order, drawn in forked processes where forking is safe."""
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    can_fork &= not multiprocessing.current_process().daemon
    cores = len(os.sched_getaffinity(0)) if can_fork else 1
    if (processes := min(cores, len(plots), _MAX_RENDER_PROCESSES)) < 2:
        yield map(render, plots)
        return
    register_fonts()  # once, for all the processes
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _init_fork, (plots,))
    try:
        yield pool.map(_render_forked, range(len(plots)))
    finally:
        pool.shutdown(cancel_futures=True)


def _init_fork(plots: Sequence[Plot]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    gc.freeze()  # a collection would copy all the parent's pages
    _forked_plots[:] = plots


def _render_forked(number: int) -> dict[str, bytes]:
    return render(_forked_plots[number])
