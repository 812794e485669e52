"""What is known about a game without compiling it: enough to validate and price a space.

The class names of the shapes are stored with measured costs, so they must not change.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from engines.player_specs import BASELINES, DEFAULT_OPPONENTS, Baseline, Baselines, parse_baseline
from engines.settings import Value, Values, declared_settings, default_values

if TYPE_CHECKING:
    import torch

    from engines.games.display import Renderer
    from engines.games.encoding import Encoding
    from engines.games.game import Game, TensorGame


class GridShape(NamedTuple):
    """The sizes of an encoding that draws the board on a rectangle of planes."""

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
        """Returns the shape of an encoding in which every move has its own logit.

        A move is one of `per_anchor` actions at one of `anchors` places. Each head still has the
        overflow output, which stays unused.
        """
        return cls(height, width, planes, anchors * per_anchor + 1, per_anchor + 1)


class CellShape(NamedTuple):
    """The sizes of an encoding that lists the board's cells, each with up to six neighbours."""

    features: int  # inputs for each cell
    action_planes: int  # policy outputs for each cell
    pools: int  # the sets of cells that the value head sums over
    typical_cells: int  # in a position, for estimates of cost
    max_cells: int  # in a position


class HandShape(NamedTuple):
    """The sizes of an encoding with a grid and a hand of pieces. A move puts a piece on a cell."""

    height: int
    width: int
    planes: int  # input planes
    features: int  # inputs that have no place on the board
    piece_features: tuple[str, ...]  # their names
    typical_pieces: int  # in a hand, for estimates of cost
    max_pieces: int  # in a hand
    known_pieces: tuple[int, ...] | None  # a flat head's piece keys, sorted; None for relevance


EncodingShape: TypeAlias = GridShape | CellShape | HandShape
# By an encoding's setting and its value, what a network's inputs or outputs then mean.
Layouts: TypeAlias = Mapping[str, Mapping[Value, str]]


@dataclass(frozen=True)
class GameSpec:
    """A game's declarations, with methods that import and build its compiled parts."""

    package: str  # holds the modules `rules`, `encoding` and `display`
    rules_version: int  # raise it when a change to the rules makes results incomparable
    sides: tuple[str, str]  # the names of sides 0 and 1
    rule_settings: type  # a dataclass of settings
    encoding_settings: type  # a dataclass of settings
    shape: Callable[[Values], EncodingShape]  # the encoding's sizes under these settings
    typical_plies: Callable[[Values], int]  # a game's usual length under these rules
    ply_range: Callable[[Values], tuple[int, int]]  # bounds on the mean length of a game
    typical_moves: int  # legal moves in a typical position
    step_seconds: float  # to list the moves and make one, on the reference core
    transfer_setting: str | None = None  # a rule whose other choices the best design is tried on
    has_tensor_rules: bool = False  # whether the package has tensor.TensorRules
    baselines: Baselines = field(default_factory=BASELINES.copy)  # untrained players, by kind
    programs: Baselines = field(default_factory=dict)  # outside engines, which cannot be designs
    default_opponents: tuple[str, ...] = DEFAULT_OPPONENTS  # the baselines in every ladder
    opening_plies: int = 2  # the default number of random plies that open a match's games
    komi_setting: str | None = None  # a rule that makes it harder for side 0 as it rises
    # Finds rule settings that are each in range but conflict. Yields (setting to change, why).
    rule_conflicts: Callable[[Values], Iterable[tuple[str, str]]] | None = None
    defaults: Values = field(default_factory=dict)  # overrides of an agent's defaults
    unread: tuple[str, ...] = ()  # an agent's parameters that change nothing in this game
    is_compiled: bool = True  # False for an external game in plain Python
    # The parameters that an external game declares. Each choice of them has code of its own.
    own_rules: tuple[str, ...] = ()
    own_features: tuple[str, ...] = ()
    layouts: Layouts = field(default_factory=dict)

    def has_label(self, label: str) -> bool:
        """Returns whether `label` is that of an external game with this one's rules."""
        return False

    def edits_since(self, stored: "GameSpec", values: Values) -> list[str]:
        """Returns the parts of a user's game, such as `board`, that differ from the `stored` one's.

        Only those count that a trial with these `values` uses.
        """
        return []

    def layout(self, values: Values) -> dict[str, str]:
        """Returns what a network's inputs and outputs mean, by the settings that choose them."""
        declarations = declared_settings(self.encoding_settings)
        values = default_values(declarations) | dict(values)
        return {
            name: texts[values[name]]
            for name, texts in self.layouts.items()
            if not any(values[other] == value for other, value in declarations[name].unread_if)
        }

    def baseline(self, name: str) -> Baseline:
        """Returns the baseline player called `name`, such as `uct:simulations=500`."""
        return parse_baseline(name, {**self.baselines, **self.programs})

    def reply_seconds(self, opponents: Sequence[str], plies_left: float) -> float:
        """Estimates the time for one move by each of `opponents`, on the reference core.

        `opponents` are names of baselines, and `plies_left` counts to the end of the game.
        """
        steps = (self.baseline(n).steps_per_move(self.typical_moves, plies_left) for n in opponents)
        return self.step_seconds * sum(steps)

    def length_range(self, rules: Values) -> tuple[float, float]:
        """Returns the shortest and longest mean game under `rules`, in typical games."""
        plies, (shortest, longest) = self.typical_plies(rules), self.ply_range(rules)
        return shortest / plies, longest / plies

    def game(self, values: Values) -> "Game":
        """Compiles the game under the rule settings in `values`."""
        notation = import_module(f"{self.package}.display").build_notation(values)
        game: Game = import_module(f"{self.package}.rules").build_game(values, notation)
        return game

    def encoding(self, values: Values) -> "Encoding":
        """Builds the encoding that the settings in `values` choose."""
        encoding: Encoding = import_module(f"{self.package}.encoding").build_encoding(values)
        return encoding

    def renderer(self, game: "Game") -> "Renderer":
        """Builds the renderer that draws the positions of `game`."""
        renderer: Renderer = import_module(f"{self.package}.display").build_renderer(game)
        return renderer

    def tensor_game(self, game: "Game", device: "torch.device") -> "TensorGame":
        """Builds the rules of `game` as tensor operations on `device`."""
        module = import_module(f"{self.package}.tensor")
        tensor_game: TensorGame = module.TensorRules(game.kernels.rules, device)
        return tensor_game
