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
from torch import Tensor

from engines.arrays import Array, Rules, States
from engines.games.checkers import state
from engines.games.tensor import LegalMoves

_ALL = 0b11111111_0_11111111_0_11111111_0_11111111
_FAR_ROWS = 0b1111 << 31 | 0b1111  # a man only ever arrives at its own
_STEPS = (4, 5, -5, -4)  # in the order of the compiled engine's directions
_MARGIN = 10  # bits; it lets one shift to the right serve for all directions
_WORD_BITS, _WORDS = 12, 3  # a board is cut into words, whose bits are counted by table


class TensorRules:
    """A `games.tensor.TensorGame`. The rows of a batch are, in order:

    the mover's pieces, the opponent's, the kings, the pieces that may move (in a multi-jump just
    one), the side to move, the plies, and the quiet plies.
    """

    def __init__(self, rules: Rules, place: torch.device) -> None:
        self._place = place
        self._max_plies = float(rules[state.MAX_PLIES])
        self._max_quiet_plies = float(rules[state.MAX_QUIET_PLIES])
        self._steps = torch.tensor(_STEPS, device=place)
        self._shifts = [(_MARGIN + far * self._steps)[:, None] for far in (1, 2)]
        self._is_down = (self._steps > 0).long()[:, None]
        self._word_starts = _WORD_BITS * torch.arange(_WORDS, device=place)[:, None]
        words = torch.arange(1 << _WORD_BITS, device=place)[:, None]
        bits = words >> torch.arange(_WORD_BITS, device=place) & 1
        self._bit_counts = bits.sum(1, dtype=torch.int8)
        self._set_bits = bits.argsort(dim=1, descending=True, stable=True).flatten()

    def load(self, states: States) -> Tensor:
        columns = states.T.astype(np.int64)
        black, white, kings = map(_with_gaps, columns[: state.KINGS + 1])
        sides = columns[state.SIDE]
        movers = _with_gaps(np.bitwise_or.reduce(columns[state.MOVERS : state.NUMBERS]))
        own, other = np.where(sides, [white, black], [black, white])
        counters = columns[[state.PLY, state.QUIET_PLIES]]
        rows = np.stack([own, other, kings, movers, sides, *counters])
        return torch.from_numpy(rows).to(self._place)

    def legal(self, games: Tensor) -> LegalMoves:
        """Its moves are [directions × words, games]: the words of the boards of who can hop."""
        own, other, kings, free, sides, plies, quiet_plies = games
        empty, able = _ALL & ~(own | other), self._able(free, kings, sides)
        jumpers = self._jumpers(able, other, empty)
        movers = torch.where(_any(jumpers), jumpers, able & self._before(empty, 1))
        words = (movers[:, None] >> self._word_starts & (1 << _WORD_BITS) - 1).flatten(0, 1)
        tallies = self._bit_counts.index_select(0, words.flatten()).view(words.shape)
        counts = tallies.sum(0, dtype=torch.int8)
        is_drawn = (plies >= self._max_plies) | (quiet_plies >= self._max_quiet_plies)
        outcomes = torch.where(counts == 0, 2.0 * sides - 1, torch.where(is_drawn, 0, torch.nan))
        return LegalMoves((words, tallies), counts, outcomes)

    def play(self, games: Tensor, legal: LegalMoves, choices: Tensor) -> Tensor:
        own, other, kings, _, sides, plies, quiet_plies = games
        square, step = self._hop(legal, choices)
        source = 1 << square
        beside = source << _MARGIN >> _MARGIN - step
        captured = beside & other
        is_jump, is_king = captured != 0, kings & source != 0
        target = torch.where(is_jump, beside << _MARGIN >> _MARGIN - step, beside)
        own, other, kings = own ^ source ^ target, other ^ captured, kings & ~(source | captured)
        kings |= target * is_king
        # It is not crowned yet, so a man that has reached the far row finds no further jump.
        onward = self._jumpers(self._able(target, kings, sides), other, _ALL & ~(own | other))
        kings |= target & _FAR_ROWS
        ends = ~(is_jump & _any(onward))
        swap = (own ^ other) * ends
        return torch.stack(
            [
                own ^ swap,
                other ^ swap,
                kings,
                torch.where(ends, other, target),
                sides ^ ends,
                plies + ends,
                (quiet_plies + 1) * (is_king & ~is_jump),
            ]
        )

    def _hop(self, legal: LegalMoves, choices: Tensor) -> tuple[Tensor, Tensor]:
        """The source and the step of each game's hop of that number."""
        words, tallies = legal.moves
        is_earlier = tallies[:-1].cumsum(0, dtype=torch.int8) <= choices
        row = is_earlier.sum(0, dtype=torch.int8).long()
        place = choices - (tallies[:-1] * is_earlier).sum(0, dtype=torch.int8)
        bit = self._set_bits.take(words.gather(0, row[None])[0] * _WORD_BITS + place)
        direction = row // _WORDS
        return (row - direction * _WORDS) * _WORD_BITS + bit, self._steps.take(direction)

    def _able(self, pieces: Tensor, kings: Tensor, sides: Tensor) -> Tensor:
        """[directions, games]: kings go any way, Black's men down, and White's up."""
        return pieces & (kings | -(self._is_down ^ sides))

    def _jumpers(self, able: Tensor, enemies: Tensor, empty: Tensor) -> Tensor:
        return able & self._before(enemies, 1) & self._before(empty, 2)

    def _before(self, squares: Tensor, far: int) -> Tensor:
        """[directions, games]: the squares that are so many steps short of one of those."""
        return squares << _MARGIN >> self._shifts[far - 1]


def _any(boards: Tensor) -> Tensor:
    return boards[0] | boards[1] | boards[2] | boards[3] != 0


def _with_gaps(boards: Array) -> Array:
    spread: Array = np.sum([(boards >> 8 * pair & 0xFF) << 9 * pair for pair in range(4)], 0)
    return spread
