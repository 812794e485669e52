"""The declaration of an outside Hive engine as a player. `uhp_client` runs it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from engines.player_specs import Baseline
from engines.settings import setting
from engines.stopwatch import ProgressFn

if TYPE_CHECKING:
    from numpy.random import Generator

    from engines.games.game import Game
    from engines.players import HistoryPlayer

# Priors for the cost model, in random moves: nokamute's at depth 1, and a second's worth.
_FIRST_PLY_STEPS, _STEPS_PER_SECOND = 100, 500_000


@dataclass(frozen=True)
class UhpProgram(Baseline):
    """Any program that speaks the Universal Hive Protocol. It has a `depth` or a `time`."""

    kind = "uhp"
    depth: int = setting(0, "Plies that it looks ahead.", low=1, high=100, smoke_limit=1)
    time: int = setting(0, "Whole seconds a move.", low=1, high=86_399, smoke_limit=0)
    timeout: int = setting(
        60, "Seconds beyond its `time` after which it counts as hung.", low=1, high=1_000_000
    )
    command: str = setting("", "The program and its arguments. It is the rest of the text.")

    def player(self, game: "Game", rng: "Generator", on_progress: ProgressFn) -> "HistoryPlayer":
        from engines.games.hive.uhp_client import UhpPlayer

        return UhpPlayer(self, game, on_progress)

    def steps_per_move(self, moves: int, plies_left: float) -> float:
        return self.time * _STEPS_PER_SECOND or _FIRST_PLY_STEPS * moves ** ((self.depth - 1) / 3)
