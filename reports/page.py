"""Writes sections as one self-contained HTML page, and each figure and table beside it."""

import base64
import hashlib
import io
import json
import os
from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from measure.results import to_rows
from measure.text import write_csv
from reports import plotting
from reports.blocks import Attachment, Plots, ReportTable, Section
from reports.plotting import INCHES_WIDE, render
from reports.workers import mapped

PAGE = "report.html"
_MANIFEST = ".report-files.json"
_TEMPLATES = Path(__file__).with_name("templates")


def write_page(folder: Path, title: str, subtitle: str, sections: Sequence[Section]) -> Path:
    """Each file is replaced whole. Those that only an earlier report had are removed."""
    blocks = [block for section in sections for block in section.blocks]
    plots = [plot for block in blocks if isinstance(block, Plots) for plot in block.plots]
    if plots:
        plotting.register()  # once, for all who draw
    with mapped(render, plots) as drawings:
        files = {each.name: each.text.encode() for each in blocks if isinstance(each, Attachment)}
        files |= {
            f"tables/{each.name}.csv": _csv(each)
            for each in blocks
            if isinstance(each, ReportTable)
        }
        drawn = dict(zip((plot.name for plot in plots), drawings, strict=True))
    for name, formats in drawn.items():
        files |= {f"figures/{name}.{suffix}": data for suffix, data in formats.items()}
    images = {name: base64.b64encode(formats["svg"]).decode() for name, formats in drawn.items()}
    files[PAGE] = _html(title, subtitle, sections, images).encode()

    for name in _written_before(folder) - files.keys():
        (folder / name).unlink(missing_ok=True)
    for name, data in (files | {_MANIFEST: json.dumps(list(files)).encode()}).items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        draft.write_bytes(data)
        draft.replace(path)
    return folder / PAGE


def _csv(table: ReportTable) -> bytes:
    write_csv(text := io.StringIO(), table.data.columns, to_rows(table.data))
    return text.getvalue().encode()


def _written_before(folder: Path) -> set[str]:
    """Of the figures and tables that are there: a user may have put others among them."""
    try:
        listed = set(json.loads((folder / _MANIFEST).read_bytes()))
    except (OSError, ValueError, TypeError):
        return set()
    present = (path for kind in ("figures", "tables") for path in folder.glob(f"{kind}/*"))
    return listed & {path.relative_to(folder).as_posix() for path in present}


def _html(title: str, subtitle: str, sections: Sequence[Section], images: dict[str, str]) -> str:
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
        inches_wide=INCHES_WIDE,
        style=Markup(style),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        kind=lambda block: type(block).__name__,
    )
