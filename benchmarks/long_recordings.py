"""The studies in studies/ that have eight times the usual budget, and are rated on a ladder.

They have a `reference_time`, so they can be recorded in pieces, on any machines. A piece is a study
of the space with some of its axes' values, and with `--set seed=N` for the table's repeat N.
`python -m benchmarks.long_recordings GAME DB` adds the complete trials of every piece in a database
to the game's two tables:

- GAME-long.csv, which `import` reads, has each checkpoint's games against the whole ladder. Its
  costs are scaled to the reference core, and are for a node of one core.
- GAME-long-ladder.csv has those games by opponent, and the checkpoint's Elo above random.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.recordings import FOLDER
from engines.events import BUDGETED_PHASES, Phase
from engines.player_specs import RANDOM
from explore import load_space
from explore.space.space import Space
from explore.store.database import Database
from explore.store.frames import read_frames
from explore.store.study import RecordedStudy
from measure.elo import PairResult, fit_elo
from measure.intervals import FloatArray
from measure.results import COUNT_COLUMNS, SELECTION, player_name, with_rates
from measure.units import SECONDS_PER_HOUR

SHORT_CHECKPOINT = 3  # the one with an eighth of the training
_KEY = ["trial", "checkpoint"]
_COSTS = ["train_seconds", "node_hours", "train_node_hours"]


def recorded_games() -> list[str]:
    """Returns the games that have a long table."""
    return sorted(path.name.removesuffix("-long.csv") for path in FOLDER.glob("*-long.csv"))


def path_of(game: str) -> Path:
    """Returns the file of the space that the pieces of `game` are cut from."""
    return FOLDER / f"{game}-long.yaml"


def space_of(game: str) -> Space:
    """Returns the space that the pieces of `game` are cut from."""
    return load_space(path_of(game))


def tables(game: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns the two tables of `game`: against the whole ladder, and by opponent."""
    checkpoints, ladder = (pd.read_csv(FOLDER / f"{game}-long{s}.csv") for s in ("", "-ladder"))
    return checkpoints, ladder


def elos_of(game: str, scores: FloatArray) -> FloatArray:
    """Returns the Elo that each of `scores` against the whole ladder of `game` stands for.

    Every checkpoint in the table played the same games, so its rating follows from its score. A
    score beyond those of the table gets the nearest rating there.
    """
    checkpoints, ladder = tables(game)
    by_score = ladder.elo.groupby(with_rates(checkpoints).score).mean()
    return np.asarray(np.interp(scores, by_score.index, by_score))


def add(database: Database, game: str) -> None:
    """Adds the runs in `database` that the tables of `game` lack, and rates them all anew."""
    space, pieces = space_of(game), []
    if (FOLDER / f"{game}-long.csv").exists():
        checkpoints, ladder = tables(game)
        pieces.append(checkpoints.merge(ladder, on=_KEY))
    pieces += [_piece(database, study, space) for study in _pieces_in(database, space)]
    run = ["repeat", *space.axes]
    rows = pd.concat(pieces).drop_duplicates([*run, "checkpoint"])
    rows = rows.assign(trial=rows.groupby(run, sort=False).ngroup(), state="complete")

    opponents = {name: _count_columns(name) for name in space.evaluation.opponents}
    by_opponent = [column for columns in opponents.values() for column in columns]
    rows[COUNT_COLUMNS] = sum(rows[columns].to_numpy(int) for columns in opponents.values())
    players = [*map(player_name, rows.trial, rows.checkpoint)]
    results = (
        PairResult(player, name, *counts)
        for name, columns in opponents.items()
        for player, counts in zip(players, rows[columns].to_numpy().tolist(), strict=True)
    )
    elos = {rating.agent: round(rating.elo) for rating in fit_elo(results, RANDOM).table()}
    print(f"The tables have {rows.trial.nunique()} runs.")
    print(*(f"{name}: {elos[name]} Elo" for name in opponents), sep="\n")
    rows["elo"] = [elos[player] for player in players]
    for suffix, columns in {
        "": ["state", *run, *COUNT_COLUMNS, "iterations", *_COSTS],
        "-ladder": ["elo", *by_opponent],
    }.items():
        path = FOLDER / f"{game}-long{suffix}.csv"
        rows[[*_KEY, *columns]].to_csv(path, index=False, float_format="%.5g")


def _count_columns(opponent: str) -> list[str]:
    return [f"{count} against {opponent}" for count in COUNT_COLUMNS]


def _pieces_in(database: Database, space: Space) -> Iterator[RecordedStudy]:
    """Yields the studies with the settings of `space`, whatever their seed and axes' values."""
    for study in database.recorded_studies().values():
        if {key for key, _, _ in space.differences(study.fingerprint)} <= {"seed"}:
            yield study


def _piece(database: Database, study: RecordedStudy, space: Space) -> pd.DataFrame:
    """Returns the checkpoints of a piece's complete trials, with their games by opponent."""
    frames = read_frames(database, study)
    rows = frames.in_space(frames.checkpoints).query("state == 'complete' and repeat == 0")
    games = frames.latest(frames.matches)
    for name, own in games[games.purpose == SELECTION].groupby("opponent"):
        counts = own.groupby(_KEY)[COUNT_COLUMNS].sum().set_axis(_count_columns(name), axis=1)
        rows = rows.join(counts, on=_KEY)
    # A checkpoint's training costs its share of the reference time. Evaluation is priced by its CPU
    # time beside that of training, and is spread evenly over the checkpoints.
    budget, last = space.budget.reference_seconds or 0, space.evaluation.checkpoints
    seconds = budget * 2.0 ** (rows.checkpoint - last) * (rows.checkpoint > 0)
    cpu = frames.ledger.pivot_table("cpu_seconds", "trial", "phase", "sum")
    ratios = cpu[Phase.EVALUATE] / cpu.filter(BUDGETED_PHASES).sum(axis=1)
    totals = seconds + budget * rows.trial.map(ratios) * (rows.checkpoint + 1) / (last + 1)
    return rows.assign(
        repeat=study.fingerprint["seed"],
        train_seconds=seconds,
        train_node_hours=seconds / SECONDS_PER_HOUR,
        node_hours=totals / SECONDS_PER_HOUR,
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    add(Database(sys.argv[2]), sys.argv[1])
