"""Plays a rollout player's random games with rules that are written as tensor operations."""

from collections.abc import Callable

import torch
from numpy.random import Generator
from torch import Tensor

from engines.arrays import Floats, Indices, States
from engines.games.game import TensorGame
from engines.stopwatch import ProgressFn

# Between checks of which games have ended. A check copies the batch, and waits for a GPU.
_STEPS_PER_CHECK = 6


def tensor_simulator(
    game: TensorGame, device: torch.device, batch_size: int, rng: Generator, on_progress: ProgressFn
) -> Callable[[States, Indices], Floats]:
    """Returns a Simulator that plays up to `batch_size` games at once, replacing those that end."""
    generator = torch.Generator(device).manual_seed(int(rng.integers(2**63)))

    def advance(games: Tensor) -> tuple[Tensor, Tensor]:
        """Makes a few random moves, and returns the games and their outcomes, or NaN if live."""
        size = _STEPS_PER_CHECK, games.shape[1]
        outcomes = torch.full(size[1:], torch.nan, device=device)
        for draws in torch.rand(size, generator=generator, device=device):
            legal = game.legal(games)
            outcomes = torch.where(outcomes.isnan(), legal.outcomes, outcomes)
            games = game.play(games, legal, (draws * legal.counts).to(legal.counts.dtype))
        return games, outcomes

    @torch.inference_mode()
    def simulate(states: States, counts: Indices) -> Floats:
        roots, ends = game.load(states), torch.from_numpy(counts.cumsum()).to(device)
        totals = torch.zeros(len(ends), device=device)
        games, rows = roots[:, :0], ends[:0]  # a column for each live game, and its row in `states`
        started, total = 0, int(counts.sum())
        while started < total or len(rows):
            if count := min(total - started, batch_size - len(rows)):
                numbers = torch.arange(started, started + count, device=device)
                new_rows = torch.searchsorted(ends, numbers, right=True)
                games, rows = torch.cat([games, roots[:, new_rows]], 1), torch.cat([rows, new_rows])
                started += count
            games, outcomes = advance(games)
            totals.index_add_(0, rows, outcomes.nan_to_num())
            (live,) = outcomes.isnan().nonzero(as_tuple=True)
            on_progress(len(rows) - len(live))
            games, rows = games[:, live], rows[live]
        return totals.cpu().numpy()

    return simulate
