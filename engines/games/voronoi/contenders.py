"""The players of Bouzy, Métivier and Pellier's "MCTS Experiments on the Voronoi Game" (2011).

The defaults are their constants, where they give one. The compiled halves are in `players/`.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from engines import contenders
from engines.contenders import Classic, by_kind, exploration_setting, name_of
from engines.games.voronoi.settings import MAX_DISCRETISATION
from engines.settings import setting
from engines.stopwatch import Pulse

if TYPE_CHECKING:
    from numpy.random import Generator

    from engines.games.game import Game
    from engines.players import Player

_STEPS_A_SCORE = 3  # the time to score a board, in random moves


@dataclass(frozen=True)
class _Gridded(Classic):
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

    def player(self, game: "Game", rng: "Generator", pulse: Pulse) -> "Player":
        from engines.games.voronoi.players.direct import with_endings

        own = game.seen_by(vars(self))
        depths = [1] * self.last_move + [2] * self.before_last_move
        return with_endings(own, self._usual(own, rng, pulse), depths, rng, pulse)

    def _usual(self, game: "Game", rng: "Generator", pulse: Pulse) -> "Player":
        """How it makes its other moves."""
        return super().player(game, rng, pulse)  # type: ignore[safe-super]

    def steps_a_move(self, moves: int, plies_left: float) -> float:
        points = self.discretisation**2 or moves
        endings = (self.last_move * points + self.before_last_move * points**2 / 8) / plies_left / 2
        return _STEPS_A_SCORE * (endings + self._scores_a_move(points))

    def _scores_a_move(self, points: int) -> float:
        return 1


@dataclass(frozen=True)
class DepthOne(_Gridded):
    kind = "depth_one"

    def _usual(self, game: "Game", rng: "Generator", pulse: Pulse) -> "Player":
        return contenders.Minimax(1).player(game, rng, pulse)

    def _scores_a_move(self, points: int) -> float:
        return points / 2


@dataclass(frozen=True)
class BiggestCellAttack(_Gridded):
    kind = "bca"

    def _usual(self, game: "Game", rng: "Generator", pulse: Pulse) -> "Player":
        from engines.games.voronoi.players.direct import attacker

        return attacker(rng)


@dataclass(frozen=True)
class DefensiveBalanced(_Gridded):
    kind = "db"

    def _usual(self, game: "Game", rng: "Generator", pulse: Pulse) -> "Player":
        from engines.games.voronoi.players.direct import defender

        return defender(game, rng, pulse)


@dataclass(frozen=True)
class OneRound(_Gridded):
    kind = "one_round"

    def _usual(self, game: "Game", rng: "Generator", pulse: Pulse) -> "Player":
        from engines.games.voronoi.players.direct import defender

        return defender(game, rng, pulse, attacks=True)

    def _scores_a_move(self, points: int) -> float:
        return points / 4


@dataclass(frozen=True)
class Uct(_Gridded, contenders.Uct):
    exploration: float = exploration_setting(1.0)  # 2 √C, as their results lie in [0, 1]

    def _scores_a_move(self, points: int) -> float:
        return self.simulations * (1 + points / 400)


@dataclass(frozen=True)
class Rave(Uct, contenders.Rave):
    kind = "rave"

    def _scores_a_move(self, points: int) -> float:
        return super()._scores_a_move(points) + self.simulations * points / 400


@dataclass(frozen=True)
class Lgp(Uct):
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

    def _usual(self, game: "Game", rng: "Generator", pulse: Pulse) -> "Player":
        from engines.games.voronoi.players.lgp import LightGaussianProcess

        return LightGaussianProcess(game, rng, pulse, **self.terms())

    def terms(self) -> dict[str, Any]:
        return super().terms() | {"g": self.lgp_g, "a": self.lgp_a, "b": self.lgp_b}

    def _scores_a_move(self, points: int) -> float:
        return super()._scores_a_move(points) + self.simulations * points / 150


@dataclass(frozen=True)
class Rlgp(Lgp, Rave):
    kind = "rlgp"


@dataclass(frozen=True)
class BalancedUct(Uct):
    kind = "b_uct"
    noise: float = setting(
        0.025, "How far a playout's site may stray from its plan, in x and in y.", low=0, high=1
    )
    plans_in_tree: bool = setting(
        True, "The tree tries only the points that its playouts would, and not each point once."
    )

    def _usual(self, game: "Game", rng: "Generator", pulse: Pulse) -> "Player":
        from engines.games.voronoi.players.balanced import PlannedUct

        return PlannedUct(game, rng, pulse, **self.terms())

    def terms(self) -> dict[str, Any]:
        return super().terms() | {"noise": self.noise, "plans_in_tree": self.plans_in_tree}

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

    def terms(self) -> dict[str, Any]:
        return super().terms() | {"attack_base": self.attack_base}

    def _scores_a_move(self, points: int) -> float:
        return super()._scores_a_move(points) + 1.5 * self.simulations


@dataclass(frozen=True)
class AggressiveBalancedUct(BalancedUct):
    kind = "aggressive_b_uct"

    def terms(self) -> dict[str, Any]:
        return super().terms() | {"is_aggressive": True}

    def _scores_a_move(self, points: int) -> float:
        return super()._scores_a_move(points) + 2 * points


CLASSICS = contenders.CLASSICS | by_kind(
    *(Uct, Rave, Lgp, Rlgp, DepthOne, BiggestCellAttack, DefensiveBalanced, OneRound),
    *(BalancedUct, AttackBalancedUct, AggressiveBalancedUct),
)
RUNGS = tuple(map(name_of, [DepthOne(), DefensiveBalanced(), Uct()]))
