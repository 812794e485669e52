"""AlphaZero's loss, (z − v)² − π·log p, over legal moves only. The optimiser adds c‖θ‖²."""

from typing import NamedTuple

from torch import Tensor

from engines.games.encoding import Encoded
from engines.nets.device import beside
from engines.training.replay import Batch


class Loss(NamedTuple):
    """Means over a batch."""

    policy: Tensor
    value: Tensor
    entropy: Tensor  # a diagnostic: no part of the loss


def loss(logits: Tensor, values: Tensor, encoded: Encoded, batch: Batch) -> Loss:
    log_priors = _log_softmax(logits, beside(logits, encoded.rows), len(values))
    return Loss(
        policy=-beside(logits, batch.policies).dot(log_priors) / len(values),
        value=(beside(values, batch.values) - values).square().mean(),
        entropy=-log_priors.detach().exp().dot(log_priors.detach()) / len(values),
    )


def _log_softmax(logits: Tensor, rows: Tensor, row_count: int) -> Tensor:
    """Among the entries of each row."""
    empty = logits.new_zeros(row_count)
    peaks = empty.scatter_reduce(0, rows, logits.detach(), "amax", include_self=False)
    shifted = logits - peaks.index_select(0, rows)
    return shifted - empty.index_add(0, rows, shifted.exp()).log().index_select(0, rows)
