"""Loads an external game's constants and functions, under a choice of its own parameters."""

import functools
import inspect
import math
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from importlib import metadata, util
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from engines.settings import Value
from engines.tables import identifier
from engines.user_code import ContractError, require, run_file, wrap_errors

ENTRY_POINTS = "az_explore.games"
FILE, INSTALLED, OPENSPIEL = "file", "installed", "openspiel"
UNNAMED = ""  # the board of a game that has only `observe`, and the encoding by a move's number
MAX_VARIANTS, _MAX_CHOICES, _MAX_SYMMETRIES = 32, 16, 64

_STATE_FUNCTIONS = ("legal_moves", "play", "side_to_move", "outcome")
_REQUIRED = ("ACTIONS", "MAX_PLIES", "start", *_STATE_FUNCTIONS, "BOARDS")
_SETTERS = "set_rules", "set_features"

Choices: TypeAlias = dict[str, list[Value]]  # each parameter's values, with its default first
Variant: TypeAlias = tuple[tuple[str, Value], ...]  # a value for some of a game's own parameters


class GameSource(NamedTuple):
    """Where an external game comes from."""

    kind: str  # FILE, INSTALLED or OPENSPIEL
    name: str  # a file's absolute path, an entry point's name, or an OpenSpiel name
    call: str = ""  # makes the game, if the file has a class, as in `OthelloGame(6)`
    text: str | None = None  # a file's source code, if it has been read already


class ActionEncoding(NamedTuple):
    """A place in a network's policy for each move."""

    place: Callable[[Any, int], tuple[int, int, int]]  # a state's move: its row, column and plane
    planes: int


class Symmetry(NamedTuple):
    """A rotation or a reflection, other than the identity."""

    map_state: Callable[[Any], Any]
    map_move: Callable[[int], int]


@dataclass(frozen=True, eq=False)
class GameFunctions:
    """An external game's constants and functions, as in docs/custom.md."""

    ACTIONS: int
    MAX_PLIES: int
    start: Callable[[], Any]
    legal_moves: Callable[[Any], Sequence[int]]
    play: Callable[[Any, int], Any]
    side_to_move: Callable[[Any], int]
    outcome: Callable[[Any], float | None]
    BOARDS: Mapping[str, Callable[[Any], Any]]
    ACTION_ENCODINGS: Mapping[str, ActionEncoding] = field(default_factory=dict)
    SYMMETRIES: Sequence[Symmetry] = ()
    SIDES: Sequence[str] = ("First", "Second")
    VERSION: int = 1
    square: Callable[[int], tuple[int, int]] | None = None
    heuristic: Callable[[Any], float] | None = None
    move_name: Callable[[Any, int], str] | None = None
    show: Callable[[Any], str] = str
    ply_room: int | None = None  # the plies to make room for, if a game may outlast MAX_PLIES

    @functools.cached_property
    def is_compiled(self) -> bool:
        """Whether every function that a search calls is compiled with Numba."""
        called = [getattr(self, name) for name in (*_STATE_FUNCTIONS, "heuristic")]
        called += [*self.BOARDS.values(), *(each.place for each in self.ACTION_ENCODINGS.values())]
        return all(hasattr(function, "py_func") for function in called if function)


@functools.cache
def own_parameters(source: GameSource) -> tuple[Choices, Choices]:
    """Returns the rules and the features that the game at `source` lets a space choose."""
    namespace = _default_namespace(source)
    rules, features = (_declared_choices(each, getattr(namespace, each, None)) for each in _SETTERS)
    require(not rules.keys() & features.keys(), "a parameter must be a rule or a feature, not both")
    count = math.prod(map(len, (rules | features).values()))
    require(count <= MAX_VARIANTS, f"its parameters may have {MAX_VARIANTS} combinations", count)
    return rules, features


@functools.cache
def load_functions(source: GameSource, variant: Variant = ()) -> GameFunctions:
    """Runs the code at `source`, and returns the game's functions. Raises ContractError.

    `variant` has a value for each of its `own_parameters`. Each has a module of its own, whose
    globals the game may set to suit.
    """
    namespace = _configured(source, dict(variant)) if variant else _default_namespace(source)
    names = (each.name for each in fields(GameFunctions))
    given = {name: getattr(namespace, name) for name in names if hasattr(namespace, name)}
    for name, read in _READERS.items():
        if _holds_function(declaration := given.pop(name, None), namespace):  # else it is not ours
            given[name] = read(declaration)
    if "BOARDS" not in given and hasattr(namespace, "observe"):
        given["BOARDS"] = {UNNAMED: namespace.observe}
    if missing := ", ".join(name for name in _REQUIRED if name not in given):
        raise ContractError(f"a game must define {missing.replace('BOARDS', 'observe or BOARDS')}")
    return GameFunctions(**given)


@functools.cache
def _default_namespace(source: GameSource) -> Any:
    with wrap_errors("loading it"):
        if source.kind == INSTALLED:
            return metadata.entry_points(group=ENTRY_POINTS)[source.name].load()
        if source.kind == OPENSPIEL:
            from engines.games.external.openspiel import OpenSpielGame

            return OpenSpielGame(source.name)
        from engines.games.external.alpha_zero_general import game_in

        return game_in(run_file(Path(source.name), source.text), source.call)


def _configured(source: GameSource, values: Mapping[str, Value]) -> Any:
    """Returns a new copy of the game's module, whose setters have been called with `values`."""
    with wrap_errors("loading it"):
        if source.kind == FILE:
            module = run_file(Path(source.name), source.text)
        else:
            spec = _default_namespace(source).__spec__
            spec.loader.exec_module(module := util.module_from_spec(spec))
    for function in vars(module).values():  # Numba freezes globals when it compiles
        if hasattr(function, "py_func"):
            rule = "with parameters, @njit must have no signature or cache, and no call on import"
            require(not (function.signatures or function.stats.cache_path), rule, of=function)
    for setter, choices in zip(_SETTERS, own_parameters(source), strict=True):
        if choices:
            with wrap_errors(setter):
                getattr(module, setter)(**{name: values[name] for name in choices})
    return module


def _declared_choices(setter: str, function: Callable[..., object] | None) -> Choices:
    """Returns the choices that the signature of one of the `_SETTERS` declares."""
    if function is None:
        return {}
    with wrap_errors(f"reading the signature of {setter}"):
        parameters = inspect.signature(function, eval_str=True).parameters
    choices: Choices = {}
    for name, parameter in parameters.items():
        default, hint = parameter.default, parameter.annotation
        listed = typing.get_args(hint) if typing.get_origin(hint) is typing.Literal else ()
        values = [False, True] if isinstance(default, bool) else [*listed]
        rule = f"{setter} must declare {name} like `size: Literal[5, 6] = 6`, or `wraps=False`"
        is_uniform = {type(value) for value in values} in ({bool}, {int}, {float}, {str})
        require(is_uniform and default in values, rule, of=function)
        for word in (name, *(value for value in values if isinstance(value, str))):
            rule = f"{setter} must write names in lower-case letters, digits and _"
            is_plain = re.fullmatch(r"[a-z0-9]+(_[a-z0-9]+)*", word)
            require(is_plain, rule, word, of=function)
        choices[name] = sorted(values, key=lambda value: value != default)
    return choices


def _holds_function(value: object, namespace: object) -> bool:
    """Returns whether a container has a function at any depth, or by mistake the name of one."""
    if not isinstance(value, Mapping | list | tuple | set):
        return False
    return any(
        callable(getattr(namespace, item, None) if isinstance(item, str) else item)
        or _holds_function(item, namespace)
        for item in (value.values() if isinstance(value, Mapping) else value)
    )


def _by_name(constant: str, declaration: Any, example: str) -> dict[str, Any]:
    """Returns a dict of choices under their canonical names."""
    is_named = isinstance(declaration, Mapping) and all(
        isinstance(name, str) and re.fullmatch(r"\w+", identifier(name)) for name in declaration
    )
    require(is_named, f"{constant} must be a dict from words, like {example}")
    named = {identifier(name): value for name, value in declaration.items()}
    require(len(named) == len(declaration), f"{constant} must have no name twice")
    require(len(named) <= _MAX_CHOICES, f"{constant} may have {_MAX_CHOICES} entries", len(named))
    return named


def _read_boards(declaration: Any) -> dict[str, Any]:
    boards = _by_name("BOARDS", declaration, example := '{"planes": planes}')
    require(all(map(callable, boards.values())), f"BOARDS must hold functions, like {example}")
    return boards


def _read_encodings(declaration: Any) -> dict[str, ActionEncoding]:
    entries = _by_name("ACTION_ENCODINGS", declaration, example := '{"by_source": (by_source, 3)}')
    rule = f"ACTION_ENCODINGS must hold a function and its number of planes, like {example}"
    require(all(_is_pair(each) and callable(each[0]) for each in entries.values()), rule)
    return {name: ActionEncoding(*each) for name, each in entries.items()}


def _read_symmetries(declaration: Any) -> list[Symmetry]:
    pairs = [*(declaration.values() if isinstance(declaration, Mapping) else declaration)]
    rule = "SYMMETRIES must list pairs of functions, like [(mirror_state, mirror_move)]"
    require(all(_is_pair(each) and all(map(callable, each)) for each in pairs), rule)
    require(len(pairs) <= _MAX_SYMMETRIES, f"SYMMETRIES may have {_MAX_SYMMETRIES}", len(pairs))
    return [Symmetry(*each) for each in pairs]


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2


_READERS: dict[str, Callable[[Any], object]] = {
    "BOARDS": _read_boards,
    "ACTION_ENCODINGS": _read_encodings,
    "SYMMETRIES": _read_symmetries,
}
