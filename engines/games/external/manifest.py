"""The manifest that identifies an external game in jobs and studies, and its GameSpec."""

import functools
import json
import re
from dataclasses import dataclass, make_dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

from engines.games.external.loader import (
    FILE,
    GameContractError,
    GameFunctions,
    GameSource,
    load_functions,
)
from engines.games.spec import GameSpec, GridShape
from engines.settings import NoSettings, Values, setting
from engines.tables import RecordTable

if TYPE_CHECKING:
    from engines.games.encoding import Encoding
    from engines.games.game import Game
    from engines.games.render import Renderer

_PYTHON_STEP_SECONDS, _COMPILED_STEP_SECONDS = 20e-6, 0.5e-6  # priors for the cost model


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
        from engines.games.external.rules import ExternalEncoding

        return ExternalEncoding(self.functions, cast(GridShape, self.shape(values)))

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
