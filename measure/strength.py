"""The model of strength: the rate that a new seed of any design gets, at any stage of its training.

    logit(a design's mean rate) = the common curve + its axes' effects + their pairs' + its own part
    a trial's rate              = its design's mean rate + its seed's luck + its games' luck

This is a Gaussian process, fitted in the space of its weights so that its time grows in proportion
to the designs. Every part has a level and a slope over the stages, so a trial that was stopped
early says something of how its design ends. The sizes of the parts and their slopes, and each
axis's relevance, are *hyperparameters*, with priors for when results are few.

Rates are fitted by quasi-likelihood (Breslow and Clayton, 1993), which averages them as rates, and
not as logits. So a mean is right whatever the shape of the seeds' luck, and the odd seed that fails
to learn lowers it as much as it should. A design's own part is small, but about one design in a
study may be an *outlier*, which no effect predicts.

An objective that is no rate comes as logits already (`measure.scales`), and its noise is normal.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, logit

from measure.features import Features
from measure.intervals import FloatArray, IntArray, Numbers
from measure.posterior import (
    Evidence,
    Normal,
    Observations,
    Posterior,
    Prior,
    antithetic_normals,
    curve_covariance,
)

MAX_STAGES = 8
_MAX_WEIGHTS = 900  # features × stages; the time of a fit grows with the cube of this
_MAX_FITTED_DESIGNS = 600  # from which the hyperparameters are learned
MAX_SPAN = 3  # in places, from the first stage to the last
_OUTLIER_STD = 1.25  # in logits
# Seeds differ by less in points near 0% and 100%, and by more in logits. With 0 their spread would
# be the same in logits at any rate, and with 1 it would be beta-binomial.
_SEED_POWER = 0.5
_MAX_STEP = 1.5  # in logits, of one iteration of the fit
_DRAWS, _MAX_DRAWN_NUMBERS, _HYPERPARAMETER_DRAWS = 2000, 12_000_000, 10


class Hyperparameters(NamedTuple):
    """The model's scales, in logits at the last stage, and its rates for each place before that."""

    seed_std: Any
    design_scale: Any  # multiplies the next three, so that one study may have no effects at all
    own_std: Any  # of a design's own part
    main_std: Any  # of an axis's effects, which its relevance multiplies
    pair_std: Any
    growth: Any  # the share of a part's final size that it gains; if large, slow starters end best
    slope_std: Any  # of what it gains besides, which its final size does not foretell
    decay: Any  # the rate at which it strays from that line
    seed_growth: Any  # the factor by which seeds draw apart
    seed_decay: Any


class Priors(NamedTuple):
    """What the model assumes before it has any result."""

    # Each hyperparameter is log-normal, as is each axis's relevance, whose median is 1.
    medians: Hyperparameters
    log_stds: Hyperparameters
    step_std: float  # of the common curve from stage to stage, in logits
    max_outlier_share: float  # of the designs

    def without_seeds(self) -> "Priors":
        """Returns the priors for players that learn nothing, whose games are all their luck."""
        return self._replace(medians=self.medians._replace(seed_std=self.medians.seed_std / 20))


# The medians are about as in the recorded studies. `make bench ONLY=calibration` tests these.
_MEDIANS_AND_LOG_STDS = Hyperparameters(
    seed_std=(0.3, 0.6),
    design_scale=(1, 1.3),
    own_std=(0.08, 0.7),
    main_std=(0.12, 0.6),
    pair_std=(0.035, 0.7),
    growth=(0.2, 0.8),
    slope_std=(0.15, 0.8),
    decay=(0.08, 0.8),
    seed_growth=(1.1, 0.25),
    seed_decay=(0.5, 0.7),
)
PRIORS = Priors(
    Hyperparameters(*(median for median, _ in _MEDIANS_AND_LOG_STDS)),
    Hyperparameters(*(log_std for _, log_std in _MEDIANS_AND_LOG_STDS)),
    step_std=1.2,
    max_outlier_share=0.04,
)
_RELEVANCE_LOG_STD = 0.7
_SCALE_SKEW = 2.2  # bounds the logarithm of `design_scale` above, and gives it a long tail below
_SCALES, _NAMED = 5, len(Hyperparameters._fields)  # the draws allow for doubt about the first five


class TrialResults(NamedTuple):
    """The results of single trials."""

    designs: IntArray  # [trials]: rows of the features
    rates: FloatArray  # [trials, stages]; NaN for games that are under way, or were never played
    games: FloatArray  # [trials, stages]: as many won or lost games would be as noisy; 0 for none
    are_logits: bool = False  # if so, `rates` has logits, and `games` their precisions


class StrengthDraws(NamedTuple):
    """Draws from the posterior, in logits."""

    designs: np.ndarray  # [draws, designs, stages]: each design's mean over seeds
    weights: FloatArray  # [draws, features, stages]


class _Outliers(NamedTuple):
    """Which designs may be outliers."""

    chances: FloatArray  # [designs]
    logits: Normal  # of each design, if it is one


def max_features(stages: int) -> int:
    """Returns how many features a model with so many `stages` may have."""
    return _MAX_WEIGHTS // stages


def effect_covariances(hyper: Hyperparameters, first: FloatArray, second: FloatArray) -> FloatArray:
    """Returns the covariances between two places of an effect whose variance at place 0 is 1."""
    lines = (1 + hyper.growth * first) * (1 + hyper.growth * second)
    lines = lines + hyper.slope_std**2 * first * second
    return np.asarray(lines * np.exp(-hyper.decay * np.abs(first - second)))


class StrengthModel:
    """The posterior of each design's strength, given the `results` of some of the `features`' rows.

    `start` is the `z_scores` of an earlier model of the same axes. Without `refit` they are kept,
    which is far quicker, but then there are no outliers and no `draws`. `doublings` [stages] are
    the logarithms of the stages' training, which by default doubles from each to the next.

    The attribute `logits` [designs, stages] is the posterior's mode. `places` [stages] are where
    the prior has the stages: their doublings, shrunk to a span of at most three, and ending at 0.
    """

    def __init__(
        self,
        features: Features,
        results: TrialResults,
        start: FloatArray | None = None,
        *,
        refit: bool = True,
        priors: Priors = PRIORS,
        doublings: FloatArray | None = None,
    ) -> None:
        self.features, self._results, self.stages = features, results, results.rates.shape[1]
        self.z_scores = np.zeros(_NAMED + features.axis_count) if start is None else start
        self._priors = priors
        doublings = np.arange(self.stages, dtype=float) if doublings is None else doublings
        self.places_per_doubling = MAX_SPAN / max(MAX_SPAN, float(np.ptp(doublings)))
        self.places = (doublings - doublings[-1]) * self.places_per_doubling
        self._curve = curve_covariance(self.stages, priors.step_std)
        self._outlier_variances = np.zeros(len(features.matrix))
        pooled = results._replace(designs=np.zeros_like(results.designs))
        curve = _own_logits(pooled, np.zeros((1, self.stages)), 1e-3)
        self.logits = _own_logits(results, np.tile(curve, (len(features.matrix), 1)), 1)
        self._iterate()
        for _ in range(2 if refit else 0):  # the effects have the first chance to explain a design
            self._fit_hyperparameters()
            self._iterate()
            self._find_outliers()
            self._iterate()
        if not refit:
            self._iterate()

    @property
    def hyperparameters(self) -> Hyperparameters:
        return Hyperparameters(*np.exp(self._log_parameters(self.z_scores)[:_NAMED]))

    @property
    def own_variances(self) -> FloatArray:
        """[designs]: the prior variance of each one's own part, at the last stage."""
        return np.asarray(self.posterior.prior.own[-1, -1] + self._outlier_variances)

    def seed_variance(self, rate: Numbers, stage: IntArray | int) -> Numbers:
        """Returns the variance between the seeds of a design that has this mean `rate`."""
        seeds = self.posterior.prior.seeds[stage, stage]
        variance: Numbers = seeds * (rate * (1 - rate)) ** (2 - _SEED_POWER) / 4**_SEED_POWER
        return variance

    @cached_property
    def draws(self) -> StrengthDraws:
        """Seeded draws, in antithetic pairs, which allow for outliers and doubt in the scales."""
        rng, total = np.random.default_rng(0), min(_DRAWS, _MAX_DRAWN_NUMBERS // self.logits.size)
        pairs, settings = max(10, total // _HYPERPARAMETER_DRAWS // 2), self._drawn_z_scores(rng)
        data, matrix = self._observations(self.logits), self.features.matrix
        if len(matrix) > 2 * _MAX_FITTED_DESIGNS:  # so many leave little doubt, and are slow
            posteriors = iter([self.posterior] * len(settings))
        else:
            priors = map(self._prior, settings)
            posteriors = (self._solve(data, p) for p in priors)
        designs, weights = [], []
        for posterior in posteriors:
            usual, own_weights = posterior.draw(pairs, rng)
            as_outlier = self._outliers.logits.draw(
                antithetic_normals(rng, self.logits.shape, pairs)
            )
            is_outlier = rng.random((len(matrix), 2 * pairs)) < self._outliers.chances[:, None]
            designs.append(np.where(is_outlier[:, None], as_outlier, usual).astype(np.float32))
            weights.append(own_weights)
        return StrengthDraws(
            np.dstack(designs).transpose(2, 0, 1), np.dstack(weights).transpose(2, 0, 1)
        )

    def _solve(self, data: Observations, prior: Prior, kept: IntArray | None = None) -> Posterior:
        rows, features = slice(None) if kept is None else kept, self.features
        return Posterior(
            features, features.matrix[rows], data, prior, self._outlier_variances[rows], self._curve
        )

    def _iterate(self) -> None:
        """Solves the model around `logits`, and moves those towards its solution."""
        self.posterior = self._solve(self._observations(self.logits), self._prior(self.z_scores))
        self.logits = self.logits + (self.posterior.means - self.logits).clip(-_MAX_STEP, _MAX_STEP)

    def _find_outliers(self) -> None:
        """Weighs each design's results against what the other designs predict of it."""
        usual, prior = self.posterior.left_out(), self.posterior.prior
        # Results and prediction may lie far apart, so the rates are linearised halfway.
        own = _own_logits(self._results, usual.means, 1e-3)
        between = (usual.means + own) / 2
        evidence = Evidence(self._observations(between), prior.seeds)
        wide = usual._replace(covariances=usual.covariances + _OUTLIER_STD**2 * prior.stages)
        (_, if_usual), (guess, if_outlier) = evidence.update(usual), evidence.update(wide)
        logits, _ = Evidence(self._observations(guess.means), prior.seeds).update(wide)
        # Among as few designs as there are effects, nothing says what to expect of any.
        effects = sum(len(coding.levels) - 1 for coding in self.features.codings.values())
        share = min(self._priors.max_outlier_share, 1 / len(own)) * (len(own) > 2 * (1 + effects))
        self._outliers = _Outliers(expit(logit(share) + if_outlier - if_usual), logits)
        self._outlier_variances = _OUTLIER_STD**2 * self._outliers.chances

    def _observations(self, logits: FloatArray, kept: IntArray | None = None) -> Observations:
        """Returns all results linearised at `logits`, or the finished games of `kept` designs."""
        designs, rates, games, are_logits = self._results
        guesses, count = logits[designs], len(logits)
        if kept is not None:
            rows = np.isin(designs, kept)
            designs, guesses, count = np.searchsorted(kept, designs[rows]), guesses[rows], len(kept)
            rates, games = rates[rows], games[rows] * ~np.isnan(rates[rows])
        trials = np.arange(len(designs))
        sums = csr_array((np.ones(len(designs)), (designs, trials)), (count, len(designs)))
        if are_logits:
            logits = np.where(np.isnan(rates), guesses, rates)
            return Observations(designs, sums, logits, games, np.ones(games.shape))
        slopes = expit(guesses) * expit(-guesses)
        return Observations(
            designs,
            sums,
            guesses + np.nan_to_num(rates - expit(guesses)) / slopes,
            games * slopes,
            (4 * slopes) ** (-_SEED_POWER / 2),
        )

    @cached_property
    def _fitted_designs(self) -> IntArray:
        """The designs that have a result. Of too many, the most repeated, and then any."""
        designs, seeds = np.unique(self._results.designs, return_counts=True)
        order = np.lexsort((np.random.default_rng(0).random(len(designs)), -seeds))
        return np.sort(designs[order[:_MAX_FITTED_DESIGNS]])

    def _fit_hyperparameters(self) -> None:
        data = self._observations(self.logits, self._fitted_designs)
        bounds = [(-3, 4)] * len(self.z_scores)
        options = {"maxfun": 15, "gtol": 0.15}
        best = minimize(
            self._loss, self.z_scores, (data,), jac=True, bounds=bounds, options=options
        )
        self.z_scores = best.x

    def _loss(self, z_scores: FloatArray, data: Observations) -> tuple[float, FloatArray]:
        """Returns the negative log posterior of the hyperparameters, and its gradient."""
        prior = self._prior(z_scores)
        posterior = self._solve(data, prior, self._fitted_designs)
        step = 1e-6  # the prior is cheap, so it is differentiated numerically, all at once
        nudged = self._prior(z_scores + step * np.eye(len(z_scores)))
        gradient = sum(
            ((after - before) * slope).reshape(len(z_scores), -1).sum(1) / step
            for before, after, slope in zip(prior, nudged, posterior.gradient(), strict=True)
        )
        return float(z_scores @ z_scores) / 2 - posterior.log_likelihood, z_scores - gradient

    def _drawn_z_scores(self, rng: np.random.Generator) -> FloatArray:
        """Returns [draws, hyperparameters], whose scales vary by Laplace's approximation."""
        data = self._observations(self.logits, self._fitted_designs)
        steps = 0.3 * np.eye(len(self.z_scores))
        centre, *nudged = (
            self._loss(self.z_scores + step, data)[1][:_SCALES] for step in (0, *steps[:_SCALES])
        )
        hessian = (np.array(nudged) - centre) / steps[0, 0]
        curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2)
        half = _HYPERPARAMETER_DRAWS // 2
        normals = np.linalg.qr(rng.standard_normal((half, _SCALES)))[0] * half**0.5
        shifts = normals / np.sqrt(curvatures.clip(1)) @ directions.T  # no wider than the prior
        settings: FloatArray = np.tile(self.z_scores, (_HYPERPARAMETER_DRAWS, 1))
        settings[:, :_SCALES] += np.vstack([shifts, -shifts])
        return settings

    def _log_parameters(self, z_scores: FloatArray) -> FloatArray:
        axes = self.features.axis_count
        stds = np.append(self._priors.log_stds, np.full(axes, _RELEVANCE_LOG_STD))
        shifts = stds * z_scores
        scale = Hyperparameters._fields.index("design_scale")
        shifts[..., scale] = -_SCALE_SKEW * np.expm1(-shifts[..., scale] / _SCALE_SKEW)
        return np.asarray(np.append(np.log(self._priors.medians), np.zeros(axes)) + shifts)

    def _prior(self, z_scores: FloatArray) -> Prior:
        """Returns the prior for `z_scores` [..., hyperparameters], with the same leading axes."""
        values, places = np.exp(self._log_parameters(z_scores)), self.places
        hyper = Hyperparameters(*values[..., :_NAMED].T[..., None, None])
        sums, gaps = places[:, None] + places, np.abs(places[:, None] - places)
        effects = effect_covariances(hyper, places[:, None], places)
        seeds = hyper.seed_std**2 * hyper.seed_growth**sums * np.exp(-hyper.seed_decay * gaps)
        ends = np.array([(t.axes[0], t.axes[-1]) for t in self.features.terms], int).reshape(-1, 2)
        stds = np.where(ends[:, 0] == ends[:, 1], hyper.main_std[..., 0], hyper.pair_std[..., 0])
        relevances = values[..., _NAMED + ends].prod(-1)
        own = (hyper.design_scale * hyper.own_std) ** 2 * effects
        return Prior(effects, own, seeds, (hyper.design_scale[..., 0] * stds) ** 2 * relevances)


def _own_logits(results: TrialResults, guesses: FloatArray, weight: float) -> FloatArray:
    """Returns the logits of each design's mean rates, with `guesses` as so many more seeds."""
    if results.are_logits:
        smoothed, points = results.rates, weight * guesses
    else:
        smoothed = (results.rates * results.games + 0.5) / (results.games + 1)
        points = weight * expit(guesses)
    seeds = np.full(guesses.shape, weight, float)
    np.add.at(points, results.designs, np.nan_to_num(smoothed))
    np.add.at(seeds, results.designs, ~np.isnan(smoothed))
    return np.asarray(points / seeds if results.are_logits else logit(points / seeds))
