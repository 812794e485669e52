"""The interface of rules written as tensor operations, which a game may have as well."""

from typing import NamedTuple, Protocol

from torch import Tensor

from engines.arrays import States


class LegalMoves(NamedTuple):
    """The legal moves and the outcome of each game in a batch."""

    moves: tuple[Tensor, ...]  # in a form that only the game knows
    counts: Tensor  # [games]: the number of legal moves
    outcomes: Tensor  # [games]: for side 0, or NaN while the game goes on


class TensorGame(Protocol):
    """A game's rules as tensor operations. A batch is a tensor [state rows, games]."""

    def load(self, states: States) -> Tensor:
        """Converts the compiled engine's `states` to a batch on this game's device."""

    def legal(self, games: Tensor) -> LegalMoves:
        """Finds the legal moves and the outcomes of the batch `games`."""

    def play(self, games: Tensor, legal: LegalMoves, choices: Tensor) -> Tensor:
        """Returns the batch after one move in each game.

        Args:
            games: The batch.
            legal: The result of `legal(games)`.
            choices: [games] indices into each game's legal moves, in the compiled engine's order. A
                finished game takes 0 without harm, and its state means nothing afterwards.
        """
