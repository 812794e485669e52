"""Gives a `Game` class of alpha-zero-general the functions that a game file has.

It calls the class as that project's `Arena` does: a player is 1 or −1, the legal moves are those of
the canonical board, and a result that is neither 1 nor −1 is a draw.
"""

import ast
import inspect
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from engines.arrays import Floats
from engines.user_code import ContractError, require

_MAX_PLIES = 1000  # every state reserves a slot for each ply
_FIRST_METHOD = "getInitBoard"


def game_in(module: ModuleType, call: str) -> object:
    """Returns the game that `call`, such as `OthelloGame(6)`, makes of a class in `module`.

    With no call, that is the module itself, unless it has only such a class.
    """
    classes = {
        name: value
        for name, value in vars(module).items()
        if inspect.isclass(value) and hasattr(value, _FIRST_METHOD)
    }
    own = [name for name, value in classes.items() if value.__module__ == module.__name__]
    if not call and (hasattr(module, "start") or not own):
        return module
    name, arguments, keywords = _parse_call(call or own[-1])
    known = f"it has {', '.join(own)}" if own else "it has none"
    require(name in classes, f"{name} is no class with a method {_FIRST_METHOD}; {known}")
    try:
        inspect.signature(classes[name]).bind(*arguments, **keywords)
    except TypeError as error:
        raise ContractError(f"{name}: {error}; write the game like 'FILE.py:{name}(6)'") from None
    return AlphaZeroGeneralGame(classes[name](*arguments, **keywords))


def _parse_call(text: str) -> tuple[str, list[Any], dict[str, Any]]:
    """Returns the name and the arguments of a call, all of which must be literals."""
    try:
        match ast.parse(text, mode="eval").body:
            case ast.Name(name):
                return name, [], {}
            case ast.Call(ast.Name(name), arguments, keywords):
                named = {str(each.arg): ast.literal_eval(each.value) for each in keywords}
                return name, [*map(ast.literal_eval, arguments)], named
    except (SyntaxError, ValueError):
        pass
    raise ContractError(f"{text!r} is no call with plain values; write one like OthelloGame(6)")


class _State(NamedTuple):
    board: Any
    player: int
    sign: int = 1  # −1 if the board has its colours swapped, as the second player's canonical one


class AlphaZeroGeneralGame:
    """An instance of such a class, with the attributes of `GameFunctions`."""

    MAX_PLIES = _MAX_PLIES

    def __init__(self, game: Any) -> None:
        self._game, self.ACTIONS = game, game.getActionSize()
        self.BOARDS = {"canonical": self._canonical_planes, "by_sign": self._planes_by_sign}
        height, width = self._canonical_planes(self.start()).shape[:2]
        if self.ACTIONS - height * width in (0, 1):  # a move for each square, and perhaps a pass
            self.square = lambda move: divmod(move % (height * width), width)
        # A policy that holds each move's number shows where a symmetry takes that move.
        numbers = np.arange(self.ACTIONS, dtype=float)
        images = game.getSymmetries(self._canonical(self.start()), numbers) or ()
        tables = [np.argsort(np.ravel(policy)).tolist() for _, policy in images]
        self.SYMMETRIES = [
            (partial(self._map_state, index), table.__getitem__)
            for index, table in enumerate(tables)
            if table != numbers.tolist() and table not in tables[:index]
        ]

    def start(self) -> _State:
        return _State(self._game.getInitBoard(), 1)

    def side_to_move(self, state: _State) -> int:
        return int(state.player * state.sign != 1)

    def legal_moves(self, state: _State) -> Any:
        return np.flatnonzero(self._game.getValidMoves(self._canonical(state), 1)).tolist()

    def play(self, state: _State, move: int) -> _State:
        board, player = self._game.getNextState(state.board, state.player, move)
        return _State(board, player, state.sign)

    def outcome(self, state: _State) -> float | None:
        result_for = partial(self._game.getGameEnded, state.board)
        if abs(result := result_for(state.player)) != 1:
            return None if result == 0 else 0.0
        if result_for(-state.player) == result:  # it ignores the player, as that project's Gobang
            result = self._game.getGameEnded(self._canonical(state), 1)
        return float(result * state.player * state.sign)

    def show(self, state: _State) -> str:
        return str(state.board)

    def _canonical(self, state: _State) -> Any:
        return self._game.getCanonicalForm(state.board, state.player)

    def _canonical_planes(self, state: _State) -> Floats:
        """Returns the canonical board as [height, width, planes]."""
        board = self._canonical(state)
        # That project's networks call `astype`, which is all that some boards have of an array.
        planes = np.asarray(board.astype(np.float32) if hasattr(board, "astype") else board)
        if planes.ndim == 3 and planes.shape[1:] == tuple(self._game.getBoardSize()):
            return planes.transpose(1, 2, 0)
        return np.atleast_3d(planes)

    def _planes_by_sign(self, state: _State) -> Floats:
        planes = self._canonical_planes(state)
        return np.concatenate([planes.clip(min=0), (-planes).clip(min=0)], axis=2)

    def _map_state(self, index: int, state: _State) -> _State:
        board, _ = self._game.getSymmetries(self._canonical(state), np.zeros(self.ACTIONS))[index]
        return _State(np.array(board), 1, state.player * state.sign)
