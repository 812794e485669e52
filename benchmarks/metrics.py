"""How often the model's claims hold for objectives that are no rates, on made-up studies.

Each study is a grid of 24 designs with two seeds and four checkpoints, whose truth is known. Its
effects grow with training, and its curve slows by a random amount.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.comparison import Comparison
from measure import effects
from measure.objective import MAXIMIZE, MINIMIZE
from measure.results import StudyResults
from measure.standings import Estimate, Standings

_AXES: dict[str, list[Any]] = {"a": [1, 2, 4, 8], "b": ["x", "y", "z"], "idle": ["u", "v"]}
_STAGES, _SEEDS, _LATER = 4, 2, 3  # the last is in doublings, to which a study is extrapolated
_STUDIES = 200
CLAIMS = {"the pick's interval": 0.95, "its margin": 0.9, "the idle axis": 0.95, "at 8x": 0.95}


class Kind(NamedTuple):
    """A kind of metric. Its sizes are of a quantity that is better when higher."""

    metric: str
    direction: str
    value: Callable[[Any], Any]  # of that quantity
    effects: float = 1
    seeds: float = 0.5
    slope: float = 1  # for each doubling
    diverges_from: float = np.inf  # the values of an axis from this one up give absurd results


KINDS = {
    "Elo": Kind("elo", MAXIMIZE, lambda x: 900 + 80 * x),
    "no effects": Kind("elo", MAXIMIZE, lambda x: -5e-4 * (3 - x), effects=0),
    "no noise": Kind("reward", MAXIMIZE, lambda x: x, seeds=0.001),
    "a steep loss": Kind("loss", MINIMIZE, lambda x: np.exp(-0.02 * x), slope=15),
    "a loss that diverges": Kind("loss", MINIMIZE, lambda x: np.exp(-0.1 * x), diverges_from=8),
    "half diverge": Kind("loss", MINIMIZE, lambda x: np.exp(-0.1 * x), diverges_from=4),
    "accuracy": Kind("accuracy", MAXIMIZE, lambda x: 1 / (1 + np.exp(-2 - 0.3 * x))),
}


def judge(kind: Kind, seed: int) -> dict[str, bool]:
    """Makes up one study, and returns whether each of the `CLAIMS` holds in it."""
    rng, designs = (
        np.random.default_rng(seed),
        pd.DataFrame(itertools.product(*_AXES.values()), columns=list(_AXES)),
    )
    doublings = np.append(np.arange(1.0 - _STAGES, 1), _LATER)
    damping = rng.uniform(0.01, 0.3)
    curve = -kind.slope * np.expm1(-damping * doublings) / damping
    sizes = sum(designs[a].map(dict(zip(_AXES[a], rng.normal(size=9), strict=False))) for a in "ab")
    truth = curve + kind.effects * np.outer(sizes, 1 + 0.1 * doublings)
    rows = []
    for trial, design in enumerate(np.tile(designs.index, _SEEDS)):
        luck = kind.seeds * (0.7 * rng.normal() + 0.7 * rng.normal(size=_STAGES))
        is_lost = designs.a[design] >= kind.diverges_from
        values = kind.value(truth[design, :-1] + luck - is_lost * rng.uniform(30, 150))
        rows += [
            {"trial": trial, "checkpoint": n, "state": "complete", kind.metric: value}
            | dict(designs.loc[design])
            for n, value in enumerate(values, 1)
        ]
    truth[designs.a >= kind.diverges_from] -= 90
    checkpoints, none = pd.DataFrame(rows), pd.Series(dtype=object)
    trials = checkpoints.drop_duplicates("trial", keep="last")
    study = StudyResults(_AXES, kind.metric, trials, checkpoints, none, (), True, pd.DataFrame())
    standings = Standings(study._replace(direction=kind.direction))

    pick, scale, features = standings.pick, standings.scale, standings.model.features
    _, low, high = standings.expected(pick, standings.end)
    later = Estimate.of_logits(standings.curves.logits(np.array([pick]), _LATER)[:, 0], scale)
    regret = abs(kind.value(truth[:, -2].max()) - kind.value(truth[pick, -2]))
    means = {a: effects.level_means(features, standings.draws, a, scale)[..., -1] for a in range(3)}
    held = [
        low <= kind.value(truth[pick, -2]) <= high,
        regret <= standings.margin,
        not effects.axis_effects(means)[2].matters,
        later.low <= kind.value(truth[pick, -1]) <= later.high,
    ]
    return dict(zip(CLAIMS, map(bool, held), strict=True))


def calibrate(kind: Kind, seeds: range) -> dict[str, float]:
    """Returns the share of the studies with these `seeds` in which each claim holds."""
    return dict(pd.DataFrame(judge(kind, seed) for seed in seeds).mean())


def compare() -> Iterator[Comparison]:
    """Yields each claim's share. With 200 studies, luck alone may take it 4% below its level."""
    for name, kind in KINDS.items():
        for claim, share in calibrate(kind, range(_STUDIES)).items():
            yield Comparison(f"{name}: {claim}", share, "its level", CLAIMS[claim], 0.96)
