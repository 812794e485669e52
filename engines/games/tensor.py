"""The interface of rules that are written as tensor operations. A game may have these too."""

from typing import NamedTuple, Protocol

from torch import Tensor

from engines.arrays import States


class LegalMoves(NamedTuple):
    moves: tuple[Tensor, ...]  # in a form that only the game knows
    counts: Tensor  # [games]
    outcomes: Tensor  # [games]: for side 0, or NaN while the game goes on


class TensorGame(Protocol):
    """A batch is one tensor, with a column for each game."""

    def load(self, states: States) -> Tensor: ...
    def legal(self, games: Tensor) -> LegalMoves: ...

    def play(self, games: Tensor, legal: LegalMoves, choices: Tensor) -> Tensor:
        """Makes each game's move of that number, in the compiled engine's order.

        A finished game takes move 0 without harm, and means nothing afterwards.
        """
