"""Made-up studies with a known truth, which have the designs, costs and spreads of a real one."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd

from explore.strategies.replay import RecordedTrial, TabularBenchmark
from measure.intervals import FloatArray, arcsine, arcsine_variances

_MAIN, _PAIRS, _RESIDUAL = 0.75, 0.15, 0.1  # the shares of the variance between designs
_SLOW_START = -0.5  # the correlation of a design's first trained stage with its last


class StrengthStats(NamedTuple):
    """The means and covariances of a study's strengths, as arcsines of rates."""

    means: FloatArray  # [stages]
    designs: FloatArray  # [stages, stages]: the covariances between designs
    seeds: FloatArray  # and between one design's seeds, less the noise of the games

    @property
    def design_points(self) -> float:
        """The standard deviation between designs at the last stage, as a rate."""
        return float(np.sin(2 * self.means[-1]) * self.designs[-1, -1] ** 0.5)

    @property
    def seed_points(self) -> float:
        """The standard deviation between seeds at the last stage, as a rate."""
        return float(np.sin(2 * self.means[-1]) * self.seeds[-1, -1] ** 0.5)

    def with_slow_starters(self) -> "StrengthStats":
        """Returns a copy in which designs are always as far apart, and early leaders end badly."""
        shares = np.linspace(1, 0, len(self.means) - 1)
        turns = np.arccos(_SLOW_START) * np.append(1, shares)
        return self._replace(designs=self.designs[-1, -1] * np.cos(turns[:, None] - turns))


def strength_stats(recording: TabularBenchmark) -> StrengthStats:
    """Estimates a study's statistics. What two seeds of a design share is the design's.

    A stage that a trial skipped takes the result of the one before.
    """
    stages = range(len(recording.stage_fractions) + 1)
    checkpoints = [
        [
            [trial.checkpoints[max(k for k in trial.checkpoints if k <= stage)] for stage in stages]
            for trial in own
        ]
        for own in recording.trials_by_design
    ]
    points, games, draws, *_ = np.moveaxis(np.array(checkpoints), -1, 0)  # [designs, seeds, stages]
    arcsines = arcsine(points / games)
    gaps = arcsines - arcsines.mean(0)
    products = np.einsum("dsk,dtl->stkl", gaps, gaps) / (len(gaps) - 1)
    is_same = np.eye(len(products), dtype=bool)
    shared, noise = products[~is_same].mean(0), arcsine_variances(points / games, games, draws)
    own = products[is_same].mean(0) - shared - np.diag(noise.mean((0, 1)))
    return StrengthStats(
        arcsines.mean((0, 1)), _positive_semidefinite(shared), _positive_semidefinite(own)
    )


def synthetic(
    model: TabularBenchmark, stats: StrengthStats, seed_points: float, seed: int
) -> tuple[TabularBenchmark, FloatArray]:
    """Returns a study like `model` with seeds `seed_points` apart, and its true rates."""
    rng = np.random.default_rng([seed, 2])
    parts = np.column_stack([_landscape(model, rng) for _ in stats.means])
    rates = np.sin((stats.means + parts @ _cholesky(stats.designs)).clip(0, np.pi / 2)) ** 2
    seeds = _cholesky(stats.seeds) * seed_points / stats.seeds[-1, -1] ** 0.5

    def played(trial: RecordedTrial, usual: FloatArray) -> RecordedTrial:
        own = (usual + rng.standard_normal(len(usual)) @ seeds).clip(0, 1)
        checkpoints = {
            stage: checkpoint._replace(points=rng.binomial(checkpoint.games, own[stage]), draws=0)
            for stage, checkpoint in trial.checkpoints.items()
        }
        return trial._replace(checkpoints=checkpoints)

    pairs = zip(model.trials_by_design, rates, strict=True)
    trials_by_design = [[played(trial, usual) for trial in own] for own, usual in pairs]
    return TabularBenchmark(model.designs, trials_by_design), rates[:, -1]


def _landscape(model: TabularBenchmark, rng: np.random.Generator) -> FloatArray:
    """Draws a standard score for each design. Some axes matter much more than others."""
    table = pd.DataFrame(model.designs)

    def effects(groups: list[tuple[str, ...]]) -> FloatArray:
        cells = (table.groupby(list(axes)).ngroup().to_numpy() for axes in groups)
        drawn = [_standard(rng.standard_normal(cell.max() + 1)[cell]) for cell in cells]
        return _standard(rng.dirichlet(np.ones(len(drawn))) ** 0.5 @ drawn)

    kinds = [effects([*itertools.combinations(table, size)]) for size in (1, 2, table.shape[1])]
    return _standard(np.sqrt([_MAIN, _PAIRS, _RESIDUAL]) @ kinds)


def _standard(values: FloatArray) -> FloatArray:
    return np.asarray((values - values.mean()) / values.std(), float)


def _positive_semidefinite(covariances: FloatArray) -> FloatArray:
    """Removes the negative variance that noise may leave in some direction of an estimate."""
    sizes, directions = np.linalg.eigh((covariances + covariances.T) / 2)
    return np.asarray((directions * sizes.clip(0)) @ directions.T, float)


def _cholesky(covariances: FloatArray) -> FloatArray:
    """Returns a Cholesky factor from the end, so that the last stage is no blend of landscapes."""
    jitter = 1e-12 * np.eye(len(covariances))
    return np.linalg.cholesky(covariances[::-1, ::-1] + jitter).T[::-1, ::-1].astype(float)
