"""`replay`: what a strategy would have picked in a recorded study, for a share of its cost."""

from typing import Any

from engines.tables import identifier
from explore.api.status import frames_of
from explore.errors import InputError, suggestion
from explore.store.database import Database
from explore.store.location import DEFAULT_DB, StrPath
from explore.strategies import STRATEGIES
from explore.strategies.replay import (
    ReplayOutcome,
    TabularBenchmark,
    benchmark_from_tables,
    mean_final_rate,
    replay_strategy,
)
from explore.units import check_count, parse_flag, parse_rate

MOST_SEEDS = 10_000


def replay(
    strategy: str = "thrifty",
    *,
    spend: float | str = 0.15,
    seeds: int = 50,
    hold_out: bool = False,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
) -> list[dict[str, Any]]:
    """Returns what `replay --json` prints: a row for each seed. It only reads the database."""
    name, share = identifier(strategy), parse_flag("--spend", spend, parse_rate)
    if name not in STRATEGIES:
        raise InputError(f"--strategy: there is no '{strategy}'; {suggestion(name, STRATEGIES)}")
    check_count("--seeds", seeds, MOST_SEEDS)
    recording, fixed, left_out = _recorded(db, study)
    if hold_out and min(map(len, recording.trials_by_design)) < 2:
        raise InputError("--hold-out needs two finished seeds of every design; raise `repeats`")
    seen = TabularBenchmark(
        recording.designs, [own[: len(own) - hold_out] for own in recording.trials_by_design]
    )
    if share < (least := min(1, seen.run_cost / seen.cost)):
        raise InputError(
            f"--spend: {100 * share:g}% of this study is too little for one trial; "
            f"use {min(100, int(1000 * least + 1) / 10):g}% or more"
        )
    outcomes = (
        replay_strategy(recording, name, share, seed, hold_out=hold_out) for seed in range(seeds)
    )
    best = None if hold_out else max(map(mean_final_rate, recording.trials_by_design))
    rows = (_row(seed, outcome, fixed, best) for seed, outcome in enumerate(outcomes))
    return [row | {"left_out": left_out} for row in rows]


def _recorded(db: StrPath, name: str | None) -> tuple[TabularBenchmark, dict[str, Any], int]:
    """A study's recording, its fixed parameters, and how many trials came to no end."""
    database = Database(db)
    study = database.study(name)
    objective, axes = study.section("objective"), study.axes
    frames = frames_of(database, study, objective["opponent"])
    trials, checkpoints = frames.in_space(frames.trials), frames.in_space(frames.checkpoints)
    recording = benchmark_from_tables([*axes], trials, checkpoints, objective["metric"])
    return recording, study.fixed, len(trials) - sum(map(len, recording.trials_by_design))


def _row(
    seed: int, outcome: ReplayOutcome, fixed: dict[str, Any], best: float | None
) -> dict[str, Any]:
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
