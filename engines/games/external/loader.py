"""How a foreign game's faults are told."""

import functools
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import MISSING, dataclass, fields
from importlib import import_module, metadata
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple


class GameContractError(ValueError):
    """A game does not keep to the contract."""


@contextmanager
def wrap_game_errors(doing: str) -> Iterator[None]:
    """Turns what a game's code raises into one line, which says where."""
    try:
        yield
    except GameContractError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if Path(frame.filename).parent != Path(__file__).parent]
        where = f" ({Path(theirs[0].filename).name}, line {theirs[0].lineno})" if theirs else ""
        told = " ".join(str(error).split())[:300]
        raise GameContractError(f"{doing} raised {type(error).__name__}: {told}{where}") from error


# What a foreign game defines. docs/own-game.md says what each must do.

ENTRY_POINTS = "az_explore.games"
FILE, INSTALLED, OPENSPIEL = "file", "installed", "openspiel"
_OF_A_STATE = ("legal_moves", "play", "side_to_move", "outcome", "observe")


class GameSource(NamedTuple):
    kind: str
    name: str  # a file's whole path, or the name that the game has where it comes from
    text: str | None = None  # a file's, if it is at hand


@dataclass(frozen=True, eq=False)
class GameFunctions:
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
        """Whether all that a search calls is Numba's."""
        called = [getattr(self, name) for name in (*_OF_A_STATE, "heuristic")]
        return all(hasattr(function, "py_func") for function in called if function)


@functools.cache
def load_functions(source: GameSource) -> GameFunctions:
    """Runs the game's code."""
    with wrap_game_errors("loading it"):
        found = _LOADERS[source.kind](source)
    given = {
        f.name: getattr(found, f.name) for f in fields(GameFunctions) if hasattr(found, f.name)
    }
    required = (field.name for field in fields(GameFunctions) if field.default is MISSING)
    if missing := [name for name in required if name not in given]:
        raise GameContractError(f"a game must define {', '.join(missing)}")
    return GameFunctions(**given)


def _file(source: GameSource) -> ModuleType:
    module = ModuleType(f"az_explore_game_{os.urandom(4).hex()}")
    module.__file__, sys.modules[module.__name__] = source.name, module
    text = Path(source.name).read_bytes() if source.text is None else source.text
    with _importing_from(Path(source.name).parent):
        exec(compile(text, source.name, "exec", dont_inherit=True), vars(module))
    return module


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Its modules are then forgotten, since another game's folder may have others of the name."""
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


def _installed(source: GameSource) -> Any:
    return metadata.entry_points(group=ENTRY_POINTS)[source.name].load()


def _openspiel(source: GameSource) -> Any:
    return import_module("engines.games.external.openspiel").OpenSpiel(source.name)


_LOADERS = {FILE: _file, INSTALLED: _installed, OPENSPIEL: _openspiel}
