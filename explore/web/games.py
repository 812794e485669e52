"""What `play`'s page is told of one game: its positions, and an agent's moves.

A *move* here is what a person would call one. The engine may take it in several *steps*, as it does
the hops of a multi-jump.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeAlias
from xml.etree.ElementTree import tostring

import numpy as np

from engines.arrays import State
from engines.games import spec_of
from engines.games.display import NotationError, Renderer, at_move, quoted
from engines.games.game import Game
from engines.players import Turn, analyse_position
from engines.settings import Values
from engines.stopwatch import ProgressFn
from explore.errors import InputError
from explore.space.references import NamedPlayer, parse_player

_Steps: TypeAlias = tuple[int, ...]
_TOP_MOVES, _CACHED_PLAYERS = 5, 8


class GameService:
    """Answers the page's requests about one game."""

    def __init__(
        self,
        game: str,
        rules: Values,
        agents: Sequence[str],
        find_player: Callable[[str], NamedPlayer],
    ) -> None:
        """Sets up `game` under its checked `rules`. It is compiled on first use.

        The page suggests the `agents`, of which the first is the default opponent.
        """
        self._spec, self._rules, self._agents = spec_of(game), rules, list(agents)
        self.find_player = lru_cache(_CACHED_PLAYERS)(find_player)

    def describe(self) -> dict[str, Any]:
        """Returns the sides, the rules, the suggested agents, and the length of a random opening.

        Two agents begin with such an opening, since networks would otherwise repeat one game.
        """
        return {
            "sides": self._spec.sides,
            "rules": dict(self._rules),
            "agents": self._agents,
            "opening": max(1, self._spec.opening_plies),
        }

    def check_spelling(self, agent: str) -> None:
        """Raises InputError unless `agent` is written as a player is. It loads nothing."""
        try:
            parse_player(self._spec, agent)
        except ValueError as error:
            raise InputError(str(error)) from None

    def position(self, seed: int, moves: Sequence[str], ply: int | None = None) -> dict[str, Any]:
        """Returns the position after `ply` of the `moves`, or after all. Its outcome is side 0's.

        Its `record` describes the moves. It stops before an illegal one, and `refusal` says why.
        """
        turns, record, refusal = [self._start(seed)], [], None
        try:
            for number, text in enumerate(moves, 1):
                with at_move(number):
                    steps, after = self._play_text(turns[-1], text)
                record.append(self._describe_move(turns[-1].state, steps))
                turns.append(after)
        except NotationError as error:
            refusal = str(error)
        state, renderer = turns[: None if ply is None else ply + 1][-1].state, self._renderer
        (side,), (outcome,) = self._game.status(state[None])
        is_over = not np.isnan(outcome)
        return {
            "drawings": [tostring(each, "unicode") for each in renderer.render(state)],
            "side": int(side),
            "outcome": float(outcome) if is_over else None,
            "notes": ([renderer.ending(state)] if is_over else []) + renderer.commentary(state),
            "guide": renderer.guide(),
            "legal": [self._describe_move(state, steps) for steps in self._legal_moves(state)],
            "record": record,
            "refusal": refusal,
        }

    def analysis(
        self, seed: int, moves: Sequence[str], agent: str, on_progress: ProgressFn
    ) -> dict[str, Any]:
        """Returns `agent`'s move after `moves`, and the top moves. Values are the mover's."""
        turn, (name, spec, _) = self._start(seed), self.find_player(agent)
        for number, text in enumerate(moves, 1):
            with at_move(number):
                _, turn = self._play_text(turn, text)
        if not self._game.legal_moves(state := turn.state):
            raise NotationError("the game is over")
        rng = np.random.default_rng([seed, len(moves)])
        first, candidates = analyse_position(spec, turn, rng, on_progress)
        steps: _Steps = (first,)
        while self._renderer.is_mid_move(state, (later := self._after(turn, steps)).state):
            steps += (analyse_position(spec, later, rng, on_progress)[0],)
        top = [
            self._describe_move(state, steps if each.move == first else (each.move,))
            | {"visits": each.visits, "value": each.value}
            for each in candidates[:_TOP_MOVES]
        ]
        return self._describe_move(state, steps) | {"agent": name, "top": top}

    def _start(self, seed: int) -> Turn:
        return Turn(self._game, self._game.start(1, np.random.default_rng(seed))[0], ())

    def _step(self, state: State, step: int) -> State:
        after: State = self._game.play(state[None], np.array([step]))[0]
        return after

    def _after(self, turn: Turn, steps: _Steps) -> Turn:
        state = turn.state
        for step in steps:
            state = self._step(state, step)
        return Turn(self._game, state, (*turn.history, *steps))

    def _play_text(self, turn: Turn, text: str) -> tuple[_Steps, Turn]:
        """Returns the steps of the move `text`, and the turn after it.

        Raises NotationError unless it is one whole, legal move.
        """
        after, steps, parts = turn, list[int](), self._renderer.split_steps(text)
        for part in parts:
            steps.append(self._game.notation.parse_move(self._game, after.state, part))
            after = self._after(after, (steps[-1],))
            if self._renderer.is_mid_move(turn.state, after.state) != (len(steps) < len(parts)):
                raise NotationError(f"{quoted(text)} is not one whole move")
        return tuple(steps), after

    def _legal_moves(self, state: State) -> Iterator[_Steps]:
        for step in self._game.legal_moves(state):
            if self._renderer.is_mid_move(state, after := self._step(state, step)):
                yield from ((step, *rest) for rest in self._legal_moves(after))
            else:
                yield (step,)

    def _describe_move(self, state: State, steps: _Steps) -> dict[str, Any]:
        """Returns a move's notation, its name, its side, and the targets to click for it."""
        renderer, notation = self._renderer, self._game.notation
        text = renderer.join_steps([notation.format_move(state, step) for step in steps])
        later_targets = (renderer.click_targets(state, step)[-1] for step in steps[1:])
        return {
            "move": text,
            "name": renderer.name(state, steps[0]) or text,
            "side": int(self._game.status(state[None])[0][0]),
            "targets": [*renderer.click_targets(state, steps[0]), *later_targets],
        }

    @cached_property
    def _game(self) -> Game:
        return self._spec.game(self._rules)

    @cached_property
    def _renderer(self) -> Renderer:
        return self._spec.renderer(self._game)
