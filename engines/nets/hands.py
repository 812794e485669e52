"""The network for a grid and a hand of pieces, with a flat or a relevance policy head.

The two heads share a trunk and a value head, so that comparing them compares the heads alone.
Training and GPUs use tensor operations over every piece and cell. In play on a CPU those would
take as long as the trunk, so there one compiled pass scores only the legal moves.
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
from engines.nets import NetworkSettings
from engines.nets.networks import (
    ConvolutionalNetwork,
    HiddenLayer,
    global_pool,
    to_device,
    value_head,
)
from engines.stopwatch import no_progress

_KEYS, _PLACEMENTS = "policy.keys", "policy.placements"  # a flat head's, in a state_dict
_ZERO = np.float32(0)


class HandNetwork(ConvolutionalNetwork):
    """The network for a game in which a move puts a piece from a hand on a cell."""

    def __init__(self, shape: HandShape, settings: NetworkSettings) -> None:
        super().__init__(shape, settings)
        self._piece_features = shape.piece_features
        self.value = value_head(2 * settings.filters, settings)
        self.local = nn.Linear(settings.filters, settings.filters)
        self.overall = nn.Linear(2 * settings.filters, settings.filters, bias=False)
        is_flat = shape.known_pieces is not None
        self.policy: FlatHead | RelevanceHead
        self.policy = (FlatHead if is_flat else RelevanceHead)(shape, settings)

    def apply_heads(self, features: Tensor, encoded: EncodedHands) -> tuple[Tensor, Tensor]:
        pooled = global_pool(features)
        return self.policy(self._cell_features(features, pooled), encoded), self.value(pooled)

    def all_outputs(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self._trunk_features(self.layers, inputs, no_progress)
        cells = self._cell_features(features, pooled := global_pool(features))
        # The last input is `pieces` for a relevance head, and `piece_numbers` for a flat one.
        policy = self.policy.scores(cells.unsqueeze(1), inputs[-1])
        return policy.unflatten(2, features.shape[2:]), self.value(pooled).squeeze(1).tanh()

    def overflows(self, encoded: EncodedHands) -> int:
        if not isinstance(head := self.policy, FlatHead):
            return 0
        is_unknown = (head.piece_indices(encoded) == len(head.keys)).cpu().numpy()
        return int(is_unknown[encoded.move_pieces].sum())

    def load_weights(self, tensors: dict[str, Tensor]) -> None:
        """Loads weights. A flat head keeps those of each piece that both rosters have."""
        if isinstance(head := self.policy, FlatHead) and _KEYS in tensors:
            indices = _find_keys(tensors[_KEYS], head.keys.cpu())
            rows = functional.pad(indices, (0, 1), value=len(tensors[_KEYS]))
            tensors = tensors | {_KEYS: head.keys, _PLACEMENTS: tensors[_PLACEMENTS][rows]}
        super().load_weights(tensors)

    @torch.no_grad()
    def readings(self, encoded: EncodedHands) -> Iterator[CheckpointReading]:
        """Yields two measures of how much a relevance head uses each feature of a piece.

        A feature's effect is what one standard deviation more of it adds to a move's logit. Its
        weight is the size of its weights in the head's first layer, as ArlaZero's poster shows.
        """
        if not isinstance(head := self.policy, RelevanceHead):
            return
        features = self._apply_trunk(self._folded_layers(), encoded, no_progress)
        cells, pieces = self._cell_features(features, global_pool(features)), encoded.pieces
        sizes = head.hidden.weight.square().mean(0).sqrt()
        steps = np.diag(pieces.std(0) / 2)
        for name, step, size in zip(self._piece_features, steps, sizes, strict=True):
            more, less = (head(cells, encoded._replace(pieces=pieces + s)) for s in (step, -step))
            yield CheckpointReading("feature_effect", name, float((more - less).sum()), len(more))
            yield CheckpointReading("feature_weight", name, float(size), 1)

    def _cell_features(self, features: Tensor, pooled: Tensor) -> Tensor:
        """Returns [positions, cells, filters]: what is near each cell, and on the whole board."""
        cells: Tensor = self.local(features.permute(0, 2, 3, 1).flatten(1, 2))
        return cells.add_(self.overall(pooled).unsqueeze(1))


class RelevanceHead(nn.Module):
    """A policy head that scores any piece from its features.

    The features give a γ and a β, and the piece's logit on a cell is w · relu(γ x + β). That is
    FiLM (Perez et al., 2018), as ArlaZero uses it. All of a piece's moves share its γ and β, and
    all pieces share the cells' features x. ArlaZero also runs a residual block for every move,
    which is left out here, since a position has hundreds of moves.
    """

    def __init__(self, shape: HandShape, settings: NetworkSettings) -> None:
        super().__init__()
        self.hidden = HiddenLayer(len(shape.piece_features), settings.head_width, dropout=0)
        self.film = nn.Linear(settings.head_width, 2 * settings.filters)
        self.logit = nn.Linear(settings.filters, 1, bias=False)
        nn.init.ones_(self.film.bias[: settings.filters])  # so that γ starts near 1

    def forward(self, cells: Tensor, encoded: EncodedHands) -> Tensor:
        """Takes `cells` [positions, cells, filters] to logits [moves]."""
        pieces = to_device(encoded.pieces, cells.device)
        if _can_use_kernel(cells):
            films, weights = self.film(self.hidden(pieces)).numpy(), self.logit.weight.detach()
            logits = np.empty(len(encoded.rows), np.float32)
            _relevance_logits(cells.numpy(), films, weights.numpy()[0], encoded, logits)
            return torch.from_numpy(logits)
        boards = cells.index_select(0, to_device(encoded.piece_rows, cells.device))
        return _legal_logits(self.scores(boards, pieces), encoded)

    def scores(self, boards: Tensor, pieces: Tensor) -> Tensor:
        """Takes `boards` [..., cells, filters] and `pieces` [..., features] to [..., cells]."""
        gamma, beta = self.film(self.hidden(pieces)).unsqueeze(-2).chunk(2, -1)
        logits: Tensor = self.logit(torch.addcmul(beta, gamma, boards).relu_())
        return logits.squeeze(-1)


class FlatHead(nn.Module):
    """A policy head with its own w and b for each known piece on each cell.

    A piece's logit on a cell is w · relu(x) + b. Unknown pieces share a last set of weights, which
    no training reaches, so their logits are 0.
    """

    keys: Tensor  # [known pieces], sorted

    def __init__(self, shape: HandShape, settings: NetworkSettings) -> None:
        super().__init__()
        self.register_buffer("keys", torch.tensor(shape.known_pieces))
        size = len(self.keys) + 1, shape.height * shape.width, settings.filters + 1
        self.placements = nn.Parameter(torch.zeros(size))

    def piece_indices(self, encoded: EncodedHands) -> Tensor:
        """Returns [pieces]: each encoded piece's row in `placements`."""
        return _find_keys(self.keys, to_device(encoded.piece_keys, self.keys.device))

    def forward(self, cells: Tensor, encoded: EncodedHands) -> Tensor:
        """Takes `cells` [positions, cells, filters] to logits [moves]."""
        indices = self.piece_indices(encoded)
        if _can_use_kernel(cells):
            logits, weights = np.empty(len(encoded.rows), np.float32), self.placements.detach()
            _flat_logits(cells.numpy(), weights.numpy(), indices.numpy(), encoded, logits)
            return torch.from_numpy(logits)
        cells = functional.pad(cells.relu(), (0, 1), value=1)  # the 1 multiplies b
        boards = cells.index_select(0, to_device(encoded.piece_rows, cells.device))
        return _legal_logits((boards * self.placements.index_select(0, indices)).sum(2), encoded)

    def scores(self, boards: Tensor, indices: Tensor) -> Tensor:
        """Takes `boards` [..., cells, filters] and `indices` [...] to logits [..., cells]."""
        weights = self.placements[indices]
        return (boards.relu() * weights[..., :-1]).sum(-1) + weights[..., -1]


def _find_keys(known: Tensor, keys: Tensor) -> Tensor:
    """Returns each key's index in the sorted `known`, or `len(known)` if it is not there."""
    indices = torch.searchsorted(known, keys)
    return indices.masked_fill(known[indices.clamp(max=len(known) - 1)] != keys, len(known))


def _can_use_kernel(cells: Tensor) -> bool:
    return cells.is_cpu and cells.dtype == torch.float32 and not torch.is_grad_enabled()


def _legal_logits(scores: Tensor, encoded: EncodedHands) -> Tensor:
    """Picks the legal moves' logits out of `scores` [pieces, cells]."""
    moves = encoded.move_pieces * scores.shape[1] + encoded.cells
    return scores.flatten().index_select(0, to_device(moves, scores.device))


@summing_kernel
def _relevance_logits(
    cells: Floats, films: Floats, weights: Floats, encoded: EncodedHands, logits: Floats
) -> None:
    filters = len(weights)
    for move in range(len(logits)):
        cell = cells[encoded.rows[move], encoded.cells[move]]
        film = films[encoded.move_pieces[move]]
        gamma, beta, total = film[:filters], film[filters:], _ZERO
        for channel in range(filters):
            total += weights[channel] * max(gamma[channel] * cell[channel] + beta[channel], _ZERO)
        logits[move] = total


@summing_kernel
def _flat_logits(
    cells: Floats, placements: Floats, indices: Indices, encoded: EncodedHands, logits: Floats
) -> None:
    filters = cells.shape[2]
    for move in range(len(logits)):
        cell = cells[encoded.rows[move], encoded.cells[move]]
        weights = placements[indices[encoded.move_pieces[move]], encoded.cells[move]]
        total = weights[filters]
        for channel in range(filters):
            total += weights[channel] * max(cell[channel], _ZERO)
        logits[move] = total
