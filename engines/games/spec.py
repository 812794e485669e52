"""What can be known about a game without compiling it: enough to check and price a space."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING

from engines.contenders import CLASSICS, RUNGS, Classic, Classics, named
from engines.games.shape import Shape
from engines.settings import Values

if TYPE_CHECKING:
    import torch

    from engines.games.encoding import Encoding
    from engines.games.game import Game
    from engines.games.picture import Artist
    from engines.games.tensor import TensorGame


@dataclass(frozen=True)
class GameSpec:
    """A game's declarations, and where its compiled half is."""

    package: str  # holds rules.build_game, encoding.build_encoding and picture.artist
    rules_version: int  # raise it when a change to the rules makes results incomparable
    sides: tuple[str, str]  # the names of sides 0 and 1
    rule_settings: type
    encoding_settings: type
    shape: Callable[[Values], Shape]
    typical_plies: Callable[[Values], int]
    ply_range: Callable[[Values], tuple[int, int]]  # what the mean game may last, at the extremes
    typical_moves: int  # legal in a position
    step_seconds: float  # to list the moves and make one, on the reference core
    transfer_setting: str | None = None  # a rule whose other choices the best design is tried on
    has_tensor_rules: bool = False  # in the package's tensor.TensorRules
    classics: Classics = field(default_factory=CLASSICS.copy)  # the players that need no training
    rungs: tuple[str, ...] = RUNGS  # the fixed part of a ladder
    opening_plies: int = 2  # random ones that start a match's games, unless a study says otherwise
    komi_setting: str | None = None  # a rule that makes it harder for side 0 as it rises
    # Rule settings that are each in range but do not go together: the one to change, and why.
    rule_conflicts: Callable[[Values], Iterable[tuple[str, str]]] | None = None
    defaults: Values = field(default_factory=dict)  # that suit it better than an agent's own
    is_compiled: bool = True

    def classic(self, name: str) -> Classic:
        """The player that `contenders.name_of` writes so."""
        return named(name, self.classics)

    def reply_seconds(self, opponents: Sequence[str], plies_left: float) -> float:
        """For a move by each of these classic players, on the reference core."""
        steps = (self.classic(n).steps_a_move(self.typical_moves, plies_left) for n in opponents)
        return self.step_seconds * sum(steps)

    def leeway(self, rules: Values) -> tuple[float, float]:
        """The shortest and the longest mean game, as multiples of the typical one."""
        plies, (quickest, longest) = self.typical_plies(rules), self.ply_range(rules)
        return quickest / plies, longest / plies

    def game(self, values: Values) -> "Game":
        """The game under the rule settings in `values`."""
        game: Game = import_module(f"{self.package}.rules").build_game(values)
        return game

    def encoding(self, values: Values) -> "Encoding":
        """The encoding that the settings in `values` choose."""
        encoding: Encoding = import_module(f"{self.package}.encoding").build_encoding(values)
        return encoding

    def artist(self, game: "Game") -> "Artist":
        artist: Artist = import_module(f"{self.package}.picture").artist(game)
        return artist

    def tensor_game(self, game: "Game", place: "torch.device") -> "TensorGame":
        """The same game under the same rules, on that device."""
        module = import_module(f"{self.package}.tensor")
        tensor_game: TensorGame = module.TensorRules(game.kernels.rules, place)
        return tensor_game
