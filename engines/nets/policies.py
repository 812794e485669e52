"""The two policy heads for a hand of pieces. Each scores a move from its cell's features.

Training and GPUs use tensor operations over every piece and cell. In play on a CPU those would
take as long as the trunk, so there one compiled pass scores just the legal moves.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from engines.arrays import Floats, Indices
from engines.compiled import summing_kernel
from engines.games.encoding import EncodedHands
from engines.games.shape import HandShape
from engines.nets.device import beside
from engines.nets.network import Hidden
from engines.nets.settings import NetworkSettings

_ZERO = np.float32(0)


class RelevanceHead(nn.Module):
    """A piece's features give a γ and a β, and its logit on a cell is w · relu(γ x + β).

    That is FiLM (Perez et al., 2018), as ArlaZero uses it. All of a piece's moves share its γ and
    β, and all pieces share the cells' features x, where the poster runs a block for every move.
    """

    def __init__(self, shape: HandShape, settings: NetworkSettings) -> None:
        super().__init__()
        self.hidden = Hidden(len(shape.piece_features), settings.head_width, dropout=0)
        self.film = nn.Linear(settings.head_width, 2 * settings.filters)
        self.logit = nn.Linear(settings.filters, 1, bias=False)
        nn.init.ones_(self.film.bias[: settings.filters])  # so that γ starts near 1

    def forward(self, cells: Tensor, encoded: EncodedHands) -> Tensor:
        """`cells` is [positions, cells, filters]."""
        films = self.film(self.hidden(beside(cells, encoded.pieces)))
        if _is_compiled(cells):
            logits, weights = np.empty(len(encoded.rows), np.float32), self.logit.weight.detach()
            _modulate(cells.numpy(), films.numpy(), weights.numpy()[0], encoded, logits)
            return torch.from_numpy(logits)
        gamma, beta = films.unsqueeze(1).chunk(2, 2)
        seen = cells.index_select(0, beside(cells, encoded.piece_rows))
        return _of_moves(self.logit(torch.addcmul(beta, gamma, seen).relu_()), encoded)


class FlatHead(nn.Module):
    """Each piece has its own w and b on each cell, and its logit there is w · relu(x) + b.

    Pieces that it does not know share a last set of them, which no training reaches.
    """

    keys: Tensor

    def __init__(self, shape: HandShape, settings: NetworkSettings) -> None:
        super().__init__()
        self.register_buffer("keys", torch.tensor(shape.known_pieces))
        size = len(self.keys) + 1, shape.height * shape.width, settings.filters + 1
        self.placements = nn.Parameter(torch.zeros(size))

    def places(self, encoded: EncodedHands) -> Tensor:
        return places_among(self.keys, beside(self.keys, encoded.piece_keys))

    def forward(self, cells: Tensor, encoded: EncodedHands) -> Tensor:
        places = self.places(encoded)
        if _is_compiled(cells):
            logits, weights = np.empty(len(encoded.rows), np.float32), self.placements.detach()
            _weigh(cells.numpy(), weights.numpy(), places.numpy(), encoded, logits)
            return torch.from_numpy(logits)
        cells = functional.pad(cells.relu(), (0, 1), value=1)
        seen = cells.index_select(0, beside(cells, encoded.piece_rows))
        return _of_moves((seen * self.placements.index_select(0, places)).sum(2), encoded)


def places_among(known: Tensor, keys: Tensor) -> Tensor:
    """`known` is in order. A key that is not there is placed past its end."""
    places = torch.searchsorted(known, keys)
    return places.masked_fill(known[places.clamp(max=len(known) - 1)] != keys, len(known))


def _is_compiled(cells: Tensor) -> bool:
    return cells.is_cpu and cells.dtype == torch.float32 and not torch.is_grad_enabled()


def _of_moves(scores: Tensor, encoded: EncodedHands) -> Tensor:
    """From a score for each piece on each cell, be it free or not."""
    moves = encoded.move_pieces * scores.shape[1] + encoded.cells
    return scores.flatten().index_select(0, beside(scores, moves))


@summing_kernel
def _modulate(
    cells: Floats, films: Floats, weights: Floats, encoded: EncodedHands, logits: Floats
) -> None:
    filters = len(weights)
    for move in range(len(logits)):
        cell, film = (
            cells[encoded.rows[move], encoded.cells[move]],
            films[encoded.move_pieces[move]],
        )
        gamma, beta, total = film[:filters], film[filters:], _ZERO
        for each in range(filters):
            total += weights[each] * max(gamma[each] * cell[each] + beta[each], _ZERO)
        logits[move] = total


@summing_kernel
def _weigh(
    cells: Floats, placements: Floats, places: Indices, encoded: EncodedHands, logits: Floats
) -> None:
    filters = cells.shape[2]
    for move in range(len(logits)):
        cell = cells[encoded.rows[move], encoded.cells[move]]
        weights = placements[places[encoded.move_pieces[move]], encoded.cells[move]]
        total = weights[filters]
        for each in range(filters):
            total += weights[each] * max(cell[each], _ZERO)
        logits[move] = total
