"""The terms that a study sets for all its trials: how long they train, and how they are tested."""

from dataclasses import dataclass, field

from engines.search.settings import SEARCHES, SearchSettings
from engines.settings import Values, setting


@dataclass(frozen=True)
class Budget:
    """Training ends at whichever limit comes first. An agent that learns has at least one."""

    seconds: float | None = None
    iterations: int | None = None

    @property
    def fills_time(self) -> bool:
        """Whether only the clock ends training."""
        return bool(self.seconds and not self.iterations)

    def share_used(self, seconds: float, iterations: int) -> float:
        return max(
            seconds / self.seconds if self.seconds else 0.0,
            iterations / self.iterations if self.iterations else 0.0,
        )


# The settings of an Evaluation that mean nothing to an agent that does not learn.
FOR_LEARNERS = ("search", "simulations", "c_puct", "checkpoints")


@dataclass(frozen=True)
class Evaluation:
    games: int = setting(
        100,
        "Games against each opponent at each checkpoint, half on each side.",
        low=1,
        high=1_000_000,
        rehearsal=2,
    )
    search: str = setting("puct", "The search, whatever the trial trained with.", choices=SEARCHES)
    simulations: int = setting(
        16, "Simulations a move, whatever the trial trained with.", low=1, high=10_000, rehearsal=4
    )
    c_puct: float = setting(0.8, "PUCT's exploration constant.", low=0, high=100)
    opening_plies: int = setting(
        2,
        "Random plies that start each game. An opening that repeats another gets more. In voronoi "
        "the default is 0, and none gets more.",
        low=0,
        high=100,
    )
    checkpoints: int = setting(
        3,
        "Checkpoints after the untrained one. Each has twice the training of the one before.",
        low=1,
        high=20,
        rehearsal=1,
    )
    league_games: int = setting(
        0,
        "Games in each pairing of a league of all designs, which are then ranked by Elo. 0 is no "
        "league.",
        low=0,
        high=100_000,
    )
    opponents: tuple[str, ...] = ("random",)  # as `contenders.name_of` writes them
    rules: Values = field(default_factory=dict)

    def search_settings(self) -> SearchSettings:
        return SearchSettings(self.search, self.simulations, self.c_puct)

    def marks(self) -> list[float]:
        """The shares of the budget at which trained checkpoints fall: ..., 1/4, 1/2, 1."""
        return [0.5**halvings for halvings in reversed(range(self.checkpoints))]
