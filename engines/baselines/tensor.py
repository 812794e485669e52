"""Plays a rollout player's random games with rules that are written as tensor operations."""

import numpy as np
import torch
from torch import Tensor

from engines.arrays import Floats, Indices, States
from engines.games.game import TensorGame
from engines.stopwatch import ProgressFn

# Between checks of which games have ended. A check copies the batch, and waits for a GPU.
_STEPS_PER_CHECK = 6


class TensorSimulator:
    """A Simulator with up to `batch_size` games at once. One that ends makes room for the next."""

    def __init__(
        self,
        game: TensorGame,
        device: torch.device,
        batch_size: int,
        rng: np.random.Generator,
        on_progress: ProgressFn,
    ) -> None:
        self._game, self._device, self._batch_size = game, device, batch_size
        self._on_progress = on_progress
        self._generator = torch.Generator(device).manual_seed(int(rng.integers(2**63)))

    @torch.inference_mode()
    def __call__(self, states: States, counts: Indices) -> Floats:
        roots, ends = self._game.load(states), torch.from_numpy(counts.cumsum()).to(self._device)
        totals = torch.zeros(len(ends), device=self._device)
        games, rows = roots[:, :0], ends[:0]  # a column for each live game, and its row in `states`
        started, total = 0, int(counts.sum())
        while started < total or len(rows):
            if count := min(total - started, self._batch_size - len(rows)):
                numbers = torch.arange(started, started + count, device=self._device)
                new_rows = torch.searchsorted(ends, numbers, right=True)
                games, rows = torch.cat([games, roots[:, new_rows]], 1), torch.cat([rows, new_rows])
                started += count
            games, outcomes = self._advance(games)
            totals.index_add_(0, rows, outcomes.nan_to_num())
            (live,) = outcomes.isnan().nonzero(as_tuple=True)
            self._on_progress(len(rows) - len(live))
            games, rows = games[:, live], rows[live]
        return totals.cpu().numpy()

    def _advance(self, games: Tensor) -> tuple[Tensor, Tensor]:
        """Makes a few random moves, and returns the games and their outcomes, or NaN if live."""
        size = _STEPS_PER_CHECK, games.shape[1]
        outcomes = torch.full(size[1:], torch.nan, device=self._device)
        for draws in torch.rand(size, generator=self._generator, device=self._device):
            legal = self._game.legal(games)
            outcomes = torch.where(outcomes.isnan(), legal.outcomes, outcomes)
            games = self._game.play(games, legal, (draws * legal.counts).to(legal.counts.dtype))
        return games, outcomes
