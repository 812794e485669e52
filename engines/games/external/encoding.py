"""An external game's boards and action encodings, as a network's encoding.

For a compiled game, each board and each action encoding becomes a kernel. One cached `fill` calls
the two by address, so a search runs with no Python between simulations, as in our own games.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import float32, int32, int64, void

from engines import ragged
from engines.arrays import Floats, Indices, Moves, States
from engines.games.encoding import EncodedGrids, GridEncoding
from engines.games.external.functions import GameFunctions
from engines.games.external.rules import PythonBridge, bridge_to, native_start
from engines.games.external.validation import action_positions, observation_planes
from engines.games.game import Positions
from engines.games.spec import GridShape
from engines.jit import address_of, caller, kernel
from engines.user_code import ContractError, wrap_errors

_BAD_SHAPE = "a board must keep its shape"
_BAD_PLACE = "an action encoding must give a row, a column and a plane that are in range"

_OBSERVE = void(int32[:, ::1], float32[:, :, :, ::1])  # states, planes
_PLACE = void(int32[:, ::1], *[int64[::1]] * 5)  # states, moves, offsets, and the three outputs
_observe, _place = caller(_OBSERVE), caller(_PLACE)

# Takes a native state and a move to its dense output, its cell and its plane.
_Locate = Callable[[Any, int], tuple[int, int, int]]


def build_encoding(
    game: GameFunctions, board: str, action_encoding: str, shape: GridShape
) -> GridEncoding:
    """Returns the encoding that has the `board` and the `action_encoding` of these names."""
    size = shape.height, shape.width
    if isinstance(bridge := bridge_to(game), PythonBridge):
        fill = _python_fill(bridge, game, board, action_encoding, size)
        return GridEncoding(shape, fill, is_compiled=False)
    with wrap_errors("compiling it"):
        observing = address_of(_board_kernel(game, board), _OBSERVE)
        placing = address_of(_move_kernel(game, action_encoding, size), _PLACE)
    return GridEncoding(shape, _compiled_fill, (observing, placing))


def _locator(game: GameFunctions, action_encoding: str, size: tuple[int, int]) -> _Locate:
    """Returns the function that places a move's logit. Numba can compile it."""
    height, width = size
    if not action_encoding:
        cells, planes = action_positions(game, height, width)
        return lambda native, move: (move, cells[move], planes[move])
    place, plane_count = game.ACTION_ENCODINGS[action_encoding]

    def locate(native: Any, move: int) -> tuple[int, int, int]:
        row, column, plane = place(native, move)
        if not (0 <= row < height and 0 <= column < width and 0 <= plane < plane_count):
            raise ContractError(_BAD_PLACE)
        cell = row * width + column
        return cell * plane_count + plane, cell, plane

    return locate


def _python_fill(
    bridge: PythonBridge,
    game: GameFunctions,
    board: str,
    action_encoding: str,
    size: tuple[int, int],
) -> Callable[[int, Positions, EncodedGrids], None]:
    observe, locate = game.BOARDS[board], _locator(game, action_encoding, size)

    def fill(parameters: int, positions: Positions, encoded: EncodedGrids) -> None:
        states, moves, offsets = positions
        places, listed, ends = [], moves.tolist(), offsets.tolist()
        for row, state in enumerate(states):
            try:
                native = bridge.native_state(state)
                planes = observation_planes(observe(native))
                if planes.shape != encoded.planes.shape[1:]:
                    raise ContractError(_BAD_SHAPE)
                encoded.planes[row] = planes
                if action_encoding:
                    places += [locate(native, move) for move in listed[ends[row] : ends[row + 1]]]
            except Exception as error:
                raise bridge.error_at(state, "encoding it", error) from error
        encoded.rows[:] = ragged.repeat_rows(np.arange(len(states)), offsets)
        every_move: Any = moves  # the unnamed encoding looks them all up at once
        outputs = np.array(places).T if action_encoding else locate(None, every_move)
        encoded.actions[:], encoded.cells[:], encoded.action_planes[:] = outputs

    return fill


@functools.cache
def _board_kernel(game: GameFunctions, board: str) -> Any:
    observe, start = game.BOARDS[board], native_start(game)

    def observe_all(states: States, planes: Floats) -> None:
        flat = planes.reshape(len(planes), -1)
        for row in range(len(states)):
            observation = observe(states[row, start:])
            if observation.size != flat.shape[1]:
                raise ContractError(_BAD_SHAPE)
            for slot, value in enumerate(observation.flat):
                flat[row, slot] = value

    return numba.njit(observe_all)


@functools.cache
def _move_kernel(game: GameFunctions, action_encoding: str, size: tuple[int, int]) -> Any:
    locate, start = numba.njit(_locator(game, action_encoding, size)), native_start(game)

    def place(
        states: States,
        moves: Moves,
        offsets: Indices,
        actions: Indices,
        cells: Indices,
        planes: Indices,
    ) -> None:
        for row in range(len(states)):
            native = states[row, start:]
            for index in range(offsets[row], offsets[row + 1]):
                actions[index], cells[index], planes[index] = locate(native, moves[index])

    return numba.njit(place)


@kernel
def _compiled_fill(addresses: tuple[int, int], positions: Positions, encoded: EncodedGrids) -> None:
    states, moves, offsets = positions
    _, _, rows, actions, cells, action_planes = encoded
    _observe(addresses[0], (states, encoded.planes))
    _place(addresses[1], (states, moves, offsets, actions, cells, action_planes))
    for row in range(len(states)):
        for index in range(offsets[row], offsets[row + 1]):
            rows[index] = row
