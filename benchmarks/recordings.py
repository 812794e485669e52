"""The exhaustive studies in studies/, on which the strategies are judged.

`python -m benchmarks.recordings GAME DB` writes one anew, from a database where its space was run.
"""

import math
import sys
from functools import cache
from pathlib import Path

import pandas as pd

from explore import load_space
from explore.space.space import Space
from explore.store.database import Database
from explore.store.frames import read_frames
from explore.strategies.replay import TabularBenchmark, benchmark_from_tables
from measure.results import with_rates

FOLDER = Path(__file__).parent / "studies"
GAMES = ("hive", "minichess")
SEEDS = 3  # of each design, that a strategy may run
_FACTS = ["wins", "draws", "losses", "iterations", "train_seconds"]
_FACTS += ["node_hours", "train_node_hours", "energy_mwh"]


def space_of(game: str) -> Space:
    """Returns the space that the study of `game` was run on."""
    return load_space(FOLDER / f"{game}.yaml")


def checkpoints(game: str) -> pd.DataFrame:
    """Returns the recorded checkpoints of `game`."""
    return with_rates(pd.read_csv(FOLDER / f"{game}.csv"))


@cache
def recording(game: str, seeds: float = math.inf) -> TabularBenchmark:
    """Returns the recorded study of `game`, with at most so many `seeds` of each design."""
    space, rows = space_of(game), checkpoints(game)
    rows = rows[rows.repeat < seeds]
    trials = rows.drop_duplicates("trial", keep="last")
    return benchmark_from_tables([*space.axes], trials, rows, space.objective.metric)


def core_seconds_per_node_hour(game: str) -> float:
    """Returns the unit of the costs of `game`, whose trials each had one core."""
    rows = checkpoints(game)
    return float(rows.train_seconds.sum() / rows.train_node_hours.sum())


def save(database: Database, game: str) -> None:
    """Writes some columns of a game's checkpoints, against the objective's opponent."""
    space = space_of(game)
    frames = read_frames(database, database.study(space.name), space.objective.opponent)
    rows = frames.in_space(frames.checkpoints)
    kept = rows[["trial", "checkpoint", "state", "repeat", *space.axes, *_FACTS]]
    kept.to_csv(FOLDER / f"{game}.csv", index=False, float_format="%.6g")


if __name__ == "__main__":
    save(Database(sys.argv[2]), sys.argv[1])
