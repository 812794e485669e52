"""Gives one of OpenSpiel's games the functions that a game file has."""

import difflib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyspiel

from engines.arrays import Floats
from engines.user_code import ContractError

_MAX_PLIES = 1000  # every state reserves a slot for each ply
_SAMPLED_GAMES = 8
_EGOCENTRIC = "egocentric_obs_tensor"  # a parameter that some games have


class OpenSpielGame:
    """An OpenSpiel game with the attributes of `GameFunctions`."""

    def __init__(self, name: str) -> None:
        """Loads the game called `name`, which may have parameters, as in `hex(board_size=7)`."""
        known, short = pyspiel.registered_names(), name.partition("(")[0]
        if short not in known:
            close = difflib.get_close_matches(short, known, 1)
            hint = f"; did you mean '{close[0]}'?" if close else ""
            raise ContractError(f"OpenSpiel has no such game{hint}")
        game = pyspiel.load_game(name)
        if _EGOCENTRIC in (parameters := game.get_parameters()) and _EGOCENTRIC not in name:
            game = pyspiel.load_game(short, parameters | {_EGOCENTRIC: True})
        self._game = game
        if unmet := list(_unmet_requirements(game)):
            raise ContractError(f"a game must {' and '.join(unmet)}")
        self.ACTIONS = game.num_distinct_actions()
        self.MAX_PLIES = min(game.max_game_length(), _MAX_PLIES)
        # Some games outlast the length that they declare, and their rules have no draw there.
        self.ply_room = min(2 * max(self.MAX_PLIES, self._sampled_length()), _MAX_PLIES)
        shape = game.observation_tensor_shape()
        self._shape = shape if len(shape) == 3 else (int(np.prod(shape)), 1, 1)
        second = self.play(first := self.start(), first.legal_actions()[0])
        self._views = 2 if second.observation_tensor(0) == second.observation_tensor(1) else 1
        _, height, width = self._shape
        self.BOARDS = {"observation": self._observation}
        if self._views == 2:
            self.BOARDS["turn_plane"] = self._with_turn_plane
        if self.ACTIONS - height * width in (0, 1):  # a move for each square, and perhaps a pass
            self.square = lambda move: divmod(move % (height * width), width)
            self.BOARDS["last_move"] = self._with_last_move
        if height * width > 1:
            self.BOARDS["flat"] = lambda state: self._observation(state).ravel()

    def _sampled_length(self) -> int:
        """Returns the plies in the longest of a few random games."""
        rng, longest = random.Random(0), 0
        for _ in range(_SAMPLED_GAMES if 2 * self.MAX_PLIES < _MAX_PLIES else 0):
            state = self.start()
            while not state.is_terminal() and state.move_number() < _MAX_PLIES:
                state.apply_action(rng.choice(state.legal_actions()))
            longest = max(longest, state.move_number())
        return longest

    def start(self) -> Any:
        return self._game.new_initial_state()

    def legal_moves(self, state: Any) -> Any:
        return state.legal_actions()

    def play(self, state: Any, move: int) -> Any:
        return state.child(move)

    def side_to_move(self, state: Any) -> Any:
        return state.current_player()

    def outcome(self, state: Any) -> float | None:
        if state.is_terminal():
            return float(state.player_return(0) / self._game.max_utility())
        if state.move_number() >= self.ply_room and self.ply_room < _MAX_PLIES:
            raise ContractError(
                f"OpenSpiel declares at most {self.MAX_PLIES} plies, but a game passed "
                f"{self.ply_room}; set a lower max_plies to call such games drawn"
            )
        return None

    def move_name(self, state: Any, move: int) -> Any:
        return state.action_to_string(move)

    def _observation(self, state: Any) -> Floats:
        """Returns the observation as [height, width, planes].

        Most games give both sides the same observation. Each side then gets its own planes, so that
        a network can tell whose move it is.
        """
        side, (planes, height, width) = state.current_player(), self._shape
        observation = np.zeros((self._views, planes * height * width), np.float32)
        observation[side % self._views] = state.observation_tensor(side)
        return observation.reshape(-1, height, width).transpose(1, 2, 0)

    def _with_turn_plane(self, state: Any) -> Floats:
        """Returns OpenSpiel's own planes, and one more that holds the side to move."""
        planes = np.reshape(state.observation_tensor(side := state.current_player()), self._shape)
        return np.dstack([*planes, np.full(self._shape[1:], side)])

    def _with_last_move(self, state: Any) -> Floats:
        """Returns the observation, and one more plane with a 1 on the square of the last move."""
        last = np.zeros(self._shape[1:], np.float32)
        if (history := state.history()) and history[-1] < last.size:  # a pass has no square
            last.flat[history[-1]] = 1
        return np.dstack([self._observation(state), last])


def _unmet_requirements(game: Any) -> Iterator[str]:
    kind, kinds = game.get_type(), pyspiel.GameType
    needs = {
        "have two players": game.num_players() == 2,
        "be played in turns": kind.dynamics == kinds.Dynamics.SEQUENTIAL,
        "have no chance": kind.chance_mode == kinds.ChanceMode.DETERMINISTIC,
        "hide nothing": kind.information == kinds.Information.PERFECT_INFORMATION,
        "be zero-sum": kind.utility == kinds.Utility.ZERO_SUM,
        "have an observation tensor": kind.provides_observation_tensor,
    }
    return (need for need, is_met in needs.items() if not is_met)
