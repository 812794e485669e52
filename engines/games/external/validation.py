"""Plays an external game at random, to check its contract and to measure it."""

import hashlib
import itertools
import numbers
import random
from collections import Counter
from collections.abc import Callable
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from engines.arrays import Floats, Indices
from engines.games.external.functions import UNNAMED, GameFunctions, Symmetry
from engines.games.spec import GridShape
from engines.user_code import ContractError, contract_error, require, wrap_errors

_CONSTANT_LIMITS = {"ACTIONS": 100_000, "MAX_PLIES": 10_000, "VERSION": 10**9}
_MAX_INPUTS = 1_000_000  # numbers in an observation
_MAX_ACTION_PLANES = 10_000
_DIGEST_PLIES, _MIN_GAMES = 1000, 2  # the digests depend on these, so they must never change


class Digests(NamedTuple):
    """Hashes of what each part of a game did. They change with that, and not with its code."""

    rules: str  # with the heuristic, which defines the game's baselines
    boards: dict[str, str]  # each covers the rules and `square` too
    action_encodings: dict[str, str]
    symmetry: str


class GameStatistics(NamedTuple):
    """What random play shows about an external game."""

    digests: Digests
    states: str  # a hash of a compiled game's states
    shapes: dict[str, dict[str, list[int]]]  # a GridShape's fields, by board and action encoding
    lengths: list[int]  # the plies of each game
    typical_moves: int  # the mean number of legal moves


class _StateView(NamedTuple):
    """Everything that a game's rules and boards say about one state."""

    outcome: float | None
    side: int = 0
    moves: tuple[int, ...] = ()
    planes: tuple[bytes, ...] = ()  # of each board

    def digest_input(self, board: int | None) -> bytes:
        """Returns the bytes to hash. Stored studies depend on every one, `_Sight` included."""
        planes = b"" if board is None or not self.planes else self.planes[board]
        fields = f"outcome={self.outcome!r}, side={self.side}, moves={self.moves}"
        return f"_Sight({fields}, planes={planes!r})".encode()


def validate_game(game: GameFunctions, plies: int = _DIGEST_PLIES) -> GameStatistics:
    """Checks `game` over random games of at least `plies` plies in all, and measures it.

    Raises ContractError, with the moves that lead to the error.
    """
    _check_constants(game)
    validator, lengths = _Validator(game), list[int]()
    while sum(lengths) < plies or len(lengths) < _MIN_GAMES:
        lengths.append(validator.play_game())
    return validator.statistics(lengths)


def observation_planes(observation: Any) -> Floats:
    """Converts what a board's function returned to [height, width, planes].

    A matrix is one plane, and a vector is the planes of one square.
    """
    planes = np.asarray(observation, np.float32)
    if planes.ndim == 1:
        return planes[None, None]
    return planes[:, :, None] if planes.ndim == 2 else planes


def action_positions(game: GameFunctions, height: int, width: int) -> tuple[Indices, Indices]:
    """Returns the cell and the plane, each [ACTIONS], of a move's logit in the unnamed encoding.

    If the game gives its moves no squares, or the board has one, they are all read at the middle.
    """
    square = (height * width > 1 and game.square) or (lambda move: (height // 2, width // 2))
    cells = [row * width + column for row, column in map(square, range(game.ACTIONS))]
    counts, planes = Counter[int](), []
    for cell in cells:
        planes.append(counts[cell])
        counts[cell] += 1
    return np.array(cells, np.int64), np.array(planes, np.int64)


def move_tables(game: GameFunctions) -> Indices:
    """Returns [symmetries, ACTIONS]: where each symmetry takes each move. The identity is first."""
    tables = [list(range(game.ACTIONS))]
    for symmetry in game.SYMMETRIES:
        tables.append([_call(symmetry.map_move, move) for move in tables[0]])
        if invalid := [move for move in tables[-1] if not _is_whole(move)]:
            rule = "a symmetry must map a move to a whole number"
            require(False, rule, invalid[0], of=symmetry.map_move)
    return np.array(tables, np.int64)


class _Validator:
    """Plays random games, checks every state, and hashes what it sees."""

    def __init__(self, game: GameFunctions) -> None:
        self._game, self._rng = game, random.Random(0)
        self._path: list[int] = []
        self._move_counts: list[int] = []
        self._sizes: dict[str, tuple[int, ...]] = {}  # each board's height, width and planes
        self._tables = move_tables(game)[1:]
        self._next_symmetry = itertools.cycle(range(len(game.SYMMETRIES)))
        constants = repr((int(game.ACTIONS), int(game.MAX_PLIES), game.VERSION)).encode()
        self._rules, self._states = hashlib.sha256(constants), hashlib.sha256()
        self._boards = {name: hashlib.sha256(constants) for name in game.BOARDS}
        self._encodings = {name: hashlib.sha256() for name in game.ACTION_ENCODINGS}

    def play_game(self) -> int:
        """Plays and checks one game, and returns its number of plies."""
        game, self._path = self._game, []
        try:
            view = self._view(state := _call(game.start))
            require(view.outcome is None, "start must give a game that is not over", of=game.start)
            restart = self._view(_call(game.start))
            require(restart == view, "start must always give the same state", of=game.start)
            while view.outcome is None and len(self._path) < game.MAX_PLIES:
                self._check_optional_functions(state, view)
                self._check_encodings(state, view)
                self._move_counts.append(len(view.moves))
                state, view = self._step(state, view)
                self._rules.update(view.digest_input(None))
                for index, digest in enumerate(self._boards.values()):
                    digest.update(view.digest_input(index))
                self._states.update(state.tobytes() if game.is_compiled else b"")
            for index in range(len(game.SYMMETRIES)):
                self._mapped(index, state, view)
            _call(game.show, state)
        except ContractError as error:
            raise ContractError(f"{after_moves(self._path)}: {error}") from error.__cause__
        return len(self._path)

    def statistics(self, lengths: list[int]) -> GameStatistics:
        """Returns what the games so far have shown."""
        game, shapes = self._game, dict[str, dict[str, list[int]]]()
        for board, (height, width, planes) in self._sizes.items():
            # A policy has one more output for moves with no place, which only Hive has.
            per_square = int(action_positions(game, height, width)[1].max()) + 1
            outputs = {
                name: (height * width * int(each.planes), int(each.planes))
                for name, each in game.ACTION_ENCODINGS.items()
            } or {UNNAMED: (int(game.ACTIONS), per_square)}
            shapes[board] = {
                name: list(GridShape(height, width, planes, dense + 1, per_cell + 1))
                for name, (dense, per_cell) in outputs.items()
            }
        tables = hashlib.sha256(self._tables.astype("<i8").tobytes())
        digests = Digests(
            _short(self._rules),
            {name: _short(digest) for name, digest in self._boards.items()},
            {name: _short(digest) for name, digest in self._encodings.items()} or {UNNAMED: ""},
            _short(tables) if game.SYMMETRIES else "",
        )
        typical_moves = round(fmean(self._move_counts))
        return GameStatistics(digests, _short(self._states), shapes, lengths, typical_moves)

    def _step(self, state: Any, view: _StateView) -> tuple[Any, _StateView]:
        move = view.moves[int(self._rng.random() * len(view.moves))]  # the same in every Python
        after = _call(play := self._game.play, state, move)
        require(after is not None, "play must return the next state, but it returned None", of=play)
        is_unchanged = self._view(state) == view
        require(is_unchanged, "play must leave its state as it was, and return a copy", of=play)
        index = next(self._next_symmetry, None)  # they take turns, so that many cost no more
        mapped = None if index is None else self._mapped(index, state, view)
        again = _call(play, state, move)
        self._path.append(move)
        view = self._view(after)
        rule = "a move must always have the same result, with no chance"
        require(self._view(again) == view, rule, of=play)
        if index is not None:
            symmetry, image = self._game.SYMMETRIES[index], int(self._tables[index, move])
            commutes = self._view(_call(play, mapped, image)) == self._view(
                self._mapped(index, after, view)
            )
            rule = f"{_name(index, symmetry)} takes the last move to {image}"
            require(commutes, f"{rule}, which must lead to the mapped state", of=symmetry.map_move)
        return after, view

    def _mapped(self, index: int, state: Any, view: _StateView) -> Any:
        """Returns `state` under a symmetry, which must keep its outcome and map its moves."""
        symmetry = self._game.SYMMETRIES[index]
        name, function = _name(index, symmetry), symmetry.map_state
        mapped = _call(function, state)
        require(mapped is not None, f"{name} must return a state", of=function)
        is_unchanged = self._view(state) == view
        require(is_unchanged, f"{name} must leave its state as it was", of=function)
        found, images = self._view(mapped), self._tables[index, list(view.moves)].tolist()
        rule = f"{name} must keep the outcome {view.outcome}"
        require(found.outcome == view.outcome, rule, found.outcome, of=function)
        require(found.side == view.side, f"{name} must keep the side to move", of=function)
        if sorted(images) != list(found.moves):
            rule = f"{name} must give a state with the mapped moves"
            require(False, f"{rule}, but {_mismatch(view.moves, images, found.moves)}", of=function)
        return mapped

    def _view(self, state: Any) -> _StateView:
        game = self._game
        if game.is_compiled:
            is_flat = isinstance(state, np.ndarray) and (state.dtype, state.ndim) == (np.int32, 1)
            require(is_flat, "a compiled game's state must be a flat array of int32")
        if (outcome := _call(game.outcome, state)) is not None:
            is_result = _is_real(outcome) and -1 <= outcome <= 1
            rule = "outcome must be None, or a number from -1 to 1"
            require(is_result, rule, outcome, of=game.outcome)
            return _StateView(round(float(outcome), 6) + 0.0)
        side, moves = _call(game.side_to_move, state), _call(lister := game.legal_moves, state)
        is_side = _is_whole(side) and side in (0, 1)
        require(is_side, "side_to_move must be 0 or 1", side, of=game.side_to_move)
        require(hasattr(moves, "__len__"), "legal_moves must return a list", moves, of=lister)
        rule = "a game whose outcome is None must have a legal move, if only a pass"
        require(len(moves), rule, of=lister)
        if invalid := [m for m in moves if not (_is_whole(m) and 0 <= m < game.ACTIONS)]:
            rule = f"a move must be a whole number from 0 to {game.ACTIONS - 1}"
            require(False, rule, invalid[0], of=lister)
        is_distinct = len(set(moves)) == len(moves)
        require(is_distinct, "legal_moves must list no move twice", moves, of=lister)
        planes = tuple(self._planes(board, state) for board in game.BOARDS)
        return _StateView(None, int(side), tuple(sorted(map(int, moves))), planes)

    def _planes(self, board: str, state: Any) -> bytes:
        name, observe = f"the board {board}" if board else "observe", self._game.BOARDS[board]
        observation = _call(observe, state)
        with wrap_errors(f"making an array of what {name} returned"):
            planes = observation_planes(observation)
        rule = f"{name} must give 1 to 3 dimensions, and 1 to {_MAX_INPUTS:,} numbers"
        is_sized = planes.ndim == 3 and 0 < planes.size <= _MAX_INPUTS
        require(is_sized, rule, np.shape(observation), of=observe)
        require(np.isfinite(planes).all(), f"{name} must give finite numbers", of=observe)
        if board not in self._sizes:
            self._sizes[board] = planes.shape
            self._check_squares(board, *planes.shape[:2])
        rule = f"{name} must keep the shape {self._sizes[board]}"
        require(planes.shape == self._sizes[board], rule, planes.shape, of=observe)
        return planes.astype("<f4").tobytes()

    def _check_squares(self, board: str, height: int, width: int) -> None:
        if not (square := self._game.square):
            return
        rule = f"square must give a row below {height} and a column below {width}"
        for move in range(self._game.ACTIONS):
            place = _call(square, move)
            limits = (height, width) if height * width > 1 else (np.inf, np.inf)
            require(_is_within(place, limits), rule, place, of=square)
            self._boards[board].update(repr([*map(int, place)]).encode())

    def _check_encodings(self, state: Any, view: _StateView) -> None:
        height, width, _ = np.min([*self._sizes.values()], 0).tolist()
        for name, (function, planes) in self._game.ACTION_ENCODINGS.items():
            moves: dict[tuple[int, ...], int] = {}  # by their places
            for move in view.moves:
                place = _call(function, state, move)
                if not _is_within(place, (height, width, planes)):
                    rule = (
                        f"the boards are read as [rows, columns, planes], so the encoding {name} "
                        f"must give the move {move} a row below {height}, a column below {width} "
                        f"and a plane below {planes}"
                    )
                    require(False, rule, place, of=function)
                if (other := moves.setdefault(tuple(map(int, place)), move)) != move:
                    rule = f"the encoding {name} must not put both the moves {other} and {move}"
                    require(False, f"{rule} at {tuple(map(int, place))}", of=function)
            self._encodings[name].update(repr((int(planes), moves)).encode())

    def _check_optional_functions(self, state: Any, view: _StateView) -> None:
        if heuristic := self._game.heuristic:
            estimate = _call(heuristic, state)
            is_inside = _is_real(estimate) and -1 < estimate < 1
            rule = "heuristic must lie strictly between -1 and 1"
            require(is_inside, rule, estimate, of=heuristic)
            for digest in (self._rules, *self._boards.values()):
                digest.update(f"{estimate:.6f}".encode())
        if move_name := self._game.move_name:
            name = _call(move_name, state, view.moves[0])
            require(isinstance(name, str), "move_name must give text", name, of=move_name)


def after_moves(moves: list[int]) -> str:
    """Returns how a message names the position that `moves` lead to."""
    return f"after the moves {' '.join(map(str, moves))}" if moves else "at the start"


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls one of the game's functions: a Numba one as Python, to avoid compiling it."""
    try:
        return getattr(function, "py_func", function)(*arguments)
    except (Exception, SystemExit) as error:
        raise contract_error(getattr(function, "__name__", "a function"), error) from error


def _name(index: int, symmetry: Symmetry) -> str:
    name = getattr(symmetry.map_state, "__name__", "")
    return f"the symmetry {name if name.isidentifier() else index + 1}"


def _mismatch(moves: tuple[int, ...], images: list[int], legal: tuple[int, ...]) -> str:
    """Returns one way in which the `images` of `moves` differ from the `legal` moves."""
    for move, image in zip(moves, images, strict=True):
        if image not in legal:
            return f"its function for moves takes {move} to {image}, which is not legal there"
    if unmatched := set(legal) - set(images):
        return f"its function for moves takes no legal move to {min(unmatched)}"
    return "its function for moves takes two moves to one"


def _short(digest: Any) -> str:
    return str(digest.hexdigest()[:8])


def _check_constants(game: GameFunctions) -> None:
    constants = [(name, getattr(game, name), limit) for name, limit in _CONSTANT_LIMITS.items()]
    for name, encoding in game.ACTION_ENCODINGS.items():
        constants.append((f"the planes of {name}", encoding.planes, _MAX_ACTION_PLANES))
    for name, value, limit in constants:
        is_valid = _is_whole(value) and 1 <= value <= limit
        require(is_valid, f"{name} must be a whole number from 1 to {limit:,}", value)
    are_names = np.shape(game.SIDES) == (2,) and all(isinstance(name, str) for name in game.SIDES)
    require(are_names and len(set(game.SIDES)) == 2, "SIDES must be two names", game.SIDES)


def _is_within(place: Any, limits: tuple[float, ...]) -> bool:
    """Returns whether `place` is a whole number from 0 for each of `limits`, and below it."""
    return (
        isinstance(place, tuple | list | np.ndarray)
        and len(place) == len(limits)
        and all(_is_whole(x) and 0 <= x < limit for x, limit in zip(place, limits, strict=True))
    )


def _is_real(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def _is_whole(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)
