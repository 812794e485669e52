"""A game as Python sees it, perft, and the interface of a game's optional tensor rules."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from engines.arrays import Doubles, Floats, Indices, Moves, Records, Rules, State, States
from engines.events import CheckpointReading
from engines.games import kernels
from engines.games.display import Notation, at_move
from engines.games.kernels import Kernels
from engines.jit import kernel
from engines.settings import Values

if TYPE_CHECKING:
    from torch import Tensor

# Compiled code cannot be interrupted, so perft walks the top of a deep tree in Python.
_COMPILED_DEPTH = 4
_FRAME = np.dtype([("untried", np.int64), ("turns_left", np.int64)])


class Positions(NamedTuple):
    """A batch of states with their legal moves.

    The moves of state i are `moves[offsets[i]:offsets[i + 1]]`. Priors, visit counts and policy
    targets are flat arrays that line up with `moves`.
    """

    states: States  # [positions, state_size]
    moves: Moves  # [moves]
    offsets: Indices  # [positions + 1]


@dataclass(frozen=True)
class Game:
    """A game under one set of rule settings. Each method on a batch is one compiled call."""

    kernels: Kernels
    endless_rules: Rules  # the same rules with no ply limit or draw rule
    notation: Notation
    state_size: int  # int32 slots in a state
    max_moves: int  # no position has more legal moves
    symmetries: int  # including the identity
    longest_turn: int = 1  # the most moves that a side can make in a row
    capture_values: Callable[[Positions], Floats] | None = None  # [moves]: material taken
    player_view: Callable[["Game", Values], "Game"] | None = None  # see `for_player`
    # Returns statistics of a player's style, from states and the move that it chose in each.
    habits: Callable[[States, Moves], Iterable[CheckpointReading]] | None = None
    own_rules: Values = field(default_factory=dict)  # the values of its spec's `own_rules`
    python_transform: Callable[[Positions, Indices], Positions] | None = None  # replaces the kernel

    def for_player(self, settings: Values) -> "Game":
        """Returns this game with the move list that a player with these `settings` chooses from.

        Where moves are too many to list, each player has a list of its own. States are the same.
        """
        return self.player_view(self, settings) if self.player_view else self

    def endless(self) -> "Game":
        """Returns this game with no ply limit or draw rule."""
        return replace(self, kernels=self.kernels._replace(rules=self.endless_rules))

    def start(self, count: int, rng: np.random.Generator) -> States:
        """Returns `count` start positions. `rng` seeds whatever is random in them."""
        states = np.empty((count, self.state_size), np.int32)
        _reset_all(self.kernels, states, rng.integers(2**63, size=count))
        return states

    def positions(self, states: States) -> Positions:
        """Lists the legal moves of each of `states`. A finished game has none."""
        moves = np.empty(len(states) * self.max_moves, np.int64)
        offsets = np.zeros(len(states) + 1, np.int64)
        _list_all(self.kernels, states, moves, offsets)
        return Positions(states, moves[: offsets[-1]], offsets)

    def play(self, states: States, moves: Moves) -> States:
        """Returns new states after one of `moves` in each of `states`. Legality is not checked."""
        after = states.copy()
        _play_all(self.kernels, after, moves)
        return after

    def status(self, states: States) -> tuple[Indices, Doubles]:
        """Returns each state's side to move, and its outcome for side 0 (NaN while unfinished)."""
        sides, outcomes = np.empty(len(states), np.int64), np.empty(len(states))
        _status_all(self.kernels, states, sides, outcomes)
        return sides, outcomes

    def transform(self, positions: Positions, symmetries: Indices) -> Positions:
        """Returns `positions` with one of `symmetries` [positions] applied to each.

        Moves keep their order, so policies still line up with them.
        """
        if self.python_transform:
            return self.python_transform(positions, symmetries)
        mapped = Positions(positions.states.copy(), positions.moves.copy(), positions.offsets)
        _transform_all(self.kernels, mapped, symmetries)
        return mapped

    def legal_moves(self, state: State) -> list[int]:
        """Lists the legal moves of one `state`. A finished game has none."""
        moves: list[int] = self.positions(state[None]).moves.tolist()
        return moves

    def outcome(self, state: State) -> float:
        """Returns the outcome of one `state` for side 0, or NaN while it is unfinished."""
        return float(self.status(state[None])[1][0])

    def play_text(self, state: State, move: str) -> State:
        """Returns the state after `move`, given in notation. Raises NotationError if illegal."""
        parsed = self.notation.parse_move(self, state, move)
        after: State = self.play(state[None], np.array([parsed]))[0]
        return after

    def replay(self, moves: Iterable[str], state: State | None = None) -> State:
        """Returns the state after `moves`, given in notation, from `state` or else the start.

        Raises NotationError with the number of the first illegal move.
        """
        current: State = self.start(1, np.random.default_rng(0))[0] if state is None else state
        for number, move in enumerate(moves, 1):
            with at_move(number):
                current = self.play_text(current, move)
        return current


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
def _status_all(game: Kernels, states: States, sides: Indices, outcomes: Doubles) -> None:
    for row in range(len(states)):
        sides[row] = kernels.side_to_move(game, states[row])
        outcomes[row] = kernels.outcome(game, states[row])


@kernel
def _transform_all(game: Kernels, positions: Positions, symmetries: Indices) -> None:
    states, moves, offsets = positions
    for row in range(len(states)):
        own_moves = moves[offsets[row] : offsets[row + 1]]
        kernels.transform(game, states[row], own_moves, symmetries[row])


def perft(game: Game, state: State, depth: int) -> int:
    """Counts the ways to take `depth` turns from `state`: the usual check of a move generator.

    A turn is all the moves that a side makes in a row, such as the hops of a multi-jump.
    """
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
    return _count_leaves(game.kernels, path, move_lists, frames, game.longest_turn == 1)


@kernel
def _count_leaves(
    game: Kernels, path: States, move_lists: Moves, frames: Records, alternates: bool
) -> int:
    """Runs perft depth first. If the sides alternate, it counts last moves without playing them.

    Its stack is `path` [levels, state_size], `move_lists` [levels, max_moves] and `frames`.
    """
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


class LegalMoves(NamedTuple):
    """The legal moves and the outcome of each game in a batch."""

    moves: tuple["Tensor", ...]  # in a form that only the game knows
    counts: "Tensor"  # [games]: the number of legal moves
    outcomes: "Tensor"  # [games]: for side 0, or NaN while the game goes on


class TensorGame(Protocol):
    """A game's optional rules as tensor operations. A batch is one tensor [state rows, games]."""

    def load(self, states: States) -> "Tensor":
        """Converts the compiled engine's `states` to a batch on this game's device."""

    def legal(self, games: "Tensor") -> LegalMoves:
        """Finds the legal moves and the outcomes of the batch `games`."""

    def play(self, games: "Tensor", legal: LegalMoves, choices: "Tensor") -> "Tensor":
        """Returns the batch after one move in each of `games`, given `legal(games)`.

        `choices` [games] index each game's legal moves, in the compiled engine's order. A finished
        game takes 0 without harm, and its state means nothing afterwards.
        """
