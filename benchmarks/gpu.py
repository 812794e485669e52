"""Trials on a GPU, alone and sharing it, against the same on one core: their speed and energy."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import torch

from benchmarks.comparison import Comparison
from benchmarks.training import training_costs

_SHARING = 4  # trials at once
_GPU_ITERATIONS = 10
_GRID = {"board": "binary_planes", "action_encoding": "tile_relative", "symmetry": True}
_GRID |= {"depth": 4, "simulations": 8, "learning_rate": 0.004, "episodes": 256, "batch_size": 256}
_GRID |= {"replay_history": 1}  # so that the first iteration trains as much as any other


class _Case(NamedTuple):
    what: str
    space: str
    design: Mapping[str, object]
    cpu_iterations: int


_CASES = [
    _Case("hive-fast", "hive-fast", {}, _GPU_ITERATIONS),
    _Case("4 × 16 grid", "hive", _GRID | {"filters": 16}, _GPU_ITERATIONS),
    _Case("4 × 64 grid", "hive", _GRID | {"filters": 64}, 2),
    _Case("4 × 256 grid", "hive", _GRID | {"filters": 256}, 1),
]


def compare() -> Iterator[Comparison]:
    """Yields the speed and energy of each case, or nothing if there is no GPU."""
    if not torch.cuda.is_available():
        print("gpu: skipped, since PyTorch finds none")
        return
    for case in _CASES:
        cpu_speed, cpu_joules = _measure(case, "cpu", case.cpu_iterations, 1)
        for trials in (1, _SHARING):
            speed, joules = _measure(case, "cuda", _GPU_ITERATIONS, trials)
            what = f"{case.what}, {trials} at once"
            yield Comparison(f"{what}: samples a second", speed, "one core", cpu_speed)
            yield Comparison(f"{what}: joules for 1,000 samples", joules, "one core", cpu_joules)


def _measure(case: _Case, device: str, iterations: int, trials: int) -> tuple[float, float]:
    """Returns the total speed of so many `trials` at once, and their joules for 1,000 samples."""
    overrides = {"device": device, "budget": {"iterations": iterations}, "repeats": trials}
    costs = training_costs(case.space, {**case.design, **overrides}, workers=trials)
    return costs.speed.sum(), costs.joules.mean()
