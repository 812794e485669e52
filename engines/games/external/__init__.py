"""External games: a user's file, an installed package's game, or one of OpenSpiel's.

Each is a few functions of a state, which this module loads. Random games check those functions
(`validation`), and give the game a manifest, which identifies it in jobs and studies and is all
that a plan or a report needs. Only playing the game runs its code again, behind the usual kernels
(`rules`).
"""

import functools
import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import MISSING, dataclass, fields, make_dataclass
from importlib import metadata
from pathlib import Path
from statistics import fmean
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

from engines.games.spec import GameSpec, GridShape
from engines.settings import NoSettings, Values, setting
from engines.tables import RecordTable

if TYPE_CHECKING:
    from engines.games.display import Renderer
    from engines.games.encoding import Encoding
    from engines.games.game import Game

ENTRY_POINTS = "az_explore.games"
FILE, INSTALLED, OPENSPIEL = "file", "installed", "openspiel"
_STATE_FUNCTIONS = ("legal_moves", "play", "side_to_move", "outcome", "observe")

_PYTHON_STEP_SECONDS, _COMPILED_STEP_SECONDS = 20e-6, 0.5e-6  # priors for the cost model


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
    """An external game's constants and functions, as in docs/custom.md#your-own-game."""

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
    ply_room: int | None = None  # the plies to make room for, if a game may outlast MAX_PLIES

    @property
    def is_compiled(self) -> bool:
        """Whether every function that a search calls is compiled with Numba."""
        called = [getattr(self, name) for name in (*_STATE_FUNCTIONS, "heuristic")]
        return all(hasattr(function, "py_func") for function in called if function)


@functools.cache
def load_functions(source: GameSource) -> GameFunctions:
    """Runs the code at `source`, and returns the game's functions. Raises GameContractError."""
    with wrap_game_errors("loading it"):
        namespace = _load_namespace(source)
    names = (field.name for field in fields(GameFunctions))
    given = {name: getattr(namespace, name) for name in names if hasattr(namespace, name)}
    required = (field.name for field in fields(GameFunctions) if field.default is MISSING)
    if missing := [name for name in required if name not in given]:
        raise GameContractError(f"a game must define {', '.join(missing)}")
    return GameFunctions(**given)


def _load_namespace(source: GameSource) -> object:
    if source.kind == INSTALLED:
        return metadata.entry_points(group=ENTRY_POINTS)[source.name].load()
    if source.kind == OPENSPIEL:
        from engines.games.external.openspiel import OpenSpielGame

        return OpenSpielGame(source.name)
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


class _ManifestFields(NamedTuple):
    """A manifest's content. Studies store it as JSON, under these field names."""

    kind: str  # as in GameSource
    name: str  # as in GameSource
    sides: list[str]
    shape: list[int]  # the fields of a GridShape
    max_plies: int
    plies: list[int]  # the shortest, the mean and the longest random game
    typical_moves: int
    is_compiled: bool
    has_squares: bool  # whether the game defines `square`


class GameManifest(RecordTable):
    """An external game's identity, with a label such as `connect_four#1f0c93ab`.

    The label ends with the digest of the game's behaviour. A file's `text` is pickled with the
    manifest, so that workers get it. A study stores only the content, and so no code.
    """

    text: str | None = None

    @classmethod
    def from_source(cls, source: GameSource) -> Self:
        """Loads and validates the game at `source`. Raises GameContractError."""
        from engines.games.external.validation import grid_shape_of, validate_game

        digest, board, lengths, typical_moves = validate_game(game := load_functions(source))
        info = _ManifestFields(
            kind=source.kind,
            name=source.name,
            sides=list(game.SIDES),
            shape=list(grid_shape_of(game, board)),
            max_plies=int(game.MAX_PLIES),
            plies=[min(lengths), round(fmean(lengths)), max(lengths)],
            typical_moves=typical_moves,
            is_compiled=game.is_compiled,
            has_squares=game.square is not None,
        )
        manifest = cls(f"{_short_name(source)}#{digest}", json.dumps(info._asdict()))
        manifest.text = source.text
        return manifest

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"text": self.text}


def _short_name(source: GameSource) -> str:
    """Returns the name for a label. A file called game.py takes its folder's name."""
    path = Path(source.name)
    name = (path.parent.name if path.stem == "game" else path.stem) if source.kind == FILE else ""
    return re.sub(r"[^\w.=-]+", "_", name or source.name).strip("_")[:40]


@dataclass(frozen=True, kw_only=True)
class ExternalGameSpec(GameSpec):
    """The spec of an external game, whose code is loaded only when the game is played."""

    label: str  # the manifest's
    source: GameSource

    @functools.cached_property
    def functions(self) -> GameFunctions:
        """The game's functions. Raises GameContractError if they are gone or have changed."""
        try:
            current = GameManifest.from_source(self.source)
        except GameContractError as error:
            raise GameContractError(f"{self.source.name}: {error}") from None
        if current.rpartition("#")[2] != self.label.rpartition("#")[2]:
            raise GameContractError(
                f"{self.source.name} is now {current}, and no longer {self.label}"
            )
        return load_functions(self.source)

    def game(self, values: Values) -> "Game":
        from engines.games.external.rules import build_game

        return build_game(self.functions, values)

    def encoding(self, values: Values) -> "Encoding":
        from engines.games.external.rules import build_encoding

        return build_encoding(self.functions, cast(GridShape, self.shape(values)))

    def renderer(self, game: "Game") -> "Renderer":
        from engines.games.external.rules import TextRenderer

        return TextRenderer(game, self.functions)


def external_spec(manifest: RecordTable) -> ExternalGameSpec:
    """Returns the spec that `manifest` describes, without running any of the game's code."""
    return _cached_spec(str(manifest), manifest.content, getattr(manifest, "text", None))


@functools.cache
def _cached_spec(label: str, content: str, text: str | None) -> ExternalGameSpec:
    info = _ManifestFields(**json.loads(content))
    (shortest, typical, longest), max_plies = info.plies, info.max_plies
    limit = setting(
        max_plies, "It is a draw after so many plies.", low=1, high=max_plies, smoke_limit=30
    )

    def capped(plies: int, values: Values) -> int:
        return min(plies, int(values.get("max_plies", max_plies)))

    return ExternalGameSpec(
        package="engines.games.external",
        rules_version=1,  # its label tells versions apart
        unread=("symmetry",),
        sides=(info.sides[0], info.sides[1]),
        rule_settings=make_dataclass("ExternalRules", [("max_plies", int, limit)], frozen=True),
        encoding_settings=NoSettings,
        shape=lambda values: GridShape(*info.shape),
        typical_plies=lambda values: capped(typical, values),
        ply_range=lambda values: (capped(shortest, values), capped(longest, values)),
        typical_moves=info.typical_moves,
        step_seconds=_COMPILED_STEP_SECONDS if info.is_compiled else _PYTHON_STEP_SECONDS,
        defaults={} if info.has_squares else {"heads": "dense"},
        label=label,
        source=GameSource(info.kind, info.name, text),
        is_compiled=info.is_compiled,
    )
