"""Finds the game that a space or a command names."""

import re
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from functools import partial
from importlib import metadata
from pathlib import Path

from engines.games import GAMES, spec_of
from engines.games.external import loader
from engines.games.external.loader import GameContractError, GameSource
from engines.games.external.manifest import ExternalGameSpec, GameManifest
from engines.settings import Setting, Value, Values, declared_settings
from engines.tables import NAME_COLUMN, RecordTable, TableSchema, identifier
from explore.errors import InputError, requires_extra, suggestion
from explore.space.document import (
    ErrorCollector,
    Reader,
    SourceLocation,
    YamlNode,
    entries,
    parse_yaml,
    read_text,
    read_verbatim,
    resolve_path,
)
from explore.units import parse_name

MAX_GAME_BYTES = 1024 * 1024
_UNNAMED, _STAND_IN = "an unnamed game", "hive"  # the second lets other mistakes be found too


def game_of_space(
    root: YamlNode, is_played: bool, kept: Mapping[str, RecordTable], errors: ErrorCollector
) -> tuple[str, dict[str, RecordTable]]:
    """The game, and its passport by what was written. A program's is only a name."""
    node = entries(root).get("game")
    if not is_played:
        return (node and errors.parsed(node, "game", parse_name)) or _UNNAMED, {}
    if node is None:
        errors.add(root.place, "the game is missing; add a line like 'game: hive'")
        return _STAND_IN, {}
    game = errors.parsed(node, "game", lambda text: kept.get(text) or read_game(node.place, text))
    return game or _STAND_IN, {str(node.value): game} if isinstance(game, RecordTable) else {}


def read_game(place: SourceLocation, text: str) -> str:
    """One of ours by its name, or another's passport. Raises ValueError."""
    if identifier(text) in GAMES:
        return identifier(text)
    source = _source(place, text := text.strip())
    try:
        with redirect_stdout(sys.stderr):  # its prints are not our result
            return GameManifest.from_source(source)
    except GameContractError as error:
        raise ValueError(f"{text}: {error}") from None


def require_playable(game: str) -> str:
    """A study's game. Raises InputError if it is foreign, and has since gone or changed."""
    if isinstance(spec := spec_of(game), ExternalGameSpec):
        try:
            with redirect_stdout(sys.stderr):
                _ = spec.functions
        except GameContractError as error:
            fix = "Put it back, or if it has only moved, `run` the study's space again."
            raise InputError(f"The study's game cannot be played: {error}. {fix}") from None
    return game


def _source(place: SourceLocation, text: str) -> GameSource:
    kind, colon, name = text.partition(":")
    if colon and identifier(kind) in ("openspiel", "open_spiel"):
        with requires_extra("openspiel", "An OpenSpiel game"):
            import pyspiel  # noqa: F401
        return GameSource(loader.OPENSPIEL, name.replace(" ", ""))
    if text.lower().endswith(".py"):
        path = resolve_path(Path(text), place)
        code = read_verbatim(path, MAX_GAME_BYTES).removeprefix("\ufeff")
        return GameSource(loader.FILE, str(path.resolve()), code)
    installed = {identifier(n): n for n in metadata.entry_points(group=loader.ENTRY_POINTS).names}
    if identifier(text) in installed:
        return GameSource(loader.INSTALLED, installed[identifier(text)])
    known = [*GAMES, *installed]
    others = f"use one of: {', '.join(known)}, a path/to/game.py, or openspiel:NAME"
    raise ValueError(f"unknown value {text!r}; {suggestion(identifier(text), known, others)}")


# Reads the files of records that settings name, such as a roster.

MAX_TABLE_BYTES = 512 * 1024


class TableLoader:
    """Reads each file once. A study keeps what it read, so its files may go."""

    def __init__(
        self, declarations: Mapping[str, Setting], kept: Mapping[str, RecordTable] | None = None
    ) -> None:
        self._declarations = {name: each for name, each in declarations.items() if each.layout}
        self.found = dict(kept or {})  # by what was written

    @property
    def readers(self) -> dict[str, Reader]:
        return {name: partial(self._read, each) for name, each in self._declarations.items()}

    def filled(self, values: Values, others: Values) -> dict[str, Value]:
        """Where `values` names no file it takes the one in `others`, or else the shipped one."""
        filled = dict(values)
        for name, declaration in self._declarations.items():
            if name in values and not isinstance(values[name], RecordTable):
                other = others.get(name)
                is_named = isinstance(other, RecordTable)
                default = str(declaration.default)
                filled[name] = (
                    others[name]
                    if is_named
                    else self._read(declaration, SourceLocation(""), default)
                )
        return filled

    def _read(self, declaration: Setting, place: SourceLocation, text: str) -> RecordTable:
        assert declaration.layout
        if identifier(text := text.strip()) == (default := str(declaration.default)):
            text, path, name = default, declaration.layout.shipped, default
        else:
            path = resolve_path(Path(text), place)
            name = re.sub(r"[^\w.-]+", "-", path.stem)[:40]
        if text not in self.found:
            self.found[text] = RecordTable.of(name, read_rows(path, declaration.layout))
        return self.found[text]


def read_rows(path: Path, layout: TableSchema) -> list[Values]:
    """Raises InputError with a line for each mistake."""
    errors, key = ErrorCollector(), layout.key
    listed = parse_yaml(read_text(path, MAX_TABLE_BYTES), str(path), errors)
    if isinstance(listed.value, str):
        errors.add(listed.place, f"this is not a list of {key}; start it with a line '{key}:'")
    elif isinstance(listed.value, dict):  # else the list stands alone
        listed = errors.mapping(listed, "the file", [key]).get(key, YamlNode(listed.place, []))
    errors.raise_if_any()
    if not isinstance(nodes := listed.value or [], list):
        errors.add(listed.place, f"{key} must be a list; start each one with '- '")
        raise errors.error()
    if not layout.min_rows <= len(nodes) <= layout.max_rows:
        extent = "few" if len(nodes) < layout.min_rows else "many"
        limits = f"list {layout.min_rows} to {layout.max_rows:,}"
        errors.add(listed.place, f"too {extent} {key}: {len(nodes):,}; {limits}")
    rows, lines = list[Values](), dict[str, int]()
    for node in nodes[: layout.max_rows]:
        before = len(errors)
        cells = errors.mapping(node, "an entry", layout.columns)
        for column in layout.required if len(errors) == before else ():
            if column not in cells:
                errors.add(node.place, f"{column} is missing; each entry needs one")
        rows.append(row := errors.settings(cells, layout.columns))
        for fault in layout.row_errors(row) if len(errors) == before else ():
            errors.add(node.place, fault)
        if (name := identifier(str(row[NAME_COLUMN]))) in lines:
            taken = f"the name {row[NAME_COLUMN]!r} is already taken on line {lines[name]}"
            errors.add(cells[NAME_COLUMN].place, f"{taken}; give each its own")
        elif name:
            lines[name] = cells[NAME_COLUMN].place.line
    errors.raise_if_any()
    return rows


# Checks the arguments of the commands that play games, and finds the agents that they name.


def parse_game(text: object) -> str:
    """A study's passport is taken as it is, once its game has been found unchanged."""
    errors = ErrorCollector()
    if isinstance(text, RecordTable):
        return require_playable(text)
    game = errors.parsed(
        YamlNode(SourceLocation(""), str(text)), "GAME", partial(read_game, SourceLocation(""))
    )
    errors.raise_if_any()
    return game or ""


def parse_rules(game: str, given: Mapping[str, object], usual: Values | None = None) -> Values:
    """The `usual` ones have been checked, and stand where none is given."""
    errors, spec = ErrorCollector(), spec_of(game)
    tables = TableLoader(known := declared_settings(spec.rule_settings))
    errors.readers = tables.readers
    nodes = {
        identifier(key): YamlNode(SourceLocation("--set"), str(value))
        for key, value in given.items()
    }
    rules = errors.settings(
        errors.mapping(YamlNode(SourceLocation(""), nodes), "the rules", known), known
    )
    errors.raise_if_any()
    rules = tables.filled(rules | {k: v for k, v in (usual or {}).items() if k not in nodes}, {})
    for name, conflict in spec.rule_conflicts(rules) if spec.rule_conflicts else ():
        errors.add(SourceLocation("--set"), f"{name}: {conflict}")
    errors.raise_if_any()
    return rules
