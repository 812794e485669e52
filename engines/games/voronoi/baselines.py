"""The players of Bouzy, Métivier and Pellier's "MCTS Experiments on the Voronoi Game" (2011).

The defaults are their constants, where they give one. The compiled halves are in `players/`.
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

_STEPS_A_SCORE = 3  # the time to score a board, in random moves
MAX_DISCRETISATION = 50


@dataclass(frozen=True)
class _Gridded(Baseline):
    """Has its own grid, and may search the end of the game in full on it."""

    discretisation: int = setting(
        0,
        "Points along a side of its own grid. 0 is the game's.",
        low=0,
        high=MAX_DISCRETISATION,
    )
    last_move: bool = setting(True, "Tries every point of its grid for the game's last move.")
    before_last_move: bool = setting(
        False, "Tries every point against every reply for the move before that."
    )

    def player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.games.voronoi.plans import with_endings

        own = game.for_player(vars(self))
        depths = [1] * self.last_move + [2] * self.before_last_move
        return with_endings(own, self._usual(own, rng, on_progress), depths, rng, on_progress)

    def _usual(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        """How it makes its other moves."""
        return super().player(game, rng, on_progress)  # type: ignore[safe-super]

    def steps_per_move(self, moves: int, plies_left: float) -> float:
        points = self.discretisation**2 or moves
        endings = (self.last_move * points + self.before_last_move * points**2 / 8) / plies_left / 2
        return _STEPS_A_SCORE * (endings + self._scores_a_move(points))

    def _scores_a_move(self, points: int) -> float:
        return 1


@dataclass(frozen=True)
class DepthOne(_Gridded):
    kind = "depth_one"

    def _usual(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        return player_specs.MinimaxBaseline(1).player(game, rng, on_progress)

    def _scores_a_move(self, points: int) -> float:
        return points / 2


@dataclass(frozen=True)
class BiggestCellAttack(_Gridded):
    kind = "bca"

    def _usual(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.games.voronoi.plans import attacker

        return attacker(rng)


@dataclass(frozen=True)
class DefensiveBalanced(_Gridded):
    kind = "db"

    def _usual(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.games.voronoi.plans import defender

        return defender(game, rng, on_progress)


@dataclass(frozen=True)
class OneRound(_Gridded):
    kind = "one_round"

    def _usual(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.games.voronoi.plans import defender

        return defender(game, rng, on_progress, attacks=True)

    def _scores_a_move(self, points: int) -> float:
        return points / 4


@dataclass(frozen=True)
class VoronoiUct(_Gridded, player_specs.UctBaseline):
    exploration: float = exploration_setting(1.0)  # 2 √C, as their results lie in [0, 1]

    def _scores_a_move(self, points: int) -> float:
        return self.simulations * (1 + points / 400)


@dataclass(frozen=True)
class VoronoiRave(VoronoiUct, player_specs.RaveBaseline):
    kind = "rave"

    def _scores_a_move(self, points: int) -> float:
        return super()._scores_a_move(points) + self.simulations * points / 400


@dataclass(frozen=True)
class Lgp(VoronoiUct):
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

    def _usual(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.games.voronoi.search import LightGaussianProcess

        return LightGaussianProcess(game, rng, on_progress, **self.search_arguments())

    def search_arguments(self) -> dict[str, Any]:
        return super().search_arguments() | {"g": self.lgp_g, "a": self.lgp_a, "b": self.lgp_b}

    def _scores_a_move(self, points: int) -> float:
        return super()._scores_a_move(points) + self.simulations * points / 150


@dataclass(frozen=True)
class Rlgp(Lgp, VoronoiRave):
    kind = "rlgp"


@dataclass(frozen=True)
class BalancedUct(VoronoiUct):
    kind = "b_uct"
    noise: float = setting(
        0.025, "How far a playout's site may stray from its plan, in x and in y.", low=0, high=1
    )
    plans_in_tree: bool = setting(
        True, "The tree tries only the points that its playouts would, and not each point once."
    )

    def _usual(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "Player":
        from engines.games.voronoi.search import PlannedUct

        return PlannedUct(game, rng, on_progress, **self.search_arguments())

    def search_arguments(self) -> dict[str, Any]:
        return super().search_arguments() | {
            "noise": self.noise,
            "plans_in_tree": self.plans_in_tree,
        }

    def _scores_a_move(self, points: int) -> float:
        return super()._scores_a_move(points) + 200


@dataclass(frozen=True)
class AttackBalancedUct(BalancedUct):
    kind = "attack_b_uct"
    attack_base: float = setting(
        2.0,
        "aB-UCT's A: with L moves left, a playout attacks the biggest cell with chance A^(1−L).",
        low=1,
        high=1000,
    )

    def search_arguments(self) -> dict[str, Any]:
        return super().search_arguments() | {"attack_base": self.attack_base}

    def _scores_a_move(self, points: int) -> float:
        return super()._scores_a_move(points) + 1.5 * self.simulations


@dataclass(frozen=True)
class AggressiveBalancedUct(BalancedUct):
    kind = "aggressive_b_uct"

    def search_arguments(self) -> dict[str, Any]:
        return super().search_arguments() | {"is_aggressive": True}

    def _scores_a_move(self, points: int) -> float:
        return super()._scores_a_move(points) + 2 * points


VORONOI_BASELINES = player_specs.BASELINES | by_kind(
    *(VoronoiUct, VoronoiRave, Lgp, Rlgp, DepthOne, BiggestCellAttack, DefensiveBalanced, OneRound),
    *(BalancedUct, AttackBalancedUct, AggressiveBalancedUct),
)
VORONOI_OPPONENTS = tuple(map(baseline_name, [DepthOne(), DefensiveBalanced(), VoronoiUct()]))
