"""Takes readings of a player while it is tested, in a game that has habits to look for."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from engines.arrays import Moves, States
from engines.events import Reading
from engines.games.game import Game, Positions
from engines.players import Player

_STATES_KEPT = 8  # of each batch


class Watched:
    """A Player."""

    def __init__(self, game: Game, player: Player) -> None:
        self._game, self._player = game, player
        self._totals: dict[tuple[str, str], float] = {}
        self._times = Counter[tuple[str, str]]()
        self._seen: list[States] = []

    def __call__(self, states: States) -> Moves:
        moves = self._player(states)
        if self._game.habits:
            self._seen.append(states[:_STATES_KEPT].copy())
            for kind, name, total, times in self._game.habits(states, moves):
                self._totals[kind, name] = self._totals.get((kind, name), 0) + total
                self._times[kind, name] += times
        return moves

    def readings(self, of_network: Callable[[Positions], list[Reading]]) -> list[Reading]:
        """Its habits, and what its network tells on some of the positions that it met."""
        if not self._seen:
            return []
        habits = (Reading(*key, total, self._times[key]) for key, total in self._totals.items())
        sample = self._game.positions(np.concatenate(self._seen))
        return [*(habit for habit in habits if habit.times), *of_network(sample)]
