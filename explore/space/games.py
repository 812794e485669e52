"""Finds the game that a space or a command names, and reads its rules and their files."""

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from functools import partial
from importlib import metadata
from importlib.util import decode_source
from pathlib import Path

from engines.agents import AGENTS
from engines.games import GAMES, spec_of
from engines.games.external import (
    ACTION_ENCODING,
    BOARD,
    ExternalGameSpec,
    functions,
    game_manifest,
)
from engines.games.external.functions import GameSource
from engines.games.spec import GameSpec
from engines.settings import NoSettings, Setting, Value, Values, declared_settings
from engines.tables import NAME_COLUMN, Manifest, RecordTable, TableSchema, identifier
from engines.user_code import ContractError, require
from explore.errors import InputError, requires_extra, suggestion
from explore.space import document
from explore.space.document import ErrorCollector, SourceLocation, YamlNode, resolve_path
from explore.space.models import CommandSpaceFile, settings_model

MAX_CODE_BYTES = 1024 * 1024
MAX_TABLE_BYTES = 512 * 1024

_NO_FILE = SourceLocation("")
_FILE_AND_CALL = re.compile(r"(.*?\.py)(?:\s*:\s*(\w.*))?", re.IGNORECASE)


def read_game(location: SourceLocation, text: str) -> str:
    """Returns a built-in game's name, or the manifest of the external game that `text` names.

    A path is looked for beside the file at `location`. Raises ValueError.
    """
    if identifier(text) in GAMES:
        return identifier(text)
    source = _find_source(location, text := text.strip())
    try:
        with redirect_stdout(sys.stderr):  # the game's prints are not our result
            manifest = game_manifest(source)
        _check_own_names(spec_of(manifest))
    except ContractError as error:
        raise ValueError(f"{text}: {error}") from None
    return manifest


def _check_own_names(game: GameSpec) -> None:
    """Raises ContractError if one of a game's own parameters has a name that means something."""
    bare = replace(game, rule_settings=NoSettings, encoding_settings=NoSettings)
    taken = {name for agent in AGENTS.values() for name in agent.parameters(bare)}
    taken |= {BOARD, ACTION_ENCODING, "max_plies", *CommandSpaceFile.model_fields}
    for name in (*game.own_rules, *game.own_features):
        is_free = name not in taken and not hasattr(CommandSpaceFile, name)
        require(is_free, f"its parameter {name} has a name that az-explore uses; rename it")


def split_file_and_call(text: str) -> tuple[str, str]:
    """Returns the two parts of `FILE.py:CALL`. The call is optional, and other text has neither."""
    named = _FILE_AND_CALL.fullmatch(text.strip())
    return (named[1], named[2] or "") if named else ("", "")


def read_code(path: Path) -> str:
    """Returns the text of a user's Python file. Raises ValueError."""
    try:
        return decode_source(document.read_bytes(path, MAX_CODE_BYTES))
    except (SyntaxError, UnicodeDecodeError) as error:
        cause = f"Python cannot decode this file ({error})"
        raise ValueError(f"{path}: {cause}; save it as UTF-8") from None


def _find_source(location: SourceLocation, text: str) -> GameSource:
    kind, colon, name = text.partition(":")
    if colon and identifier(kind) in ("openspiel", "open_spiel"):
        with requires_extra("openspiel", "An OpenSpiel game"):
            import pyspiel  # noqa: F401
        return GameSource(functions.OPENSPIEL, name.replace(" ", ""))
    file, call = split_file_and_call(text)
    if file:
        code = read_code(path := resolve_path(Path(file), location))
        return GameSource(functions.FILE, str(path.resolve()), call, code)
    names = metadata.entry_points(group=functions.ENTRY_POINTS).names
    installed = {identifier(name): name for name in names}
    if identifier(text) in installed:
        return GameSource(functions.INSTALLED, installed[identifier(text)])
    known = [*GAMES, *installed]
    others = f"use one of: {', '.join(known)}, a path/to/game.py, or openspiel:NAME"
    raise ValueError(f"unknown value {text!r}; {suggestion(identifier(text), known, others)}")


@contextmanager
def running_stored_code() -> Iterator[None]:
    """Sends the prints of a study's game or network to stderr, and its faults to an InputError."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except ContractError as error:
        raise InputError(
            f"The trials that ran this code cannot be played: {error}. Put it back. If it has only "
            "moved, `run` the study's space again, with --accept-edits if it has a harmless edit."
        ) from None


def require_playable(game: str, rules: Values | None = None) -> str:
    """Returns a study's `game`. Raises InputError if it is external, and has gone or changed."""
    if isinstance(spec := spec_of(game), ExternalGameSpec):
        with running_stored_code():
            spec.functions(rules or {})
    return game


def parse_game(game: object) -> str:
    """Returns the game that a command's argument names, as `read_game` does. Raises InputError.

    A study's manifest is returned as it is, once its game has been found unchanged.
    """
    if isinstance(game, Manifest):
        return require_playable(game)
    errors = ErrorCollector()
    name = errors.parse(YamlNode(_NO_FILE, str(game)), "GAME", partial(read_game, _NO_FILE))
    errors.raise_if_any()
    return name or ""


def parse_rules(game: str, given: Mapping[str, object], usual: Values | None = None) -> Values:
    """Returns a value for every rule of `game`. Raises InputError with a line for each mistake.

    `given` is from `--set`. `usual` has checked rules, such as a study's, to replace the defaults.
    """
    errors, spec, flag = ErrorCollector(), spec_of(game), SourceLocation("--set")
    declarations = declared_settings(spec.rule_settings)
    tables = TableLoader(declarations)
    nodes = {identifier(key): YamlNode(flag, str(value)) for key, value in given.items()}
    model = settings_model(declarations, tables.parsers)
    rules = dict(model.read(YamlNode(flag, nodes), "the rules", errors))
    errors.raise_if_any()
    rules |= {name: value for name, value in (usual or {}).items() if name in rules.keys() - nodes}
    rules = tables.with_tables(rules, {})
    for name, conflict in spec.rule_conflicts(rules) if spec.rule_conflicts else ():
        errors.add(flag, f"{name}: {conflict}")
    errors.raise_if_any()
    return rules


class TableLoader:
    """Reads the files of records that settings name, such as a roster, once each.

    `loaded` has the tables so far, by the text that named them. A study stores these, and gives
    them back as `stored`, in place of files that may have gone.
    """

    def __init__(
        self, declarations: Mapping[str, Setting], stored: Mapping[str, RecordTable] | None = None
    ) -> None:
        self._settings = {name: each for name, each in declarations.items() if each.table_schema}
        self.loaded = dict(stored or {})
        self.parsers = {name: partial(self._load, each) for name, each in self._settings.items()}

    def with_tables(self, values: Values, fallback: Values) -> dict[str, Value]:
        """Returns `values` with a table where they name no file: `fallback`'s, else the default."""
        filled = dict(values)
        for name, declaration in self._settings.items():
            if name not in values or isinstance(values[name], RecordTable):
                continue
            if isinstance(fallback.get(name), RecordTable):
                filled[name] = fallback[name]
            else:
                filled[name] = self._load(declaration, _NO_FILE, str(declaration.default))
        return filled

    def _load(self, declaration: Setting, location: SourceLocation, text: str) -> RecordTable:
        assert declaration.table_schema
        if identifier(text := text.strip()) == (default := str(declaration.default)):
            text, path, name = default, declaration.table_schema.shipped, default
        else:
            path = resolve_path(Path(text), location)
            name = re.sub(r"[^\w.-]+", "-", path.stem)[:40]
        if text not in self.loaded:
            self.loaded[text] = RecordTable.of(name, read_rows(path, declaration.table_schema))
        return self.loaded[text]


def read_rows(path: Path, schema: TableSchema) -> list[Values]:
    """Returns the records of a file. Raises InputError with a line for each mistake."""
    errors, model = ErrorCollector(), settings_model(schema.columns)
    rows: list[Values] = []
    line_of_name: dict[str, int] = {}
    for node in _row_nodes(path, schema, errors):
        before = len(errors)
        rows.append(row := dict(model.read(node, "an entry", errors)))
        is_mapping = node.value == "" or isinstance(node.value, dict)
        if is_mapping and node.entries.keys() <= row.keys():  # else a key may be misspelt
            for column in schema.required:
                if column not in node.entries:
                    errors.add(node.location, f"{column} is missing; each entry needs one")
        if len(errors) == before:
            for message in schema.row_errors(row):
                errors.add(node.location, message)
        location = node.child(NAME_COLUMN).location
        if (name := identifier(str(row[NAME_COLUMN]))) in line_of_name:
            taken = f"the name {row[NAME_COLUMN]!r} is already taken on line {line_of_name[name]}"
            errors.add(location, f"{taken}; give each its own")
        elif name:
            line_of_name[name] = location.line
    errors.raise_if_any()
    return rows


def _row_nodes(path: Path, schema: TableSchema, errors: ErrorCollector) -> list[YamlNode]:
    """Returns the items of a file's list, which is under the schema's key or stands alone."""
    text, key = document.read_text(path, MAX_TABLE_BYTES), schema.key
    node = document.parse_yaml(text, str(path), errors)
    if isinstance(node.value, str):
        errors.add(node.location, f"this is not a list of {key}; start it with a line '{key}:'")
    elif isinstance(node.value, dict):
        errors.known_entries(node, "the file", [key])
        node = node.child(key)
    errors.raise_if_any()
    if not isinstance(items := node.value or [], list):
        errors.abort(node.location, f"{key} must be a list; start each one with '- '")
    if not schema.min_rows <= len(items) <= schema.max_rows:
        extent = "few" if len(items) < schema.min_rows else "many"
        limits = f"list {schema.min_rows} to {schema.max_rows:,}"
        errors.add(node.location, f"too {extent} {key}: {len(items):,}; {limits}")
    return items[: schema.max_rows]
