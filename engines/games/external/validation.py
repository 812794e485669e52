"""Plays a foreign game at random, holds it to the contract, and notes what it is like."""

import hashlib
import numbers
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from engines.arrays import Floats, Indices
from engines.games.external.loader import GameContractError, GameFunctions, wrap_game_errors
from engines.games.spec import GridShape

MOST_ACTIONS, MOST_PLIES, MOST_INPUTS = 100_000, 10_000, 1_000_000
_PLIES, _FEWEST_GAMES = 1000, 2  # a passport's digest depends on these, so they never change


class GameStatistics(NamedTuple):
    digest: str  # of all that was seen, so it changes with the rules but not with their code
    board: tuple[int, int, int]  # height, width, planes
    lengths: list[int]
    typical_moves: int


class _Sight(NamedTuple):
    """All that a state shows."""

    outcome: float | None
    side: int = 0
    moves: tuple[int, ...] = ()
    planes: bytes = b""


def validate_game(game: GameFunctions, plies: int = _PLIES) -> GameStatistics:
    """Raises BrokenRule, with the moves that lead to it."""
    _check_constants(game)
    surveyor, lengths = _Surveyor(game), list[int]()
    while sum(lengths) < plies or len(lengths) < _FEWEST_GAMES:
        lengths.append(surveyor.play_a_game())
    assert surveyor.board
    digest = surveyor.digest.hexdigest()[:8]
    return GameStatistics(digest, surveyor.board, lengths, round(fmean(surveyor.move_counts)))


def planes_of(observation: Any) -> Floats:
    """[height, width, planes]. A matrix is one plane, and a vector is the planes of one square."""
    seen = np.asarray(observation, np.float32)
    return seen[None, None] if seen.ndim == 1 else seen[:, :, None] if seen.ndim == 2 else seen


class _Surveyor:
    def __init__(self, game: GameFunctions) -> None:
        self._game, self._dice = game, random.Random(0)
        self._path: list[int] = []
        self.board: tuple[int, int, int] | None = None
        self.move_counts: list[int] = []
        terms = int(game.ACTIONS), int(game.MAX_PLIES), game.VERSION
        self.digest = hashlib.sha256(repr(terms).encode())

    def play_a_game(self) -> int:
        self._path = []
        with self._saying_where():
            state = self._call("start")
            sight = self._look(state)
            _need(sight.outcome is None, "start must give a game that is not over")
            _need(self._look(self._call("start")) == sight, "start must always give the same state")
            while sight.outcome is None and len(self._path) < self._game.MAX_PLIES:
                self._check_extras(state, sight)
                self.move_counts.append(len(sight.moves))
                state, sight = self._step(state, sight)
                self.digest.update(repr(sight).encode())
            self._call("show", state)
        return len(self._path)

    def _step(self, state: Any, sight: _Sight) -> tuple[Any, _Sight]:
        move = sight.moves[int(self._dice.random() * len(sight.moves))]  # alike in every Python
        after = self._call("play", state, move)
        _need(after is not None, "play must return the next state, but it returned None")
        _need(self._look(state) == sight, "play must leave its state as it was, and return a copy")
        twin = self._call("play", state, move)
        self._path.append(move)
        sight = self._look(after)
        _need(self._look(twin) == sight, "a move must always have the same result, with no chance")
        return after, sight

    def _look(self, state: Any) -> _Sight:
        if self._game.is_compiled:
            is_flat = isinstance(state, np.ndarray) and (state.dtype, state.ndim) == (np.int32, 1)
            _need(is_flat, "a compiled game's state must be a flat array of int32")
        if (outcome := self._call("outcome", state)) is not None:
            is_result = _is(numbers.Real, outcome) and -1 <= outcome <= 1
            _need(is_result, "outcome must be None, or a number from -1 to 1", outcome)
            return _Sight(round(float(outcome), 6) + 0.0)
        side, moves = self._call("side_to_move", state), self._call("legal_moves", state)
        _need(_is(numbers.Integral, side) and side in (0, 1), "side_to_move must be 0 or 1", side)
        _need(hasattr(moves, "__len__"), "legal_moves must return a list", moves)
        _need(len(moves) > 0, "a game whose outcome is None must have a legal move, if only a pass")
        limit = self._game.ACTIONS
        if strays := [m for m in moves if not (_is(numbers.Integral, m) and 0 <= m < limit)]:
            _need(False, f"a move must be a whole number from 0 to {limit - 1}", strays[0])
        _need(len(set(moves)) == len(moves), "legal_moves must list no move twice", moves)
        return _Sight(None, int(side), tuple(sorted(map(int, moves))), self._planes(state))

    def _planes(self, state: Any) -> bytes:
        observation = self._call("observe", state)
        with wrap_game_errors("making an array of what observe returned"):
            planes = planes_of(observation)
        rule = f"observe must give 1 to 3 dimensions, and 1 to {MOST_INPUTS:,} numbers"
        _need(planes.ndim == 3 and 0 < planes.size <= MOST_INPUTS, rule, np.shape(observation))
        _need(np.isfinite(planes).all(), "observe must give finite numbers")
        if self.board is None:
            height, width, depth = planes.shape
            self.board = height, width, depth
            self._check_squares(height, width)
        _need(planes.shape == self.board, f"observe must keep the shape {self.board}", planes.shape)
        return planes.astype("<f4").tobytes()

    def _check_squares(self, height: int, width: int) -> None:
        rule = f"square must give a row below {height} and a column below {width}"
        for move in range(self._game.ACTIONS) if self._game.square else ():
            place = self._call("square", move)
            is_pair = np.shape(place) == (2,) and all(_is(numbers.Integral, x) for x in place)
            _need(is_pair and 0 <= place[0] < height and 0 <= place[1] < width, rule, place)
            self.digest.update(repr([*map(int, place)]).encode())

    def _check_extras(self, state: Any, sight: _Sight) -> None:
        if self._game.heuristic:
            guess = self._call("heuristic", state)
            is_inside = _is(numbers.Real, guess) and -1 < guess < 1
            _need(is_inside, "heuristic must lie strictly between -1 and 1", guess)
            self.digest.update(f"{guess:.6f}".encode())
        if self._game.move_name:
            name = self._call("move_name", state, sight.moves[0])
            _need(isinstance(name, str), "move_name must give text", name)

    def _call(self, name: str, *arguments: Any) -> Any:
        """A compiled function runs as Python here, which is quicker than compiling it."""
        function = getattr(self._game, name)
        with wrap_game_errors(name):
            return getattr(function, "py_func", function)(*arguments)

    @contextmanager
    def _saying_where(self) -> Iterator[None]:
        try:
            yield
        except GameContractError as error:
            moves = " ".join(map(str, self._path))
            where = f"after the moves {moves}" if moves else "at the start"
            raise GameContractError(f"{where}: {error}") from error.__cause__


def _check_constants(game: GameFunctions) -> None:
    for name, most in {"ACTIONS": MOST_ACTIONS, "MAX_PLIES": MOST_PLIES, "VERSION": 10**9}.items():
        value = getattr(game, name)
        is_whole = _is(numbers.Integral, value) and 1 <= value <= most
        _need(is_whole, f"{name} must be a whole number from 1 to {most:,}", value)
    are_names = np.shape(game.SIDES) == (2,) and all(isinstance(name, str) for name in game.SIDES)
    _need(are_names and len(set(game.SIDES)) == 2, "SIDES must be two names", game.SIDES)


def _is(kind: type, value: object) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _need(holds: object, rule: str, *found: object) -> None:
    if not holds:
        raise GameContractError(rule + "".join(f", not {each!r:.80}" for each in found))


# Where a convolutional head finds each of a foreign game's moves.


def places(game: GameFunctions, height: int, width: int) -> tuple[Indices, Indices]:
    """Each move's cell and plane. Moves that have no square are all read at the middle."""
    square = game.square or (lambda move: (height // 2, width // 2))
    cells = [row * width + column for row, column in map(square, range(game.ACTIONS))]
    taken, planes = Counter[int](), []
    for cell in cells:
        planes.append(taken[cell])
        taken[cell] += 1
    return np.array(cells, np.int64), np.array(planes, np.int64)


def shape_of(game: GameFunctions, board: tuple[int, int, int]) -> GridShape:
    """Each head has one output more, which is the unused overflow."""
    _, planes = places(game, *board[:2])
    return GridShape(*board, int(game.ACTIONS) + 1, int(planes.max()) + 2)
