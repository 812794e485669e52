"""The sizes that an encoding imposes on a network."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from engines.player_specs import BASELINES, DEFAULT_OPPONENTS, Baseline, Baselines, parse_baseline
from engines.settings import Values

if TYPE_CHECKING:
    import torch

    from engines.games.encoding import Encoding
    from engines.games.game import Game
    from engines.games.render import Renderer
    from engines.games.tensor import TensorGame


class GridShape(NamedTuple):
    """A board drawn on a rectangle of planes."""

    height: int
    width: int
    planes: int  # input planes
    actions: int  # outputs of a dense policy head
    action_planes: int  # outputs for each cell of a convolutional policy head
    features: int = 0  # inputs that have no place on the board

    @classmethod
    def without_overflow(
        cls, height: int, width: int, planes: int, anchors: int, per_anchor: int
    ) -> "GridShape":
        """For an encoding that has a place for every move, and leaves the overflow unused."""
        return cls(height, width, planes, anchors * per_anchor + 1, per_anchor + 1)


class CellShape(NamedTuple):
    """A board as a list of the cells that matter, each with its neighbours."""

    features: int  # inputs for each cell
    action_planes: int  # policy outputs for each cell
    pools: int  # the sets of cells that the value head sums over
    typical_cells: int  # in a position, for estimates of cost


class HandShape(NamedTuple):
    """A grid, and a hand of pieces that have features. A move puts a piece on a cell."""

    height: int
    width: int
    planes: int
    features: int
    piece_features: tuple[str, ...]  # their names
    typical_pieces: int  # in a hand, for estimates of cost
    known_pieces: tuple[int, ...] | None  # the keys, in order, of those that a flat head is for


EncodingShape: TypeAlias = GridShape | CellShape | HandShape


# What can be known about a game without compiling it: enough to check and price a space.


@dataclass(frozen=True)
class GameSpec:
    """A game's declarations, and where its compiled half is."""

    package: str  # holds rules.build_game, encoding.build_encoding and picture.artist
    rules_version: int  # raise it when a change to the rules makes results incomparable
    sides: tuple[str, str]  # the names of sides 0 and 1
    rule_settings: type
    encoding_settings: type
    shape: Callable[[Values], EncodingShape]
    typical_plies: Callable[[Values], int]
    ply_range: Callable[[Values], tuple[int, int]]  # what the mean game may last, at the extremes
    typical_moves: int  # legal in a position
    step_seconds: float  # to list the moves and make one, on the reference core
    transfer_setting: str | None = None  # a rule whose other choices the best design is tried on
    has_tensor_rules: bool = False  # in the package's tensor.TensorRules
    baselines: Baselines = field(
        default_factory=BASELINES.copy
    )  # the players that need no training
    default_opponents: tuple[str, ...] = DEFAULT_OPPONENTS  # the fixed part of a ladder
    opening_plies: int = 2  # random ones that start a match's games, unless a study says otherwise
    komi_setting: str | None = None  # a rule that makes it harder for side 0 as it rises
    # Rule settings that are each in range but do not go together: the one to change, and why.
    rule_conflicts: Callable[[Values], Iterable[tuple[str, str]]] | None = None
    defaults: Values = field(default_factory=dict)  # that suit it better than an agent's own
    is_compiled: bool = True

    def baseline(self, name: str) -> Baseline:
        """The player that `contenders.name_of` writes so."""
        return parse_baseline(name, self.baselines)

    def reply_seconds(self, opponents: Sequence[str], plies_left: float) -> float:
        """For a move by each of these classic players, on the reference core."""
        steps = (self.baseline(n).steps_per_move(self.typical_moves, plies_left) for n in opponents)
        return self.step_seconds * sum(steps)

    def length_range(self, rules: Values) -> tuple[float, float]:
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

    def renderer(self, game: "Game") -> "Renderer":
        renderer: Renderer = import_module(f"{self.package}.render").build_renderer(game)
        return renderer

    def tensor_game(self, game: "Game", place: "torch.device") -> "TensorGame":
        """The same game under the same rules, on that device."""
        module = import_module(f"{self.package}.tensor")
        tensor_game: TensorGame = module.TensorRules(game.kernels.rules, place)
        return tensor_game
