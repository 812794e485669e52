"""Plays an external game at random, to check its contract and to measure it."""

import hashlib
import numbers
import random
from collections import Counter
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from engines.arrays import Floats, Indices
from engines.games.external import GameContractError, GameFunctions, wrap_game_errors
from engines.games.spec import GridShape

_CONSTANT_LIMITS = {"ACTIONS": 100_000, "MAX_PLIES": 10_000, "VERSION": 10**9}
_MAX_INPUTS = 1_000_000  # numbers in an observation
_DIGEST_PLIES, _MIN_GAMES = 1000, 2  # the digest depends on these, so they must never change


class GameStatistics(NamedTuple):
    """What random play shows about an external game."""

    digest: str  # of everything observed, so it changes with the rules but not with their code
    board: tuple[int, int, int]  # an observation's height, width and planes
    lengths: list[int]  # the plies of each game
    typical_moves: int  # the mean number of legal moves


class _StateView(NamedTuple):
    """Everything that a game's functions say about one state."""

    outcome: float | None
    side: int = 0
    moves: tuple[int, ...] = ()
    planes: bytes = b""

    def digest_input(self) -> bytes:
        """Returns the bytes to hash. Stored studies depend on them, so their form is fixed."""
        fields = f"outcome={self.outcome!r}, side={self.side}, moves={self.moves}"
        return f"_Sight({fields}, planes={self.planes!r})".encode()


def validate_game(game: GameFunctions, plies: int = _DIGEST_PLIES) -> GameStatistics:
    """Checks `game` over random games of at least `plies` plies in all, and measures it.

    Raises GameContractError, with the moves that lead to the error.
    """
    _check_constants(game)
    validator, lengths = _Validator(game), list[int]()
    while sum(lengths) < plies or len(lengths) < _MIN_GAMES:
        lengths.append(validator.play_game())
    assert validator.board
    digest = validator.digest.hexdigest()[:8]
    return GameStatistics(digest, validator.board, lengths, round(fmean(validator.move_counts)))


def observation_planes(observation: Any) -> Floats:
    """Converts what `observe` returned to [height, width, planes].

    A matrix is one plane, and a vector is the planes of one square.
    """
    planes = np.asarray(observation, np.float32)
    if planes.ndim == 1:
        return planes[None, None]
    return planes[:, :, None] if planes.ndim == 2 else planes


def action_positions(game: GameFunctions, height: int, width: int) -> tuple[Indices, Indices]:
    """Returns the cell and the plane, each [ACTIONS], of every move's convolutional logit.

    If the game gives its moves no squares, they are all read at the middle of the board.
    """
    square = game.square or (lambda move: (height // 2, width // 2))
    cells = [row * width + column for row, column in map(square, range(game.ACTIONS))]
    counts, planes = Counter[int](), []
    for cell in cells:
        planes.append(counts[cell])
        counts[cell] += 1
    return np.array(cells, np.int64), np.array(planes, np.int64)


def grid_shape_of(game: GameFunctions, board: tuple[int, int, int]) -> GridShape:
    """Returns the network's sizes for `game`, whose observations have the shape `board`.

    Each head has one extra output, the unused overflow.
    """
    _, planes = action_positions(game, *board[:2])
    return GridShape(*board, int(game.ACTIONS) + 1, int(planes.max()) + 2)


class _Validator:
    """Plays random games, checks every state, and hashes what it sees."""

    def __init__(self, game: GameFunctions) -> None:
        self._game, self._rng = game, random.Random(0)
        self._path: list[int] = []
        self.board: tuple[int, int, int] | None = None
        self.move_counts: list[int] = []
        constants = int(game.ACTIONS), int(game.MAX_PLIES), game.VERSION
        self.digest = hashlib.sha256(repr(constants).encode())

    def play_game(self) -> int:
        """Plays and checks one game, and returns its number of plies."""
        self._path = []
        try:
            state = self._call("start")
            view = self._view(state)
            _require(view.outcome is None, "start must give a game that is not over")
            restart = self._view(self._call("start"))
            _require(restart == view, "start must always give the same state")
            while view.outcome is None and len(self._path) < self._game.MAX_PLIES:
                self._check_optional_functions(state, view)
                self.move_counts.append(len(view.moves))
                state, view = self._step(state, view)
                self.digest.update(view.digest_input())
            self._call("show", state)
        except GameContractError as error:
            moves = " ".join(map(str, self._path))
            where = f"after the moves {moves}" if moves else "at the start"
            raise GameContractError(f"{where}: {error}") from error.__cause__
        return len(self._path)

    def _step(self, state: Any, view: _StateView) -> tuple[Any, _StateView]:
        move = view.moves[int(self._rng.random() * len(view.moves))]  # the same in every Python
        after = self._call("play", state, move)
        _require(after is not None, "play must return the next state, but it returned None")
        is_unchanged = self._view(state) == view
        _require(is_unchanged, "play must leave its state as it was, and return a copy")
        again = self._call("play", state, move)
        self._path.append(move)
        view = self._view(after)
        is_repeatable = self._view(again) == view
        _require(is_repeatable, "a move must always have the same result, with no chance")
        return after, view

    def _view(self, state: Any) -> _StateView:
        if self._game.is_compiled:
            is_flat = isinstance(state, np.ndarray) and (state.dtype, state.ndim) == (np.int32, 1)
            _require(is_flat, "a compiled game's state must be a flat array of int32")
        if (outcome := self._call("outcome", state)) is not None:
            is_result = _is_real(outcome) and -1 <= outcome <= 1
            _require(is_result, "outcome must be None, or a number from -1 to 1", outcome)
            return _StateView(round(float(outcome), 6) + 0.0)
        side, moves = self._call("side_to_move", state), self._call("legal_moves", state)
        _require(_is_whole(side) and side in (0, 1), "side_to_move must be 0 or 1", side)
        _require(hasattr(moves, "__len__"), "legal_moves must return a list", moves)
        _require(len(moves), "a game whose outcome is None must have a legal move, if only a pass")
        limit = self._game.ACTIONS
        if invalid := [m for m in moves if not (_is_whole(m) and 0 <= m < limit)]:
            _require(False, f"a move must be a whole number from 0 to {limit - 1}", invalid[0])
        _require(len(set(moves)) == len(moves), "legal_moves must list no move twice", moves)
        return _StateView(None, int(side), tuple(sorted(map(int, moves))), self._planes(state))

    def _planes(self, state: Any) -> bytes:
        observation = self._call("observe", state)
        with wrap_game_errors("making an array of what observe returned"):
            planes = observation_planes(observation)
        rule = f"observe must give 1 to 3 dimensions, and 1 to {_MAX_INPUTS:,} numbers"
        _require(planes.ndim == 3 and 0 < planes.size <= _MAX_INPUTS, rule, np.shape(observation))
        _require(np.isfinite(planes).all(), "observe must give finite numbers")
        if self.board is None:
            height, width, depth = planes.shape
            self.board = height, width, depth
            self._check_squares(height, width)
        rule = f"observe must keep the shape {self.board}"
        _require(planes.shape == self.board, rule, planes.shape)
        return planes.astype("<f4").tobytes()

    def _check_squares(self, height: int, width: int) -> None:
        rule = f"square must give a row below {height} and a column below {width}"
        for move in range(self._game.ACTIONS) if self._game.square else ():
            place = self._call("square", move)
            is_pair = np.shape(place) == (2,) and all(_is_whole(x) for x in place)
            _require(is_pair and 0 <= place[0] < height and 0 <= place[1] < width, rule, place)
            self.digest.update(repr([*map(int, place)]).encode())

    def _check_optional_functions(self, state: Any, view: _StateView) -> None:
        if self._game.heuristic:
            estimate = self._call("heuristic", state)
            is_inside = _is_real(estimate) and -1 < estimate < 1
            _require(is_inside, "heuristic must lie strictly between -1 and 1", estimate)
            self.digest.update(f"{estimate:.6f}".encode())
        if self._game.move_name:
            name = self._call("move_name", state, view.moves[0])
            _require(isinstance(name, str), "move_name must give text", name)

    def _call(self, name: str, *arguments: Any) -> Any:
        """Calls one of the game's functions: a Numba one as Python, to avoid compiling it."""
        function = getattr(self._game, name)
        with wrap_game_errors(name):
            return getattr(function, "py_func", function)(*arguments)


def _check_constants(game: GameFunctions) -> None:
    for name, limit in _CONSTANT_LIMITS.items():
        value = getattr(game, name)
        is_valid = _is_whole(value) and 1 <= value <= limit
        _require(is_valid, f"{name} must be a whole number from 1 to {limit:,}", value)
    are_names = np.shape(game.SIDES) == (2,) and all(isinstance(name, str) for name in game.SIDES)
    _require(are_names and len(set(game.SIDES)) == 2, "SIDES must be two names", game.SIDES)


def _is_real(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _is_whole(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _require(holds: object, rule: str, *found: object) -> None:
    if not holds:
        raise GameContractError(rule + "".join(f", not {each!r:.80}" for each in found))
