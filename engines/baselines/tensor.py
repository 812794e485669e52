"""Random games on a tensor engine. A game that ends makes room in the batch for the next."""

import numpy as np
import torch
from torch import Tensor

from engines.arrays import Array, Indices, States
from engines.games.tensor import TensorGame
from engines.stopwatch import ProgressFn

# Between looks at which games have ended. A look copies the batch, and waits for a GPU.
_STEPS_AT_A_TIME = 6


class TensorSimulator:
    """A `player.Simulator`."""

    def __init__(
        self,
        game: TensorGame,
        place: torch.device,
        batch_size: int,
        rng: np.random.Generator,
        on_progress: ProgressFn,
    ) -> None:
        self._game, self._place, self._batch_size, self._pulse = (
            game,
            place,
            batch_size,
            on_progress,
        )
        self._generator = torch.Generator(place).manual_seed(int(rng.integers(2**63)))

    @torch.inference_mode()
    def __call__(self, states: States, counts: Indices) -> Array:
        roots, ends = self._game.load(states), torch.from_numpy(counts.cumsum()).to(self._place)
        games, owners, totals = roots[:, :0], ends[:0], torch.zeros(len(ends), device=self._place)
        started, wanted = 0, int(counts.sum())
        while started < wanted or len(owners):
            if room := min(wanted - started, self._batch_size - len(owners)):
                serials = torch.arange(started, started + room, device=self._place)
                joining = torch.searchsorted(ends, serials, right=True)
                games, owners = (
                    torch.cat([games, roots[:, joining]], 1),
                    torch.cat([owners, joining]),
                )
                started += room
            games, outcomes = self._advance(games)
            totals.index_add_(0, owners, outcomes.nan_to_num())
            (live,) = outcomes.isnan().nonzero(as_tuple=True)
            self._pulse(len(owners) - len(live))
            games, owners = games[:, live], owners[live]
        return totals.cpu().numpy()

    def _advance(self, games: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the games, and the outcomes of those that ended on the way."""
        size = _STEPS_AT_A_TIME, games.shape[1]
        outcomes = torch.full(size[1:], torch.nan, device=self._place)
        for lots in torch.rand(size, generator=self._generator, device=self._place):
            legal = self._game.legal(games)
            outcomes = torch.where(outcomes.isnan(), legal.outcomes, outcomes)
            games = self._game.play(games, legal, (lots * legal.counts).to(legal.counts.dtype))
        return games, outcomes
