"""Made-up studies with a known truth, which have the designs, costs and spreads of a real one."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd

from explore.strategies.replay import RecordedTrial, TabularBenchmark
from measure.intervals import arcsine, arcsine_variances
from measure.regression import Vector

_MAIN, _PAIRS, _QUIRKS = 0.75, 0.15, 0.1  # the shares of the variance between designs
_SLOW_START = -0.5  # the correlation of a design's first trained stage with its last


class Likeness(NamedTuple):
    """Of the angles at each stage."""

    means: Vector
    designs: Vector  # their covariances between designs
    seeds: Vector  # and between one design's seeds, less the luck of the games

    @property
    def design_points(self) -> float:
        """The standard deviation at the end, as a rate."""
        return float(np.sin(2 * self.means[-1]) * self.designs[-1, -1] ** 0.5)

    @property
    def seed_points(self) -> float:
        return float(np.sin(2 * self.means[-1]) * self.seeds[-1, -1] ** 0.5)

    def with_slow_starters(self) -> "Likeness":
        """Designs are always as far apart as at the end, and the early leaders end badly."""
        shares = np.linspace(1, 0, len(self.means) - 1)
        turns = np.arccos(_SLOW_START) * np.append(1, shares)
        return self._replace(designs=self.designs[-1, -1] * np.cos(turns[:, None] - turns))


def likeness_of(recording: TabularBenchmark) -> Likeness:
    """What two seeds of a design have in common is the design's. A skipped stage is as the last."""
    stages = range(len(recording.marks) + 1)
    frames = [
        [
            [tape.frames[max(k for k in tape.frames if k <= stage)] for stage in stages]
            for tape in own
        ]
        for own in recording.trials_by_design
    ]
    points, games, halves, *_ = np.moveaxis(np.array(frames), -1, 0)  # [designs, seeds, stages]
    angles = arcsine(points / games)
    gaps = angles - angles.mean(0)
    products = np.einsum("dsk,dtl->stkl", gaps, gaps) / (len(gaps) - 1)
    is_same = np.eye(len(products), dtype=bool)
    shared, luck = products[~is_same].mean(0), arcsine_variances(points / games, games, halves)
    own = products[is_same].mean(0) - shared - np.diag(luck.mean((0, 1)))
    return Likeness(angles.mean((0, 1)), _possible(shared), _possible(own))


def synthetic(
    model: TabularBenchmark, likeness: Likeness, seed_points: float, seed: int
) -> tuple[TabularBenchmark, Vector]:
    """A study whose seeds differ by so much at the end, and each design's true strength."""
    rng = np.random.default_rng([seed, 2])
    parts = np.column_stack([_landscape(model, rng) for _ in likeness.means])
    rates = np.sin((likeness.means + parts @ _root(likeness.designs)).clip(0, np.pi / 2)) ** 2
    seeds = _root(likeness.seeds) * seed_points / likeness.seeds[-1, -1] ** 0.5

    def played(tape: RecordedTrial, usual: Vector) -> RecordedTrial:
        own = (usual + rng.standard_normal(len(usual)) @ seeds).clip(0, 1)
        frames = {
            stage: frame._replace(points=rng.binomial(frame.games, own[stage]), halves=0)
            for stage, frame in tape.frames.items()
        }
        return tape._replace(frames=frames)

    pairs = zip(model.trials_by_design, rates, strict=True)
    trials_by_design = [[played(tape, usual) for tape in own] for own, usual in pairs]
    return TabularBenchmark(model.designs, trials_by_design), rates[:, -1]


def _landscape(model: TabularBenchmark, rng: np.random.Generator) -> Vector:
    """A standard score for each design. Some axes matter much more than others."""
    table = pd.DataFrame(model.designs)

    def effects(groups: list[tuple[str, ...]]) -> Vector:
        cells = (table.groupby(list(axes)).ngroup().to_numpy() for axes in groups)
        drawn = [_standard(rng.standard_normal(cell.max() + 1)[cell]) for cell in cells]
        return _standard(rng.dirichlet(np.ones(len(drawn))) ** 0.5 @ drawn)

    kinds = [effects([*itertools.combinations(table, size)]) for size in (1, 2, table.shape[1])]
    return _standard(np.sqrt([_MAIN, _PAIRS, _QUIRKS]) @ kinds)


def _standard(values: Vector) -> Vector:
    return (values - values.mean()) / values.std()


def _possible(covariances: Vector) -> Vector:
    """Noise may leave an estimate with a negative variance in some direction."""
    sizes, directions = np.linalg.eigh((covariances + covariances.T) / 2)
    return (directions * sizes.clip(0)) @ directions.T


def _root(covariances: Vector) -> Vector:
    """Triangular from the end, so that the last stage is one landscape and not a blend."""
    jitter = 1e-12 * np.eye(len(covariances))
    return np.linalg.cholesky(covariances[::-1, ::-1] + jitter).T[::-1, ::-1]
