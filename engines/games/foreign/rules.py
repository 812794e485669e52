"""The kernels that all foreign games share, and the Game made of them."""

import functools
from importlib import import_module

import numpy as np

from engines.arrays import Moves, Rules, State
from engines.compiled import kernel, lowest_bit
from engines.games.foreign.faults import blaming
from engines.games.foreign.functions import Functions
from engines.games.foreign.state import (
    GUESS,
    HANDLE,
    LEGAL,
    MAX_PLIES,
    OUTCOME,
    PLY,
    SIDE,
    WORD_BITS,
    WORDS,
    Bridge,
)
from engines.games.game import Game
from engines.games.kernels import link
from engines.games.notation import at_move, not_legal
from engines.settings import Values

_START = HANDLE + 1  # the rules end with the first state


@functools.cache
def bridge_to(game: Functions) -> Bridge:
    kind = "linked" if game.is_compiled else "interpreted"
    with blaming("compiling it"):
        bridge: Bridge = import_module(f"engines.games.foreign.{kind}").bridge(game)
    return bridge


def build_game(game: Functions, values: Values) -> Game:
    bridge = bridge_to(game)

    def rules(max_plies: int) -> Rules:
        return np.array([min(max_plies, game.MAX_PLIES), bridge.handle, *bridge.start], float)

    with blaming("compiling it"):
        kernels = link(
            rules(int(values.get("max_plies", game.MAX_PLIES))),
            reset=_reset,
            legal_moves=_legal_moves,
            play=bridge.play,
            side_to_move=_side_to_move,
            outcome=_outcome,
            heuristic=_heuristic,
            transform=_transform,
        )
    return Game(
        kernels,
        endless_rules=rules(game.MAX_PLIES),  # a state has room for no more
        notation=_Notation(),
        state_size=len(bridge.start),
        max_moves=game.ACTIONS,
        symmetries=1,
        longest_turn=game.MAX_PLIES,
    )


class _Notation:
    """A move is its number, and a position is its moves in order, or `start`."""

    def parse_position(self, game: Game, text: str) -> State:
        states, words = game.start(1, np.random.default_rng(0)), text.replace(",", " ").split()
        for number, word in enumerate([] if text.strip().lower() == "start" else words, 1):
            with at_move(number):
                states = game.play(states, np.array([self.parse_move(game, states[0], word)]))
        state: State = states[0]
        return state

    def parse_move(self, game: Game, state: State, text: str) -> int:
        legal = list(map(str, game.positions(state[None]).moves))
        if text.strip() not in legal:
            raise not_legal(text, legal)
        return int(text)

    def format_move(self, state: State, move: int) -> str:
        return str(move)


@kernel
def _reset(rules: Rules, state: State, seed: int) -> None:
    for slot in range(len(state)):
        state[slot] = rules[_START + slot]


@kernel
def _legal_moves(rules: Rules, state: State, moves: Moves) -> int:
    count = 0
    for word in range(state[WORDS]):
        bits = state[LEGAL + word] & (1 << WORD_BITS) - 1
        while bits:
            moves[count] = word * WORD_BITS + lowest_bit(bits)
            bits &= bits - 1
            count += 1
    return count


@kernel
def _side_to_move(state: State) -> int:
    return int(state[SIDE] & 1)


@kernel
def _outcome(rules: Rules, state: State) -> float:
    outcome = np.float64(np.int32(state[OUTCOME]).view(np.float32))
    return 0.0 if np.isnan(outcome) and state[PLY] >= rules[MAX_PLIES] else outcome


@kernel
def _heuristic(rules: Rules, state: State) -> float:
    return np.float64(np.int32(state[GUESS]).view(np.float32))


@kernel
def _transform(state: State, moves: Moves, symmetry: int) -> None:
    pass
