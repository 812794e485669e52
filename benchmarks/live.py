"""How far `thrifty` gets in live sweeps of the recorded Hive space, beside its replays.

Both have the same core-seconds: a tenth of the cost of three seeds of every design. How far a
search gets is the training that it buys, in whole budgets.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np

import explore
from benchmarks.comparison import Comparison
from benchmarks.recordings import FOLDER, SEEDS, core_seconds_per_node_hour, recording
from explore.strategies.replay import ReplaySimulator
from explore.strategies.thrifty import Thrifty
from measure.units import SECONDS_PER_HOUR

_SWEEPS, _REPLAYS, _SPEND = 3, 20, 0.1


def compare() -> Iterator[Comparison]:
    """Yields the training, the runs and the games of a live sweep, beside a replay's."""
    cap = _SPEND * recording("hive", SEEDS).cost
    core_hours = cap * core_seconds_per_node_hour("hive") / SECONDS_PER_HOUR
    node_hours = core_hours / explore.doctor()["cores"]
    live = [_sweep(node_hours, seed) for seed in range(_SWEEPS)]
    replayed = [_replay(cap, seed) for seed in range(_REPLAYS)]
    for place, what in enumerate(("budgets trained", "runs started", "games played")):
        ours, theirs = (fmean(each[place] for each in side) for side in (live, replayed))
        yield Comparison(f"Live: {what}", ours, "replays", theirs, min_ratio=0.9 * (place == 0))


def _sweep(node_hours: float, seed: int) -> tuple[float, int, int]:
    overrides = {"strategy": "thrifty", "repeats": SEEDS, "seed": seed}
    space = explore.load_space(FOLDER / "hive.yaml", overrides)
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "studies.db")
        explore.run(
            space, db=db, out=folder, max_node_hours=node_hours, rating=0, report=False, quiet=True
        )
        rows = explore.export("checkpoints", db=db)
    trained = rows.groupby("trial").train_seconds.max()
    return trained.sum() / space.budget.seconds, len(trained), rows.games.sum()


def _replay(cap: float, seed: int) -> tuple[float, int, int]:
    study = recording("hive", SEEDS)
    simulator = ReplaySimulator(study, Thrifty, seed, np.random.default_rng(seed))
    simulator.run(cap)
    records, fractions = simulator.history.records, [0, *study.stage_fractions]
    trained = sum(fractions[record.stage] for record in records)
    return trained, len(records), sum(record.games for record in records)
