"""`replay`: what a strategy would have picked in a finished study, for a share of its cost."""

from typing import Any

from engines.tables import identifier
from explore.errors import InputError, suggestion
from explore.store.database import Database
from explore.store.frames import read_frames
from explore.store.location import DEFAULT_DB, StrPath
from explore.strategies import STRATEGIES, strategy_class
from explore.strategies.replay import (
    TabularBenchmark,
    benchmark_from_tables,
    mean_final_rate,
    replay_strategy,
)
from explore.units import check_count, parse_flag, parse_rate

_MAX_SEEDS = 10_000


def replay(
    strategy: str = "thrifty",
    *,
    spend: float | str = 0.15,
    seeds: int = 50,
    hold_out: bool = False,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
) -> list[dict[str, Any]]:
    """Runs a strategy against a finished study's checkpoints, with no training. It only reads.

    Args:
        strategy: The strategy's name.
        spend: The share of the cost of the study's trials that the strategy may spend, as in `0.15`
            or `15%`. It must pay for one trial.
        seeds: How many replays to make, up to 10,000.
        hold_out: Whether to hide one seed of each design, and judge the pick by that seed. The
            spend is then a share of the rest.
        db: The database.
        study: The study. By default, the database's only one.

    Returns:
        A row for each `seed`, with these keys:

        - `pick`: the parameters that were picked, or null if no run was completed. `axes` names
          those of them that vary.
        - `strength`: the pick's. `regret`: its distance from the study's best, or null with
          `hold_out`. `is_rate`: whether these are rates, or values of some other metric.
        - `spent`: the share of the cost. `started` and `complete`: the numbers of runs.
        - `left_out`: the study's unfinished and pruned trials, which the replay cannot use.
    """
    name, share = identifier(strategy), parse_flag("--spend", spend, parse_rate)
    if name not in STRATEGIES:
        raise InputError(f"--strategy: there is no '{strategy}'; {suggestion(name, STRATEGIES)}")
    check_count("--seeds", seeds, _MAX_SEEDS)
    database = Database(db)
    stored = database.study(study)
    frames = read_frames(database, stored, stored.objective.opponent)
    trials, checkpoints = frames.in_space(frames.trials), frames.in_space(frames.checkpoints)
    results = frames.results
    number_sign = 0 if results.is_rate else results.sign
    axes = [*stored.axes]
    benchmark = benchmark_from_tables(axes, trials, checkpoints, results.metric, number_sign)
    _check_spend(benchmark, share, hold_out=hold_out)

    best = None if hold_out else max(map(mean_final_rate, benchmark.trials_by_design))
    left_out, fixed = len(trials) - sum(map(len, benchmark.trials_by_design)), stored.fixed
    kind = strategy_class(name)
    outcomes = (replay_strategy(benchmark, kind, share, n, hold_out=hold_out) for n in range(seeds))
    return [
        {
            "seed": seed,
            "pick": None if outcome.pick is None else {**outcome.pick, **fixed},
            "axes": None if outcome.pick is None else list(outcome.pick),
            "spent": outcome.spent,
            "strength": None if outcome.strength is None else results.sign * outcome.strength,
            "is_rate": results.is_rate,
            "regret": None if outcome.strength is None or best is None else best - outcome.strength,
            "started": outcome.started,
            "complete": outcome.complete,
            "left_out": left_out,
        }
        for seed, outcome in enumerate(outcomes)
    ]


def _check_spend(benchmark: TabularBenchmark, share: float, *, hold_out: bool) -> None:
    """Raises InputError unless `share` of the trials that a strategy can see pays for one."""
    if hold_out:
        if min(map(len, benchmark.trials_by_design)) < 2:
            raise InputError("--hold-out needs two finished seeds of every design; raise `repeats`")
        visible = [trials[:-1] for trials in benchmark.trials_by_design]
        benchmark = TabularBenchmark(benchmark.designs, visible)
    if share < (needed := min(1, benchmark.run_cost / benchmark.cost)):
        raise InputError(
            f"--spend: {100 * share:g}% of this study is too little for one trial; "
            f"use {min(100, int(1000 * needed + 1) / 10):g}% or more"
        )
