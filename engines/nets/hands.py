"""The network for a grid and a hand of pieces, under a flat or a relevance policy head.

The two share a trunk and a value head, so that a comparison of them is one of the heads alone.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from engines.events import Reading
from engines.games.encoding import EncodedHands
from engines.games.shape import HandShape
from engines.nets.network import Tensors, value_head
from engines.nets.policies import FlatHead, RelevanceHead, places_among
from engines.nets.settings import NetworkSettings
from engines.nets.trunk import ConvolutionalNetwork, pooled
from engines.stopwatch import no_pulse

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
    def readings(self, encoded: EncodedHands) -> Iterator[Reading]:
        """Two views of how a relevance head weighs each feature of a piece.

        Its effect is what one standard deviation more of it adds to a move's logit. Its weight is
        the size of its weights in the head's first layer, which is what the poster shows.
        """
        if not isinstance(head := self.policy, RelevanceHead):
            return
        features = self.trunk_for_play()(encoded, no_pulse)
        cells, pieces = self._cells(features, pooled(features)), encoded.pieces
        sizes = head.hidden.weight.square().mean(0).sqrt()
        steps = np.diag(pieces.std(0) / 2)
        for name, step, size in zip(self._piece_features, steps, sizes, strict=True):
            more, less = (head(cells, encoded._replace(pieces=pieces + s)) for s in (step, -step))
            yield Reading("feature_effect", name, float((more - less).sum()), len(more))
            yield Reading("feature_weight", name, float(size), 1)

    def _cells(self, features: Tensor, pools: Tensor) -> Tensor:
        """[positions, cells, filters]: what is on and near each cell, and on the whole board."""
        cells: Tensor = self.local(features.permute(0, 2, 3, 1).flatten(1, 2))
        return cells.add_(self.overall(pools).unsqueeze(1))
