"""Sets our ranking of AZ-Hive's designs beside its authors', and tests why the two differ.

    python -m benchmarks.published ranking RUNS.csv    their runs, which are not ours to ship
    python -m benchmarks.published ablation            trains for about half an hour

RUNS.csv has a row for each run: the four axes of studies/hive-long.yaml, and the `wins`, `draws`
and `losses` of its last model against random.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks import long_recordings
from benchmarks.comparison import restart_as_worker
from engines.agents import execute_job
from engines.arrays import Floats
from engines.events import Checkpoint, Event, GameCounts
from engines.games.encoding import EncodedGrids, Encoding
from engines.games.game import Positions
from engines.games.hive import encoding as hive_encoding
from engines.stopwatch import Stopwatch
from explore import load_space
from explore.space.space import Run
from measure.results import with_rates

SEEDS = 3
_BEST_PUBLISHED = {
    "action_encoding": "absolute",
    "board": "original",
    "depth": 4,
    "symmetry": False,
}
_SAME_GAMES = {"budget": {"iterations": 120}, "evaluate.checkpoints": 1}
_ENEMY_QUEEN, _HIGHEST_PIECE = 6, 10  # their numbers on the `original` board
_LEVEL = 0.05


def ranking(theirs: pd.DataFrame) -> Iterator[str]:
    """Yields what the runs in `theirs` tell apart, and how our long table ranks their designs."""
    axes, theirs = list(_BEST_PUBLISHED), with_rates(theirs)
    by_design = theirs.groupby(axes).score
    groups, means = [own.to_numpy() for _, own in by_design], by_design.mean()
    yield f"Analysis of variance over the designs: p = {stats.f_oneway(*groups).pvalue:.2g}"
    differs = stats.tukey_hsd(*groups).pvalue < _LEVEL
    pairs = len(groups) * (len(groups) - 1) // 2
    yield f"Tukey's test tells apart {differs.sum() // 2} of the {pairs} pairs."

    checkpoints, ladder = long_recordings.tables("hive")
    rows = checkpoints.merge(ladder, on=["trial", "checkpoint"])
    rows = rows[rows.checkpoint.isin([long_recordings.SHORT_CHECKPOINT, rows.checkpoint.max()])]
    ours = rows.pivot_table("elo", axes, "train_seconds").reindex(means.index)
    table = ours.round().add_prefix("our Elo at ").add_suffix(" s")
    table = table.assign(their_score=means.round(3), below_their_best=differs[means.argmax()])
    yield table.sort_values("their_score", ascending=False).to_string()
    for seconds, elos in ours.items():
        for name, kept in ("all", means), ("all but `original`", means.drop("original", level=1)):
            found = stats.spearmanr(kept, elos[kept.index])
            yield (
                f"Rank correlation at {seconds:g} s, of {name}: "
                f"{found.statistic:.2f} (p = {found.pvalue:.2g})"
            )


def top_pieces(numbers: Floats) -> Floats:
    """Returns the plane of `original` with only the top piece's number in each stack."""
    while (is_stack := numbers > _HIGHEST_PIECE).any():
        numbers = np.where(is_stack, numbers // 10, numbers)
    return numbers


def enemy_queen_highest(numbers: Floats) -> Floats:
    """Returns `top_pieces` with the numbers of the opponent's queen and ants exchanged."""
    tops = top_pieces(numbers)
    is_exchanged = np.isin(tops, [_ENEMY_QUEEN, _HIGHEST_PIECE])
    return np.where(is_exchanged, _ENEMY_QUEEN + _HIGHEST_PIECE - tops, tops)


class Variant(NamedTuple):
    """A change to the design that did best in the published runs."""

    parameters: Mapping[str, Any] = {}
    renumber: Callable[[Floats], Floats] | None = None  # changes the numbers on the input plane


_PLANES, _PUCT = {"board": "binary_planes"}, {"search": "puct", "simulations": 25}
VARIANTS = {
    "original": Variant(),
    "original, with no stacks": Variant(renumber=top_pieces),
    "original, with no stacks and the opponent's queen as 10": Variant({}, enemy_queen_highest),
    "original, with 64 filters": Variant({"filters": 64}),
    "original, with PUCT": Variant(_PUCT),
    "original, with dense heads": Variant({"heads": "dense"}),
    "binary_planes": Variant(_PLANES),
    "binary_planes, with PUCT": Variant(_PLANES | _PUCT),
    "binary_planes, with dense heads": Variant(_PLANES | {"heads": "dense"}),
}


def ablation() -> Iterator[str]:
    """Yields each variant's Elo by seed, after the same number of self-play games."""
    for name, variant in VARIANTS.items():
        elos = [train(variant, seed) for seed in range(SEEDS)]
        yield f"{name}: {np.mean(elos):.0f} Elo, from {', '.join(f'{e:.0f}' for e in elos)}"


def train(variant: Variant, seed: int) -> float:
    """Trains one seed of `variant` in this process, and returns its Elo on our ladder."""
    overrides = {**_BEST_PUBLISHED, **_SAME_GAMES, **variant.parameters}
    job = load_space(long_recordings.path_of("hive"), overrides).job(Run({}, seed))
    encoding, events = hive_encoding.build_encoding(job.parameters), list[Event]()
    if variant.renumber:
        encoding = _renumbered(encoding, variant.renumber)
    with mock.patch.object(hive_encoding, "build_encoding", return_value=encoding):
        execute_job(job, Stopwatch(events.append, job.phase), events.append)
    *_, last = (event for event in events if isinstance(event, Checkpoint))
    counts = GameCounts.of(*(side for sides in last.results.values() for side in sides))
    return float(long_recordings.elos_of("hive", np.array(counts.score)))


def _renumbered(encoding: Encoding, renumber: Callable[[Floats], Floats]) -> Encoding:
    def fill(parameters: Any, positions: Positions, encoded: EncodedGrids) -> None:
        encoding.fill(parameters, positions, encoded)
        encoded.planes[:] = renumber(encoded.planes)

    return replace(encoding, fill=fill, is_compiled=False)


if __name__ == "__main__":
    restart_as_worker()
    match sys.argv[1:]:
        case ["ranking", path]:
            lines = ranking(pd.read_csv(path))
        case ["ablation"]:
            lines = ablation()
        case _:
            sys.exit(__doc__)
    for line in lines:
        print(line, flush=True)
