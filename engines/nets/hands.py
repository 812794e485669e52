"""The two policy heads for a hand of pieces. Each scores a move from its cell's features.

Training and GPUs use tensor operations over every piece and cell. In play on a CPU those would
take as long as the trunk, so there one compiled pass scores just the legal moves.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from engines.arrays import Floats, Indices
from engines.events import CheckpointReading
from engines.games.encoding import EncodedHands
from engines.games.spec import HandShape
from engines.jit import summing_kernel
from engines.nets.conv import ConvolutionalNetwork, pooled
from engines.nets.network import Hidden, Tensors, beside, value_head
from engines.nets.settings import NetworkSettings
from engines.stopwatch import no_progress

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


# The network for a grid and a hand of pieces, under a flat or a relevance policy head.
#
# The two share a trunk and a value head, so that a comparison of them is one of the heads alone.

_KEYS, _PLACEMENTS = "policy.keys", "policy.placements"


class HandNetwork(ConvolutionalNetwork):
    def __init__(self, shape: HandShape, settings: NetworkSettings) -> None:
        super().__init__(shape, settings)
        self._piece_features = shape.piece_features
        self.value = value_head(2 * settings.filters, settings)
        self.local = nn.Linear(settings.filters, settings.filters)
        self.overall = nn.Linear(2 * settings.filters, settings.filters, bias=False)
        is_flat = shape.known_pieces is not None
        self.policy = (FlatHead if is_flat else RelevanceHead)(shape, settings)

    def read_out(self, features: Tensor, encoded: EncodedHands) -> tuple[Tensor, Tensor]:
        pools = pooled(features)
        return self.policy(self._cells(features, pools), encoded), self.value(pools)

    def overflows(self, encoded: EncodedHands) -> int:
        if not isinstance(head := self.policy, FlatHead):
            return 0
        return int(
            (head.places(encoded) == len(head.keys)).cpu().numpy()[encoded.move_pieces].sum()
        )

    def inherit(self, tensors: Tensors) -> None:
        """A flat head keeps what it had for each piece that both rosters have."""
        if isinstance(head := self.policy, FlatHead) and _KEYS in tensors:
            places = places_among(tensors[_KEYS], head.keys.cpu())
            rows = functional.pad(places, (0, 1), value=len(tensors[_KEYS]))
            tensors = tensors | {_KEYS: head.keys, _PLACEMENTS: tensors[_PLACEMENTS][rows]}
        super().inherit(tensors)

    @torch.no_grad()
    def readings(self, encoded: EncodedHands) -> Iterator[CheckpointReading]:
        """Two views of how a relevance head weighs each feature of a piece.

        Its effect is what one standard deviation more of it adds to a move's logit. Its weight is
        the size of its weights in the head's first layer, which is what the poster shows.
        """
        if not isinstance(head := self.policy, RelevanceHead):
            return
        features = self.trunk_for_play()(encoded, no_progress)
        cells, pieces = self._cells(features, pooled(features)), encoded.pieces
        sizes = head.hidden.weight.square().mean(0).sqrt()
        steps = np.diag(pieces.std(0) / 2)
        for name, step, size in zip(self._piece_features, steps, sizes, strict=True):
            more, less = (head(cells, encoded._replace(pieces=pieces + s)) for s in (step, -step))
            yield CheckpointReading("feature_effect", name, float((more - less).sum()), len(more))
            yield CheckpointReading("feature_weight", name, float(size), 1)

    def _cells(self, features: Tensor, pools: Tensor) -> Tensor:
        """[positions, cells, filters]: what is on and near each cell, and on the whole board."""
        cells: Tensor = self.local(features.permute(0, 2, 3, 1).flatten(1, 2))
        return cells.add_(self.overall(pools).unsqueeze(1))
