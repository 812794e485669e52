"""A study of any size, with made-up results in every table that a real sweep fills."""

import itertools
import sys
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.comparison import SPACES
from explore import load_space
from explore.store import schema
from explore.store.database import Database
from explore.store.writer import open_writer
from measure.node import this_hardware

_ITERATIONS, _GAMES_A_SIDE = 16, 50
_SECONDS = {"self_play": 2.5, "train": 1.0, "evaluate": 1.0}  # up to the first checkpoint


def make_study(folder: Path, trials: int) -> None:
    """Writes a study of so many `trials` to studies.db in `folder`.

    Each trial is a design of its own, and the space has more, so a report must do all its work.
    """
    axes = {"filters": list(range(8, 48, 4)), "episodes": [8, 16, 24, 32, 48]}
    space, rng = load_space(SPACES / "hive.yaml", axes), np.random.default_rng(0)
    database, rows = Database(folder / "studies.db", create=True), defaultdict(list)
    effects = {(a, v): rng.normal(0, 0.2) for a, values in space.axes.items() for v in values}

    def add(table: Any, **row: Any) -> None:
        rows[table].append({"study_id": 1} | row)

    meter = {"id": 1, "host": "here", "started": datetime.now(UTC), "cores": 2, "workers": 2}
    meter |= {"profile": {}, "versions": {}}
    methods = {"cpu_method": "estimated", "hardware": this_hardware()._asdict()}
    energy = {"cpu_meter_j": 300.0 * trials, "cpu_other_j": 0.0}
    add(schema.meters, **meter, **methods, **energy, wall_seconds=10.0 * trials)
    for trial, run in enumerate(itertools.islice(space, trials)):
        key = {"trial": trial, "attempt": 1}
        add(schema.trials, **key, **run._asdict(), optuna_number=trial, seed=0, state="complete")
        from_start = {"from_checkpoint": 0, "from_iterations": 0, "from_train_seconds": 0}
        add(schema.attempts, **key, **from_start, state="complete")
        gain = 1 + sum(effects[pair] for pair in run.design.items()) + rng.normal(0, 0.2)
        for number in range(4):
            place, share = key | {"checkpoint": number}, (0, 1, 1, 2)[number]
            done = {"iterations": 4 * number, "train_steps": 40 * number, "weights": ""}
            add(schema.checkpoints, **place, **done, train_seconds=(0, 3.5, 7, 14)[number])
            for side in range(2):
                wins = int(rng.binomial(_GAMES_A_SIDE, 1 / (1 + np.exp(-gain * number / 3))))
                counts = {"wins": wins, "draws": 0, "losses": _GAMES_A_SIDE - wins, "moves": 700}
                setup = {"opponent": "random", "purpose": "selection", "rules": {}, "side": side}
                add(
                    schema.matches, **place, **counts, **setup, think_seconds=rng.lognormal(-1, 0.4)
                )
            for phase, usual in _SECONDS.items():
                if seconds := usual * (rng.lognormal(0, 0.2) if phase == "evaluate" else share):
                    times = {
                        "wall_seconds": seconds,
                        "cpu_seconds": seconds,
                        "node_seconds": seconds / 2,
                    }
                    work = {"work": int(5000 * seconds), "cpu_j": 15 * seconds}
                    add(schema.ledger, **place, **times, **work, meter_id=1, phase=phase)
        for number in range(1, _ITERATIONS + 1):
            losses = dict(
                zip(
                    ("policy_loss", "value_loss", "policy_entropy"),
                    rng.lognormal(0, 0.1, 3) / number**0.2,
                    strict=True,
                )
            )
            games = {
                "games": 24,
                "samples": 600,
                "game_plies": 27.0,
                "draw_share": 0.1,
                "overflow_share": 0.0,
            }
            work = {"self_play_work": 3000, "train_work": 1200}
            add(schema.iterations, **key, **losses, **games, **work, iteration=number)

    with open_writer(database, space, folder), database.transaction(write=True) as connection:
        for table, own in rows.items():
            connection.execute(table.insert(), own)


if __name__ == "__main__":
    make_study(Path(sys.argv[1]), int(sys.argv[2]))
