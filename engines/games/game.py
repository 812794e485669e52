"""A game as Python sees it: each method advances a whole batch of states in one compiled call."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from engines.arrays import Array, Floats, Indices, Moves, Rules, State, States
from engines.events import CheckpointReading
from engines.games import kernels
from engines.games.kernels import Kernels
from engines.jit import kernel
from engines.settings import Values


class Positions(NamedTuple):
    """States with their legal moves. Those of state i are `moves[offsets[i]:offsets[i + 1]]`.

    Priors, visit counts and policy targets are flat arrays that line up with `moves`.
    """

    states: States
    moves: Moves
    offsets: Indices


class Notation(Protocol):
    """A game's text forms. The parsers raise NotationError."""

    def parse_position(self, game: "Game", text: str) -> State: ...
    def parse_move(self, game: "Game", state: State, text: str) -> int: ...
    def format_move(self, state: State, move: int) -> str: ...


@dataclass(frozen=True)
class Game:
    """A game under one set of rule settings."""

    kernels: Kernels
    endless_rules: Rules  # the same rules with no ply limit or draw rule
    notation: Notation
    state_size: int
    max_moves: int  # no position has more legal moves
    symmetries: int
    longest_turn: int = 1  # the most moves that a side can make in a row
    capture_values: Callable[[Positions], Floats] | None = (
        None  # the worth of what each move captures
    )
    relisted: Callable[["Game", Values], "Game"] | None = None  # see `seen_by`
    can_extend_openings: bool = True  # whether more random moves may set like openings apart
    habits: Callable[[States, Moves], Iterable[CheckpointReading]] | None = (
        None  # of whoever made the moves
    )

    def for_player(self, settings: Values) -> "Game":
        """This game, with the moves that a player of these settings chooses from.

        Where moves are too many to list, each player has a list of its own. States are the same.
        """
        return self.relisted(self, settings) if self.relisted else self

    def endless(self) -> "Game":
        """This game with no ply limit or draw rule."""
        return replace(self, kernels=self.kernels._replace(rules=self.endless_rules))

    def start(self, count: int, rng: np.random.Generator) -> States:
        states = np.empty((count, self.state_size), np.int32)
        _reset_all(self.kernels, states, rng.integers(2**63, size=count))
        return states

    def positions(self, states: States) -> Positions:
        """Lists each state's legal moves. A finished game has none."""
        moves = np.empty(len(states) * self.max_moves, np.int64)
        offsets = np.zeros(len(states) + 1, np.int64)
        _list_all(self.kernels, states, moves, offsets)
        return Positions(states, moves[: offsets[-1]], offsets)

    def play(self, states: States, moves: Moves) -> States:
        """The states after one legal move in each. Legality is not checked."""
        after = states.copy()
        _play_all(self.kernels, after, moves)
        return after

    def status(self, states: States) -> tuple[Indices, Array]:
        """Each state's side to move, and its outcome for side 0 (NaN while unfinished)."""
        sides, outcomes = np.empty(len(states), np.int64), np.empty(len(states))
        _status_all(self.kernels, states, sides, outcomes)
        return sides, outcomes

    def transform(self, positions: Positions, symmetries: Indices) -> Positions:
        """Applies one symmetry to each position. Moves keep their order, so policies still fit."""
        mapped = Positions(positions.states.copy(), positions.moves.copy(), positions.offsets)
        _transform_all(self.kernels, mapped, symmetries)
        return mapped


@kernel
def _reset_all(game: Kernels, states: States, seeds: Indices) -> None:
    for row in range(len(states)):
        kernels.reset(game, states[row], seeds[row])


@kernel
def _list_all(game: Kernels, states: States, moves: Moves, offsets: Indices) -> None:
    for row in range(len(states)):
        end = offsets[row]
        if np.isnan(kernels.outcome(game, states[row])):
            end += kernels.legal_moves(game, states[row], moves[end:])
        offsets[row + 1] = end


@kernel
def _play_all(game: Kernels, states: States, moves: Moves) -> None:
    for row in range(len(states)):
        kernels.play(game, states[row], moves[row])


@kernel
def _status_all(game: Kernels, states: States, sides: Indices, outcomes: Array) -> None:
    for row in range(len(states)):
        sides[row] = kernels.side_to_move(game, states[row])
        outcomes[row] = kernels.outcome(game, states[row])


@kernel
def _transform_all(game: Kernels, positions: Positions, symmetries: Indices) -> None:
    states, moves, offsets = positions
    for row in range(len(states)):
        own_moves = moves[offsets[row] : offsets[row + 1]]
        kernels.transform(game, states[row], own_moves, symmetries[row])


# Counts the sequences of turns of a given length: the standard check of a move generator.
#
# A turn is all the moves that a side makes in a row, such as the hops of a multi-jump.

# Compiled code cannot be interrupted, so Python walks the top of a deep tree.
_COMPILED_DEPTH = 4
_FRAME = np.dtype([("untried", np.int64), ("turns_left", np.int64)])


def perft(game: Game, state: State, depth: int) -> int:
    """The number of ways to take `depth` turns from `state`."""
    if depth == 0:
        return 1
    if depth > _COMPILED_DEPTH:
        moves = game.positions(state[None]).moves
        children = game.play(np.tile(state, (len(moves), 1)), moves)
        depths = depth - (game.status(children)[0] != game.status(state[None])[0])
        return sum(perft(game, *pair) for pair in zip(children, depths.tolist(), strict=True))
    levels = depth * game.longest_turn + 1
    frames, move_lists = np.zeros(levels, _FRAME), np.empty((levels, game.max_moves), np.int64)
    frames["turns_left"][0] = depth
    path = np.tile(state, (levels, 1))
    return _count(game.kernels, path, move_lists, frames, game.longest_turn == 1)


@kernel
def _count(game: Kernels, path: States, move_lists: Array, frames: Array, alternates: bool) -> int:
    """A depth-first walk. If the sides alternate, it counts the last moves without playing them."""
    total = level = 0
    while True:
        if frames[level]["turns_left"] == 0:
            total += 1
        elif np.isnan(kernels.outcome(game, path[level])):
            count = kernels.legal_moves(game, path[level], move_lists[level])
            if alternates and frames[level]["turns_left"] == 1:
                total += count
            else:
                frames[level]["untried"] = count
        while frames[level]["untried"] == 0:
            if level == 0:
                return total
            level -= 1
        frame, state, child = frames[level], path[level], path[level + 1]
        frame["untried"] -= 1
        kernels.copy_state(state, child)
        kernels.play(game, child, move_lists[level, frame["untried"]])
        ends_turn = kernels.side_to_move(game, child) != kernels.side_to_move(game, state)
        level += 1
        frames[level]["turns_left"] = frame["turns_left"] - ends_turn
