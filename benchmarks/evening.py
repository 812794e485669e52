"""Tests the evening study's pick against AZ-Hive's default design, and against a random search.

    python -m explore run hive-evening --max-node-hours 2
    python -m benchmarks.evening out/hive-evening/best.yaml

The random search trains 50 designs of the same space for the whole horizon. Its best design, the
default and the pick then get ten new seeds each. The studies are kept in `out/evening`, so a second
call goes on where the first stopped.
"""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from scipy import stats

import explore
from benchmarks.comparison import SPACES
from engines.settings import Values
from explore.space.space import Space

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
_SPACE, _FOLDER = SPACES / "hive-evening.yaml", Path("out/evening")
_NEW_SEEDS = {"repeats": SEEDS, "seed": 2, "strategy": "grid", "evaluate.games": 400}


def compare_pick(pick: Space) -> Iterator[str]:
    """Yields each design's mean score against greedy, and the lead of `pick` over each rival."""
    axes = list(explore.load_space(_SPACE).axes)
    drawn = _train("random-search", {"strategy": "random", "seed": 1}, RANDOM_DESIGNS)
    best = drawn.loc[drawn.objective.idxmax()]
    designs = {
        "the pick": {axis: pick.grid.fixed[axis] for axis in axes},
        "AZ-Hive's default": PUBLISHED_DEFAULT,
        f"the best of {RANDOM_DESIGNS}": best[axes].to_dict(),
    }
    yield f"The best of {len(drawn)} random designs scored {best.objective:.1%} on its one seed."
    scores = {}
    for label, design in designs.items():
        name = "-".join(str(design[axis]) for axis in axes)
        scores[label] = _train(name, {**design, **_NEW_SEEDS}, SEEDS).objective.astype(float)
        low, high = stats.ttest_1samp(scores[label], 0).confidence_interval()
        yield f"{label}, {name}: {scores[label].mean():.1%} ({100 * low:.1f} to {100 * high:.1f})"
    ours = scores.pop("the pick")
    for label, theirs in scores.items():
        low, high = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
        lead = ours.mean() - theirs.mean()
        yield f"Its lead over {label}: {100 * lead:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"


def _train(name: str, overrides: Mapping[str, Any], trials: int) -> pd.DataFrame:
    """Runs what is missing of so many `trials` of the space at its horizon, and returns them."""
    evening, db = explore.load_space(_SPACE), _FOLDER / "studies.db"
    budget = {
        "reference_time": evening.with_longer_budget(evening.horizon).budget.reference_seconds
    }
    at_horizon = {"budget": budget, "objective": evening.objective, "evaluate.checkpoints": 1}
    space = explore.load_space(_SPACE, {"name": name, **at_horizon, **overrides})
    found = explore.run(space, db=db, out=_FOLDER, max_trials=trials, rating=0, report=False)
    if found["complete"] < trials:
        sys.exit(f"Study {name} is not complete.")
    return explore.export("trials", db=db, study=name)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    _FOLDER.mkdir(parents=True, exist_ok=True)
    for line in compare_pick(explore.load_space(sys.argv[1])):
        print(line, flush=True)
