"""Checkers as pure tensor operations: each call advances all its games, on the CPU or a GPU.

A batch is an int64 tensor with a column for each game. Its boards skip a bit after every second
row, so that a step is the same shift from every square, and one off the side lands in a gap:

    .  0  .  1  .  2  .  3
    4  .  5  .  6  .  7  .  (8)       down and left is +4, and down and right +5
    .  9  . 10  . 11  . 12
   13  . 14  . 15  . 16  .  (17)

It shares no rule with the compiled engine, so each checks the other.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from engines.arrays import Rules, States
from engines.games.checkers.rules import (
    KINGS,
    MAX_PLIES,
    MAX_QUIET_PLIES,
    MOVERS,
    PIECE_NUMBERS,
    PLY,
    QUIET_PLIES,
    SIDE,
)
from engines.games.game import LegalMoves

_ALL = 0b11111111_0_11111111_0_11111111_0_11111111
_FAR_ROWS = 0b1111 << 31 | 0b1111  # a man only ever arrives at its own
_STEPS = (4, 5, -5, -4)  # in the order of the compiled engine's directions
_MARGIN = 10  # bits; it lets one shift to the right serve for all directions
_WORD_BITS, _WORDS = 12, 3  # a board is cut into words, whose bits are counted by table


class TensorRules:
    """Checkers as a `TensorGame`.

    A batch is [7, games]. Its rows are the mover's pieces, the opponent's, the kings, the pieces
    that may move (just one in a multi-jump), the side to move, the plies, and the quiet plies.
    """

    def __init__(self, rules: Rules, device: torch.device) -> None:
        self._device = device
        self._max_plies = float(rules[MAX_PLIES])
        self._max_quiet_plies = float(rules[MAX_QUIET_PLIES])
        self._steps = torch.tensor(_STEPS, device=device)
        self._shifts = [(_MARGIN + distance * self._steps)[:, None] for distance in (1, 2)]
        self._is_down = (self._steps > 0).long()[:, None]
        self._word_starts = _WORD_BITS * torch.arange(_WORDS, device=device)[:, None]
        words = torch.arange(1 << _WORD_BITS, device=device)[:, None]
        bits = words >> torch.arange(_WORD_BITS, device=device) & 1
        self._bit_counts = bits.sum(1, dtype=torch.int8)
        self._set_bits = bits.argsort(dim=1, descending=True, stable=True).flatten()

    def load(self, states: States) -> Tensor:
        columns = states.T.astype(np.int64)
        black, white, kings = map(_with_gaps, columns[: KINGS + 1])
        sides = columns[SIDE]
        movers = _with_gaps(np.bitwise_or.reduce(columns[MOVERS:PIECE_NUMBERS]))
        own, other = np.where(sides, [white, black], [black, white])
        counters = columns[[PLY, QUIET_PLIES]]
        rows = np.stack([own, other, kings, movers, sides, *counters])
        return torch.from_numpy(rows).to(self._device)

    def legal(self, games: Tensor) -> LegalMoves:
        """Finds the legal hops.

        `moves` holds two tensors [directions × words, games]: the words of the bitboards of pieces
        that can hop, and their bit counts.
        """
        own, other, kings, free, sides, plies, quiet_plies = games
        empty, allowed = _ALL & ~(own | other), self._allowed(free, kings, sides)
        jumpers = self._jumpers(allowed, other, empty)
        movers = torch.where(_any(jumpers), jumpers, allowed & self._sources_of(empty, 1))
        words = (movers[:, None] >> self._word_starts & (1 << _WORD_BITS) - 1).flatten(0, 1)
        word_counts = self._bit_counts.index_select(0, words.flatten()).view(words.shape)
        counts = word_counts.sum(0, dtype=torch.int8)
        is_drawn = (plies >= self._max_plies) | (quiet_plies >= self._max_quiet_plies)
        outcomes = torch.where(counts == 0, 2.0 * sides - 1, torch.where(is_drawn, 0, torch.nan))
        return LegalMoves((words, word_counts), counts, outcomes)

    def play(self, games: Tensor, legal: LegalMoves, choices: Tensor) -> Tensor:
        own, other, kings, _, sides, plies, quiet_plies = games
        square, step = self._hop(legal, choices)
        source = 1 << square
        adjacent = source << _MARGIN >> _MARGIN - step
        captured = adjacent & other
        is_jump, is_king = captured != 0, kings & source != 0
        target = torch.where(is_jump, adjacent << _MARGIN >> _MARGIN - step, adjacent)
        own, other, kings = own ^ source ^ target, other ^ captured, kings & ~(source | captured)
        kings |= target * is_king
        # It is not crowned yet, so a man that has reached the far row finds no further jump.
        onward = self._jumpers(self._allowed(target, kings, sides), other, _ALL & ~(own | other))
        kings |= target & _FAR_ROWS
        ends = ~(is_jump & _any(onward))
        swap = (own ^ other) * ends
        own, other, free = own ^ swap, other ^ swap, torch.where(ends, other, target)
        quiet_plies = (quiet_plies + 1) * (is_king & ~is_jump)
        return torch.stack([own, other, kings, free, sides ^ ends, plies + ends, quiet_plies])

    def _hop(self, legal: LegalMoves, choices: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the source square and the step, each [games], of the chosen hops."""
        words, word_counts = legal.moves
        is_earlier = word_counts[:-1].cumsum(0, dtype=torch.int8) <= choices
        row = is_earlier.sum(0, dtype=torch.int8).long()
        rank = choices - (word_counts[:-1] * is_earlier).sum(0, dtype=torch.int8)
        bit = self._set_bits.take(words.gather(0, row[None])[0] * _WORD_BITS + rank)
        direction = row // _WORDS
        return (row - direction * _WORDS) * _WORD_BITS + bit, self._steps.take(direction)

    def _allowed(self, pieces: Tensor, kings: Tensor, sides: Tensor) -> Tensor:
        """Returns [directions, games]: the pieces that may go each way.

        Kings go any way, Black's men down, and White's up.
        """
        return pieces & (kings | -(self._is_down ^ sides))

    def _jumpers(self, allowed: Tensor, enemies: Tensor, empty: Tensor) -> Tensor:
        return allowed & self._sources_of(enemies, 1) & self._sources_of(empty, 2)

    def _sources_of(self, squares: Tensor, distance: int) -> Tensor:
        """Returns [directions, games]: the squares `distance` steps short of one of `squares`."""
        return squares << _MARGIN >> self._shifts[distance - 1]


def _any(boards: Tensor) -> Tensor:
    return boards[0] | boards[1] | boards[2] | boards[3] != 0


def _with_gaps(boards: NDArray[np.int64]) -> NDArray[np.int64]:
    """Converts the compiled engine's bitboards to this module's layout."""
    pairs = [(boards >> 8 * pair & 0xFF) << 9 * pair for pair in range(4)]  # of rows
    spread: NDArray[np.int64] = np.sum(pairs, 0)
    return spread
