"""One game as the page plays it. It remembers no position: each question lists the moves so far."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any
from xml.etree.ElementTree import tostring

import numpy as np

from engines.arrays import State
from engines.games import spec_of
from engines.games.game import Game
from engines.games.notation import NotationError, at_move
from engines.games.picture import Artist
from engines.settings import Values
from engines.stopwatch import Pulse
from engines.thinking import considered
from explore.arguments import Entrant

_TOP_MOVES, _KEPT_AGENTS = 5, 8


class Table:
    def __init__(
        self, game: str, rules: Values, agents: Sequence[str], find: Callable[[str], Entrant]
    ) -> None:
        """`agents` are suggestions, the usual opponent first."""
        self._spec, self._rules, self._agents = spec_of(game), rules, list(agents)
        self.entrant = lru_cache(_KEPT_AGENTS)(find)

    def terms(self) -> dict[str, Any]:
        return {"sides": self._spec.sides, "rules": dict(self._rules), "agents": self._agents}

    def position(self, seed: int, moves: Sequence[str]) -> dict[str, Any]:
        """The outcome is side 0's, or None."""
        state, last = self._replayed(seed, moves)
        (side,), (outcome,) = self._game.status(state[None])
        legal = self._game.positions(state[None]).moves.tolist()
        return {
            "svg": tostring(self._artist.picture(state), "unicode"),
            "side": int(side),
            "outcome": None if np.isnan(outcome) else float(outcome),
            "legal": [self._told(state, move) for move in legal],
            "last": last,
        }

    def thought(self, seed: int, moves: Sequence[str], agent: str, pulse: Pulse) -> dict[str, Any]:
        """Values are for the side to move."""
        state, entrant = self._replayed(seed, moves)[0], self.entrant(agent)
        if not len(self._game.positions(state[None]).moves):
            raise NotationError("the game is over")
        rng = np.random.default_rng([seed, len(moves)])
        move, judge, weighed = considered(entrant.contender, self._game, state, rng, pulse)
        top = [
            self._told(state, each.move) | {"share": each.share, "value": each.value}
            for each in weighed[:_TOP_MOVES]
        ]
        return self._told(state, move) | {"judge": judge or entrant.name, "top": top}

    def _replayed(self, seed: int, moves: Sequence[str]) -> tuple[State, dict[str, Any] | None]:
        """Raises NotationError at an illegal move."""
        game, last = self._game, None
        states = game.start(1, np.random.default_rng(seed))
        for number, text in enumerate(moves, 1):
            with at_move(number):
                move = game.notation.parse_move(game, states[0], text)
            if number == len(moves):
                last = self._told(states[0], move)
            states = game.play(states, np.array([move]))
        return states[0], last

    def _told(self, state: State, move: int) -> dict[str, Any]:
        text, artist = self._game.notation.format_move(state, move), self._artist
        name, spots = artist.name(state, move) or text, artist.spots(state, move)
        return {"move": text, "name": name, "spots": spots}

    @cached_property
    def _game(self) -> Game:
        return self._spec.game(self._rules)

    @cached_property
    def _artist(self) -> Artist:
        return self._spec.artist(self._game)
