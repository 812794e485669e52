"""Tests the evening study's pick against AZ-Hive's default design, and against a random search.

    python -m explore run hive-evening --max-node-hours 2 --rating 70%
    python -m benchmarks.evening out/hive-evening/best.yaml

The random search trains 50 designs of the same space for the whole horizon. Its best design, the
default and the pick then get ten new seeds each. A `reference_time` buys the same training on any
machine, so these runs are kept in studies/hive-evening.csv, and only those that it lacks are
trained. Delete that table and `out/evening` after a change to the space or to training.
"""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import stats

import explore
from benchmarks.comparison import SPACES
from benchmarks.recordings import FOLDER
from engines.settings import Values

SEEDS, RANDOM_DESIGNS = 10, 50
PUBLISHED_DEFAULT: Values = {
    "action_encoding": "absolute",
    "board": "original",
    "depth": 4,
    "symmetry": False,
    "surround": 6,
    "episodes": 100,
    "simulations": 25,
}
_AXES = list(PUBLISHED_DEFAULT)
_SPACE, _TABLE = SPACES / "hive-evening.yaml", FOLDER / "hive-evening.csv"
_OUT = Path("out/evening")
_NEW_SEEDS = {"repeats": SEEDS, "seed": 2, "strategy": "grid", "evaluate.games": 400}


def compare_pick(pick: Values) -> Iterator[str]:
    """Yields each design's mean score against greedy, and the lead of `pick` over each rival."""
    drawn = random_search()
    best = drawn.loc[drawn.score.idxmax()]
    yield f"The best of {len(drawn)} random designs scored {best.score:.1%} on its one seed."
    designs = {
        "the pick": pick,
        "AZ-Hive's default": PUBLISHED_DEFAULT,
        f"the best of {len(drawn)}": best.to_dict(),
    }
    scores = {label: new_seeds(design).score for label, design in designs.items()}
    for label, own in scores.items():
        low, high = stats.ttest_1samp(own, 0).confidence_interval()
        name = _name_of(designs[label])
        yield f"{label}, {name}: {own.mean():.1%} ({100 * low:.1f} to {100 * high:.1f})"
    ours = scores.pop("the pick")
    for label, theirs in scores.items():
        low, high = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
        lead = ours.mean() - theirs.mean()
        yield f"Its lead over {label}: {100 * lead:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"


def random_search() -> pd.DataFrame:
    """Returns one run each of designs that are drawn at random."""
    return _runs("random-search", {"strategy": "random", "seed": 1, "repeats": 1}, RANDOM_DESIGNS)


def new_seeds(design: Values) -> pd.DataFrame:
    """Returns runs of `design`, with seeds that neither search has had."""
    return _runs(_name_of(design), {axis: design[axis] for axis in _AXES} | _NEW_SEEDS, SEEDS)


def _name_of(design: Values) -> str:
    return "-".join(str(design[axis]) for axis in _AXES).lower()


def _runs(study: str, overrides: Mapping[str, Any], count: int) -> pd.DataFrame:
    """Returns the table's rows for `study`. If it has none, they are trained and added first."""
    if not _TABLE.exists() or study not in set(pd.read_csv(_TABLE).study):
        runs = _train(study, overrides, count)
        runs.to_csv(_TABLE, mode="a", header=not _TABLE.exists(), index=False, float_format="%.5g")
    table = pd.read_csv(_TABLE)
    return table[table.study == study]


def _train(study: str, overrides: Mapping[str, Any], count: int) -> pd.DataFrame:
    """Trains what is missing of `count` runs of the space at its horizon, and returns them."""
    evening, db = explore.load_space(_SPACE), _OUT / "studies.db"
    seconds = evening.with_longer_budget(evening.horizon).budget.reference_seconds
    at_horizon = {"budget": {"reference_time": seconds}, "objective.at": "1x"}
    space = explore.load_space(
        _SPACE, {"name": study, "evaluate.checkpoints": 1, **at_horizon, **overrides}
    )
    found = explore.run(space, db=db, out=_OUT, max_trials=count, rating=0, report=False)
    if found["complete"] < count:
        sys.exit(f"Study {study} is not complete.")
    runs = explore.export("trials", db=db, study=study).query("state == 'complete'")
    fixed = {axis: overrides[axis] for axis in _AXES if axis in overrides}
    runs = runs.assign(study=study, score=runs.objective, **fixed)
    return runs[["study", *_AXES, "repeat", "iterations", "score"]]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    _OUT.mkdir(parents=True, exist_ok=True)
    for line in compare_pick(explore.load_space(sys.argv[1]).grid.fixed):
        print(line, flush=True)
