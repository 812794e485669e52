"""`replay`: what a strategy would have picked in a recorded study, for a share of its cost."""

from typing import Any

from engines.words import identifier
from explore.errors import InputError, suggestion
from explore.flags import at_least_one, optional
from explore.replaying.player import Outcome, replayed, strength
from explore.replaying.recording import Recording, recording_of
from explore.space.strategies import STRATEGIES
from explore.store.database import Database
from explore.store.location import DEFAULT_DB, Location
from explore.studies import frames_of
from explore.values import parse_rate

MOST_SEEDS = 10_000


def replay(
    strategy: str = "thrifty",
    *,
    spend: float | str = 0.15,
    seeds: int = 50,
    hold_out: bool = False,
    db: Location = DEFAULT_DB,
    study: str | None = None,
) -> list[dict[str, Any]]:
    """Returns what `replay --json` prints: a row for each seed. It only reads the database."""
    name, share = identifier(strategy), optional("--spend", spend, parse_rate)
    if name not in STRATEGIES:
        raise InputError(f"--strategy: there is no '{strategy}'; {suggestion(name, STRATEGIES)}")
    at_least_one("--seeds", seeds, MOST_SEEDS)
    recording, fixed, left_out = _recorded(db, study)
    if hold_out and min(map(len, recording.tapes)) < 2:
        raise InputError("--hold-out needs two finished seeds of every design; raise `repeats`")
    seen = Recording(recording.designs, [own[: len(own) - hold_out] for own in recording.tapes])
    if share < (least := min(1, seen.run_cost / seen.cost)):
        raise InputError(
            f"--spend: {100 * share:g}% of this study is too little for one trial; "
            f"use {min(100, int(1000 * least + 1) / 10):g}% or more"
        )
    outcomes = (replayed(recording, name, share, seed, hold_out=hold_out) for seed in range(seeds))
    best = None if hold_out else max(map(strength, recording.tapes))
    rows = (_row(seed, outcome, fixed, best) for seed, outcome in enumerate(outcomes))
    return [row | {"left_out": left_out} for row in rows]


def _recorded(db: Location, name: str | None) -> tuple[Recording, dict[str, Any], int]:
    """A study's recording, its fixed parameters, and how many trials came to no end."""
    database = Database(db)
    study = database.study(name)
    objective, axes = study.section("objective"), study.axes
    frames = frames_of(database, study, objective["opponent"])
    trials, checkpoints = frames.inside(frames.trials), frames.inside(frames.checkpoints)
    recording = recording_of([*axes], trials, checkpoints, objective["metric"])
    return recording, study.fixed, len(trials) - sum(map(len, recording.tapes))


def _row(seed: int, outcome: Outcome, fixed: dict[str, Any], best: float | None) -> dict[str, Any]:
    design, found = outcome.pick, outcome.strength
    return {
        "seed": seed,
        "pick": None if design is None else {**design, **fixed},
        "axes": None if design is None else list(design),
        "spent": outcome.spent,
        "strength": found,
        "regret": None if found is None or best is None else best - found,
        "started": outcome.started,
        "complete": outcome.complete,
    }
