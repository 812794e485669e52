"""Loads an external game's functions, and reports the errors in its code."""

import functools
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import MISSING, dataclass, fields
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

ENTRY_POINTS = "az_explore.games"
FILE, INSTALLED, OPENSPIEL = "file", "installed", "openspiel"
_STATE_FUNCTIONS = ("legal_moves", "play", "side_to_move", "outcome", "observe")


class GameContractError(ValueError):
    """Raised when a game does not keep to the contract."""


@contextmanager
def wrap_game_errors(action: str) -> Iterator[None]:
    """Turns whatever a game's code raises into a one-line GameContractError.

    The message starts with `action`, such as "loading it", and ends with the line at fault.
    """
    try:
        yield
    except GameContractError:
        raise
    except (Exception, SystemExit) as error:
        message = f"{action} raised {type(error).__name__}: {' '.join(str(error).split())[:300]}"
        for frame in traceback.extract_tb(error.__traceback__):
            if (path := Path(frame.filename)).parent != Path(__file__).parent:
                message += f" ({path.name}, line {frame.lineno})"
                break
        raise GameContractError(message) from error


class GameSource(NamedTuple):
    """Where an external game comes from."""

    kind: str  # FILE, INSTALLED or OPENSPIEL
    name: str  # a file's absolute path, an entry point's name, or an OpenSpiel name
    text: str | None = None  # a file's source code, if it has been read already


@dataclass(frozen=True, eq=False)
class GameFunctions:
    """The constants and functions that an external game defines, as the manual describes them."""

    ACTIONS: int
    MAX_PLIES: int
    start: Callable[[], Any]
    legal_moves: Callable[[Any], Sequence[int]]
    play: Callable[[Any, int], Any]
    side_to_move: Callable[[Any], int]
    outcome: Callable[[Any], float | None]
    observe: Callable[[Any], Any]
    SIDES: Sequence[str] = ("First", "Second")
    VERSION: int = 1
    square: Callable[[int], tuple[int, int]] | None = None
    heuristic: Callable[[Any], float] | None = None
    move_name: Callable[[Any, int], str] | None = None
    show: Callable[[Any], str] = str

    @property
    def is_compiled(self) -> bool:
        """Whether every function that a search calls is compiled with Numba."""
        called = [getattr(self, name) for name in (*_STATE_FUNCTIONS, "heuristic")]
        return all(hasattr(function, "py_func") for function in called if function)


@functools.cache
def load_functions(source: GameSource) -> GameFunctions:
    """Runs the code at `source`, and returns the game's functions. Raises GameContractError."""
    with wrap_game_errors("loading it"):
        namespace = _LOADERS[source.kind](source)
    names = (field.name for field in fields(GameFunctions))
    given = {name: getattr(namespace, name) for name in names if hasattr(namespace, name)}
    required = (field.name for field in fields(GameFunctions) if field.default is MISSING)
    if missing := [name for name in required if name not in given]:
        raise GameContractError(f"a game must define {', '.join(missing)}")
    return GameFunctions(**given)


def _load_file(source: GameSource) -> ModuleType:
    module = ModuleType(f"az_explore_game_{os.urandom(4).hex()}")
    module.__file__, sys.modules[module.__name__] = source.name, module
    text = Path(source.name).read_bytes() if source.text is None else source.text
    with _importing_from(Path(source.name).parent):
        exec(compile(text, source.name, "exec", dont_inherit=True), vars(module))
    return module


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Lets the block import modules from `folder`, and unloads them afterwards.

    Another game's folder may have different modules of the same names.
    """
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for name in sys.modules.keys() - before:
            top = folder / name.partition(".")[0]
            file = Path(getattr(sys.modules[name], "__file__", None) or top)
            if file == top.with_suffix(".py") or (top.is_dir() and file.is_relative_to(top)):
                del sys.modules[name]


def _load_installed(source: GameSource) -> Any:
    return metadata.entry_points(group=ENTRY_POINTS)[source.name].load()


def _load_openspiel(source: GameSource) -> Any:
    from engines.games.external.openspiel import OpenSpielGame

    return OpenSpielGame(source.name)


_LOADERS = {FILE: _load_file, INSTALLED: _load_installed, OPENSPIEL: _load_openspiel}
