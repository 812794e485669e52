"""What stands for a foreign game in a job and in a study, and the GameSpec that follows from it."""

import functools
import json
import re
from dataclasses import dataclass, make_dataclass
from importlib import import_module
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple, Self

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

_PYTHON_STEP_SECONDS, _COMPILED_STEP_SECONDS = 20e-6, 0.5e-6  # guesses, for the cost model to mend


class _Facts(NamedTuple):
    kind: str
    name: str
    sides: list[str]
    shape: list[int]
    max_plies: int
    plies: list[int]  # of random games: the fewest, the mean and the most
    typical_moves: int
    is_compiled: bool
    has_squares: bool


class GameManifest(RecordTable):
    """Its label, such as `connect_four#1f0c93ab`, ends with the survey's digest.

    A file's text travels with it to the workers. A study keeps only the facts, and so no code.
    """

    text: str | None = None

    @classmethod
    def from_source(cls, source: GameSource) -> Self:
        """Runs the game's code. Raises BrokenRule."""
        from engines.games.external.validation import shape_of, validate_game

        found = validate_game(game := load_functions(source))
        facts = _Facts(
            kind=source.kind,
            name=source.name,
            sides=list(game.SIDES),
            shape=list(shape_of(game, found.board)),
            max_plies=int(game.MAX_PLIES),
            plies=[min(found.lengths), round(fmean(found.lengths)), max(found.lengths)],
            typical_moves=found.typical_moves,
            is_compiled=game.is_compiled,
            has_squares=game.square is not None,
        )
        passport = cls(f"{_title(source)}#{found.digest}", json.dumps(facts._asdict()))
        passport.text = source.text
        return passport

    def __reduce__(self) -> tuple[Any, ...]:
        return *super().__reduce__(), {"text": self.text}


def _title(source: GameSource) -> str:
    """A file called game.py goes by its folder's name."""
    path = Path(source.name)
    name = (path.parent.name if path.stem == "game" else path.stem) if source.kind == FILE else ""
    return re.sub(r"[^\w.=-]+", "_", name or source.name).strip("_")[:40]


@dataclass(frozen=True, kw_only=True)
class ExternalGameSpec(GameSpec):
    label: str
    source: GameSource

    @functools.cached_property
    def functions(self) -> GameFunctions:
        """Raises BrokenRule if they have gone, or are no longer those of the passport."""
        try:
            now = GameManifest.from_source(self.source)
        except GameContractError as error:
            raise GameContractError(f"{self.source.name}: {error}") from None
        if now.rpartition("#")[2] != self.label.rpartition("#")[2]:
            raise GameContractError(f"{self.source.name} is now {now}, and no longer {self.label}")
        return load_functions(self.source)

    def game(self, values: Values) -> "Game":
        game: Game = import_module(f"{self.package}.rules").build_game(self.functions, values)
        return game

    def encoding(self, values: Values) -> "Encoding":
        module = import_module(f"{self.package}.rules")
        encoding: Encoding = module.ExternalEncoding(self.functions, self.shape(values))
        return encoding

    def renderer(self, game: "Game") -> "Renderer":
        renderer: Renderer = import_module(f"{self.package}.rules").TextRenderer(self.functions)
        return renderer


def external_spec(passport: RecordTable) -> ExternalGameSpec:
    """It runs none of the game's code until the game is played."""
    return _spec(str(passport), passport.content, getattr(passport, "text", None))


@functools.cache
def _spec(label: str, content: str, text: str | None) -> ExternalGameSpec:
    facts = _Facts(**json.loads(content))
    (fewest, usual, most), longest = facts.plies, facts.max_plies
    limit = setting(
        longest, "It is a draw after so many plies.", low=1, high=longest, smoke_limit=30
    )

    def within(plies: int, values: Values) -> int:
        return min(plies, int(values.get("max_plies", longest)))

    return ExternalGameSpec(
        package="engines.games.external",
        rules_version=1,  # its label tells versions apart
        sides=(facts.sides[0], facts.sides[1]),
        rule_settings=make_dataclass("ForeignRules", [("max_plies", int, limit)], frozen=True),
        encoding_settings=NoSettings,
        shape=lambda values: GridShape(*facts.shape),
        typical_plies=lambda values: within(usual, values),
        ply_range=lambda values: (within(fewest, values), within(most, values)),
        typical_moves=facts.typical_moves,
        step_seconds=_COMPILED_STEP_SECONDS if facts.is_compiled else _PYTHON_STEP_SECONDS,
        defaults={} if facts.has_squares else {"heads": "dense"},
        label=label,
        source=GameSource(facts.kind, facts.name, text),
        is_compiled=facts.is_compiled,
    )
