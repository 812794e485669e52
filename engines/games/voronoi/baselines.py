"""The players of Bouzy, Métivier and Pellier's "MCTS Experiments on the Voronoi Game" (2011).

The defaults are the constants in their slides, where those give one; `noise` was calibrated with
spaces/voronoi-calibrate.yaml. This module only declares the players, and their compiled code is in
`plans` and `search`.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from engines import player_specs
from engines.player_specs import Baseline, baseline_name, by_kind, exploration_setting
from engines.settings import setting
from engines.stopwatch import ProgressFn

if TYPE_CHECKING:
    from numpy.random import Generator

    from engines.games.game import Game
    from engines.players import Player

_STEPS_PER_SCORE = 3  # the time to score a board, in random moves
MAX_DISCRETISATION = 50


@dataclass(frozen=True)
class _VoronoiBaseline(Baseline):
    """A player with its own grid of points, which may search the last two moves in full."""

    discretisation: int = setting(
        0, "Points along a side of its own grid. 0 is the game's.", low=0, high=MAX_DISCRETISATION
    )
    last_move: bool = setting(True, "Tries every point of its grid for the game's last move.")
    before_last_move: bool = setting(
        False, "Tries every point against every reply for the move before that."
    )

    def player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.games.voronoi.plans import with_endgame_search

        own = game.for_player(vars(self))
        main_player = self._main_player(own, rng, on_progress)
        depths = [n for n, is_on in ((1, self.last_move), (2, self.before_last_move)) if is_on]
        return with_endgame_search(own, main_player, depths, rng, on_progress)

    def _main_player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        """Returns the player that makes the moves before the endgame search takes over."""
        return super().player(game, rng, on_progress)  # type: ignore[safe-super, return-value]

    def steps_per_move(self, moves: int, plies_left: float) -> float:
        points = self.discretisation**2 or moves
        endgame = (self.last_move * points + self.before_last_move * points**2 / 8) / plies_left / 2
        return _STEPS_PER_SCORE * (endgame + self._scores_per_move(points))

    def _scores_per_move(self, points: int) -> float:
        """Estimates how many diagrams the main player scores for a move, on a grid of `points`."""
        return 1


@dataclass(frozen=True)
class DepthOne(_VoronoiBaseline):
    """Plays the point that gives the best score at once."""

    kind = "depth_one"

    def _main_player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        return player_specs.MinimaxBaseline(1).player(game, rng, on_progress)

    def _scores_per_move(self, points: int) -> float:
        return points / 2


@dataclass(frozen=True)
class BiggestCellAttack(_VoronoiBaseline):
    """BCA: plays the centroid of the opponent's biggest cell."""

    kind = "bca"

    def _main_player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.games.voronoi.plans import biggest_cell_player

        return biggest_cell_player(rng)


@dataclass(frozen=True)
class DefensiveBalanced(_VoronoiBaseline):
    """DB: builds a balanced diagram of its own sites, whatever the opponent does."""

    kind = "db"

    def _main_player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.games.voronoi.plans import balanced_player

        return balanced_player(game, rng, on_progress)


@dataclass(frozen=True)
class OneRound(_VoronoiBaseline):
    """1R2P: attacks the opponent's sites as if no more were to come."""

    kind = "one_round"

    def _main_player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.games.voronoi.plans import balanced_player

        return balanced_player(game, rng, on_progress, attacks=True)

    def _scores_per_move(self, points: int) -> float:
        return points / 4


@dataclass(frozen=True)
class VoronoiUct(_VoronoiBaseline, player_specs.UctBaseline):
    """UCT on the player's own grid."""

    exploration: float = exploration_setting(1.0)  # 2 √C, as their results lie in [0, 1]

    def _scores_per_move(self, points: int) -> float:
        return self.simulations * (1 + points / 400)


@dataclass(frozen=True)
class VoronoiRave(VoronoiUct, player_specs.RaveBaseline):
    """RAVE on the player's own grid."""

    kind = "rave"

    def _scores_per_move(self, points: int) -> float:
        return super()._scores_per_move(points) + self.simulations * points / 400


@dataclass(frozen=True)
class Lgp(VoronoiUct):
    """LGP: UCT with light Gaussian processes, which value untried points by tried ones nearby."""

    kind = "lgp"
    lgp_g: float = setting(
        2.0,
        "LGP's G: the bonus, in wins, of a point far from all that were tried.",
        low=0,
        high=100,
    )
    lgp_a: float = setting(
        180.0, "LGP's a: a result counts exp(−a d²) at a distance d.", low=0, high=100_000
    )
    lgp_b: float = setting(
        180.0, "LGP's b: a try takes exp(−b d²) of the bonus at a distance d.", low=0, high=100_000
    )

    def _main_player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.games.voronoi.search import LgpSearch

        return LgpSearch(game, rng, on_progress, **self.search_arguments())

    def search_arguments(self) -> dict[str, Any]:
        return super().search_arguments() | {"g": self.lgp_g, "a": self.lgp_a, "b": self.lgp_b}

    def _scores_per_move(self, points: int) -> float:
        return super()._scores_per_move(points) + self.simulations * points / 150


@dataclass(frozen=True)
class Rlgp(Lgp, VoronoiRave):
    """RLGP: LGP with RAVE."""

    kind = "rlgp"


@dataclass(frozen=True)
class BalancedUct(VoronoiUct):
    """B-UCT: UCT whose playouts follow balanced diagrams."""

    kind = "b_uct"
    noise: float = setting(
        0.025, "How far a playout's site may stray from its plan, in x and in y.", low=0, high=1
    )
    plans_in_tree: bool = setting(
        True, "The tree tries only the points that its playouts would, and not each point once."
    )

    def _main_player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.games.voronoi.search import BalancedUctSearch

        return BalancedUctSearch(game, rng, on_progress, **self.search_arguments())

    def search_arguments(self) -> dict[str, Any]:
        own = {"noise": self.noise, "plans_in_tree": self.plans_in_tree}
        return super().search_arguments() | own

    def _scores_per_move(self, points: int) -> float:
        return super()._scores_per_move(points) + 200


@dataclass(frozen=True)
class AttackBalancedUct(BalancedUct):
    """aB-UCT: B-UCT whose playouts sometimes attack the biggest cell."""

    kind = "attack_b_uct"
    attack_base: float = setting(
        2.0,
        "aB-UCT's A: with L moves left, a playout attacks the biggest cell with chance A^(1−L).",
        low=1,
        high=1000,
    )

    def search_arguments(self) -> dict[str, Any]:
        return super().search_arguments() | {"attack_base": self.attack_base}

    def _scores_per_move(self, points: int) -> float:
        return super()._scores_per_move(points) + 1.5 * self.simulations


@dataclass(frozen=True)
class AggressiveBalancedUct(BalancedUct):
    """AB-UCT: B-UCT whose playouts follow an aggressive plan half of the time."""

    kind = "aggressive_b_uct"

    def search_arguments(self) -> dict[str, Any]:
        return super().search_arguments() | {"is_aggressive": True}

    def _scores_per_move(self, points: int) -> float:
        return super()._scores_per_move(points) + 2 * points


VORONOI_BASELINES = player_specs.BASELINES | by_kind(
    *(VoronoiUct, VoronoiRave, Lgp, Rlgp, DepthOne, BiggestCellAttack, DefensiveBalanced, OneRound),
    *(BalancedUct, AttackBalancedUct, AggressiveBalancedUct),
)
VORONOI_OPPONENTS = tuple(map(baseline_name, [DepthOne(), DefensiveBalanced(), VoronoiUct()]))
