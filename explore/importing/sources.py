"""Reads the sources that are no CSV file: a workbook, Optuna's database and Ray Tune's folders."""

import ast
import csv
import datetime
import io
import itertools
import json
import math
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote

from explore.errors import InputError, suggestion
from explore.importing import sheet as sheets
from explore.importing.formats import TableFormat
from explore.importing.sheet import HeaderTest, Sheet, SheetRow
from explore.space.document import read_bytes
from measure.text import format_list

_SQLITE_MAGIC = b"SQLite format 3\0"
_MAX_UNPACKED_BYTES = 8 * sheets.MAX_BYTES  # of a workbook
_RAY_LOG, _RAY_PARAMETERS, _RAY_ERROR = "progress.csv", "params.json", "error.txt"


def read_sheet(
    path: Path, is_header: HeaderTest, encoding: str | None, source: str | None, study: str
) -> Sheet:
    """Reads the table at `path`, of whichever kind it is.

    `source` names the worksheet or Optuna study to read. Without it, a database of several gives
    the one that has the name of our new `study`.
    """
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: this spreadsheet's format is not read; save it as .xlsx or CSV")
    if suffix in (".xlsx", ".xlsm"):
        return _read_workbook(path, is_header, source)
    if _starts_with(path, _SQLITE_MAGIC):
        return _read_optuna(path, source, study)
    if source is not None:
        raise InputError(f"--source: {path} is no workbook or Optuna database")
    if path.is_dir():
        return _read_ray_trials(path, sorted(each.parent for each in path.rglob(_RAY_PARAMETERS)))
    if path.name == _RAY_LOG and path.with_name(_RAY_PARAMETERS).is_file():
        return _read_ray_trials(path, [path.parent])
    return sheets.read_csv(path, is_header, encoding)


def with_nested_columns(sheet: Sheet, tool: TableFormat) -> Sheet:
    """Returns `sheet` with a column for each key in those that the `tool` fills with dicts."""
    headings = sheet.header.cells
    if not any(heading.lower() in tool.nested for heading in headings):
        return sheet
    records = []
    for number, cells in sheet.rows:
        record: dict[str, Any] = {}
        for heading, cell in zip(headings, cells, strict=True):
            if prefix := tool.nested.get(heading.lower()):
                where = f"{sheets.row_location(sheet.path, number)}: {heading}"
                record |= _flattened(_parse_dict(cell, where), prefix, ".")
            else:
                record[heading] = cell
        records.append(record)
    expanded = _sheet_of(sheet.path, records)
    rows = [
        new._replace(number=old.number) for new, old in zip(expanded.rows, sheet.rows, strict=True)
    ]
    return sheet._replace(header=expanded.header, rows=rows)


def _starts_with(path: Path, magic: bytes) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    try:
        with path.open("rb") as file:
            return file.read(len(magic)) == magic
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def _choose(path: Path, names: list[str], source: str | None, kinds: str) -> str:
    """Returns the `source` among the `names` of the file's `kinds`, or else the only one."""
    if source is None and len(names) > 1:
        raise InputError(f"{path}: choose one of its {kinds} with --source: {format_list(names)}")
    if source is not None and source not in names:
        raise InputError(f"--source: {path} has no '{source}'; {suggestion(source, names)}")
    return names[0] if source is None else source


def _sheet_of(path: Path, records: list[dict[str, Any]]) -> Sheet:
    """Returns a sheet with a row for each of `records`, which map headings to values."""
    if len(records) > sheets.MAX_ROWS:
        raise sheets.too_many_rows(path)
    headings = list(dict.fromkeys(itertools.chain.from_iterable(records)))
    if len(headings) > sheets.MAX_COLUMNS:
        raise InputError(f"{path}: more than the limit of {sheets.MAX_COLUMNS:,} columns")
    rows = [
        SheetRow(number, [_cell_text(record.get(heading)) for heading in headings])
        for number, record in enumerate(records, 2)
    ]
    return Sheet(path, SheetRow(1, list(map(sheets.clean_cell, headings))), rows, [])


def _cell_text(value: Any) -> str:
    if isinstance(value, datetime.timedelta):
        return f"{value.total_seconds()}s"
    if isinstance(value, list | dict):
        return json.dumps(value, separators=(",", ":"), default=str)
    return "" if value is None else sheets.clean_cell(str(value))


def _flattened(values: Mapping[Any, Any], prefix: str, separator: str) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{key}{separator}", separator)
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _parse_dict(cell: str, where: str) -> Mapping[Any, Any]:
    """Parses a dict as Python prints it, in which `nan` and `inf` are bare names."""

    class NamesAsText(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.Constant:
            return ast.Constant(float(node.id) if node.id in ("nan", "inf") else node.id)

    try:
        value = ast.literal_eval(NamesAsText().visit(ast.parse(cell or "{}", mode="eval")))
    except (SyntaxError, ValueError, TypeError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise InputError(f"{where}: this is not a dict of plain values")
    return value


# Workbooks


def _read_workbook(path: Path, is_header: HeaderTest, source: str | None) -> Sheet:

    import openpyxl  # slow to import

    data = io.BytesIO(read_bytes(path, sheets.MAX_BYTES))
    try:
        if sum(each.file_size for each in zipfile.ZipFile(data).infolist()) > _MAX_UNPACKED_BYTES:
            raise InputError(
                f"{path}: unpacked, it is over the limit of {_MAX_UNPACKED_BYTES >> 20} MiB"
            )
        with (
            warnings.catch_warnings(action="ignore"),  # of styles and extensions that it lacks
            closing(openpyxl.load_workbook(data, read_only=True, data_only=True)) as book,
        ):
            return _read_worksheet(path, book, is_header, source)
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"{path}: this is no workbook, or it is damaged: {error}") from None


def _read_worksheet(path: Path, book: Any, is_header: HeaderTest, source: str | None) -> Sheet:
    headers = {}
    for page in book.worksheets:
        page.reset_dimensions()  # some programs state a wrong size
        top = itertools.islice(_worksheet_rows(page, set()), sheets.MAX_HEADER_ROW)
        if found := [row for row in top if is_header(row.cells)]:
            headers[page.title] = max(found, key=sheets.width)
    if not headers:
        raise sheets.no_header(path)
    title, numeric = _choose(path, list(headers), source, "worksheets"), set[int]()
    header = headers[title]
    padded = (
        SheetRow(number, cells + [""] * (len(header.cells) - len(cells)))
        for number, cells in itertools.islice(_worksheet_rows(book[title], numeric), 2**20)
    )
    sheet = sheets.find_body(path, header, padded)
    return sheet._replace(text_columns=frozenset(range(len(header.cells))) - numeric)


def _worksheet_rows(page: Any, numeric: set[int]) -> Iterator[SheetRow]:
    """Yields the rows of a worksheet, and adds the columns that hold a number to `numeric`."""
    for number, row in enumerate(page.iter_rows(), 1):
        cells = []
        for position, cell in enumerate(row[: sheets.MAX_COLUMNS + 1]):
            value = cell.value
            if type(value) in (int, float):
                numeric.add(position)
                value = f"{100 * value:.12g}%" if "%" in cell.number_format else value
            cells.append(_cell_text(value))
        yield SheetRow(number, cells)


# Optuna's database


def _read_optuna(path: Path, source: str | None, study: str) -> Sheet:
    """Returns a study as `trials_dataframe` has it, with more rows for its intermediate values."""
    import optuna  # slow to import
    from sqlalchemy import NullPool
    from sqlalchemy.exc import SQLAlchemyError

    url = f"sqlite:///file:{quote(quote(str(path.resolve())))}?mode=ro&uri=true"
    try:
        storage = optuna.storages.RDBStorage(url, {"poolclass": NullPool}, skip_table_creation=True)
        if not (names := optuna.get_all_study_names(storage)):
            raise InputError(f"{path}: this Optuna database holds no study")
        name = _choose(path, names, source or (study if study in names else None), "studies")
        loaded = optuna.load_study(study_name=name, storage=storage)
        trials, ways, metrics = loaded.get_trials(False), loaded.directions, loaded.metric_names
    except (SQLAlchemyError, optuna.exceptions.OptunaError):
        raise InputError(f"{path}: this database is not Optuna's, or it is damaged") from None
    except RuntimeError as error:  # its tables are of another version
        raise InputError(f"{path}: {error}") from None
    if not trials:
        raise InputError(f"{path}: the study '{name}' has no trial")
    suffixes = metrics or (range(len(ways)) if len(ways) > 1 else ())
    headings = [f"values_{suffix}" for suffix in suffixes] or ["value"]
    room = max(1, sheets.MAX_ROWS // len(trials) - 1)
    records = [record for trial in trials for record in _optuna_records(trial, headings, room)]
    sheet = _sheet_of(path, records)
    text = {f"params_{k}" for trial in trials for k, v in trial.params.items() if type(v) is str}
    return sheet._replace(
        directions={heading: way.name.lower() for heading, way in zip(headings, ways, strict=True)},
        text_columns=frozenset(n for n, each in enumerate(sheet.header.cells) if each in text),
    )


def _optuna_records(trial: Any, headings: list[str], room: int) -> Iterator[dict[str, Any]]:
    """Yields up to `room` evenly spaced intermediate values of a trial, and then its end.

    Only the end has a cost. Optuna's first step is a trained one, and so counts as checkpoint 1.
    """
    shared = {"number": trial.number, "state": trial.state.name}
    shared |= {f"params_{name}": value for name, value in trial.params.items()}
    offset = 0 if {"trial", "repeat"} <= trial.user_attrs.keys() else 1  # our own copy needs none
    steps = [(step + offset, value) for step, value in sorted(trial.intermediate_values.items())]
    values = trial.values or [None] * len(headings)
    last_step = steps[-1][0] + 1 if steps else None
    if steps and values[0] in (None, steps[-1][1]):
        last_step, values = steps[-1][0], [steps.pop()[1]]
    for step, value in steps[:: math.ceil(len(steps) / room) or 1]:
        yield shared | {"step": step, headings[0]: value}
    attributes = _flattened(trial.user_attrs, "user_attrs_", ".")
    ending = {"duration": trial.duration} | ({} if last_step is None else {"step": last_step})
    yield shared | dict(zip(headings, values, strict=True)) | ending | attributes


# Ray Tune's folders


def _read_ray_trials(path: Path, folders: Iterable[Path]) -> Sheet:
    """Returns the logs in the `folders` of some trials as one sheet, with their parameters."""
    records: list[dict[str, Any]] = []
    for folder in folders:
        if not any((folder / name).is_file() for name in (_RAY_LOG, _RAY_ERROR)):
            continue
        try:
            config = json.loads(read_bytes(folder / _RAY_PARAMETERS, sheets.MAX_BYTES))
            rows = list(_ray_log(folder / _RAY_LOG)) or [
                {"training_iteration": 0, "time_total_s": ""}
            ]
            shared = _flattened(config, "config/", ".") | {"trial_id": str(folder)}
        except (ValueError, AttributeError, csv.Error) as error:
            raise InputError(f"{folder}: this is not a trial of Ray Tune's: {error}") from None
        shared["status"] = "error" if (folder / _RAY_ERROR).exists() else ""
        records += ({k: v for k, v in row.items() if k is not None} | shared for row in rows)
        if len(records) > sheets.MAX_ROWS:
            raise sheets.too_many_rows(path)
    if not records:
        raise InputError(
            f"{path}: this folder has no trial of Ray Tune's, with {_RAY_LOG} and "
            f"{_RAY_PARAMETERS}; name a file"
        )
    return _sheet_of(path, records)


def _ray_log(path: Path) -> Iterator[dict[str, Any]]:
    """Yields the rows of a trial's log, without the copy of its parameters that some have."""
    text = read_bytes(path, sheets.MAX_BYTES).decode("utf-8-sig") if path.is_file() else ""
    for row in csv.DictReader(text.splitlines(keepends=True)):
        yield {key: cell for key, cell in row.items() if key and not key.startswith("config/")}
