"""The commands' results, as text for people and as CSV."""

import csv
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from explore.values import show, show_values
from measure.units import format_duration, format_energy, format_number

Row: TypeAlias = dict[str, Any]
Table: TypeAlias = Sequence[Sequence[str]]  # the header first

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_LISTED = 8
_ENERGY_NOTES = {
    "estimated": "Energy is CodeCarbon's estimate, as no counter could be read here: it is nearly "
    "time × a constant.",
    "mixed": "Energy is partly read from counters, and partly estimated.",
}


def print_plan(plan: Row) -> None:
    estimate = plan["estimate"]
    about = "" if plan["count_is_exact"] else "about (by sampling) "
    print(
        f"Study {plan['study']}: {about}{_count(plan['configurations'], 'configuration')} × "
        f"{_count(plan['repeats'], 'repeat')} = {_count(plan['runs'], 'run')} of {plan['game']}\n"
    )
    if plan["axes"]:
        _print_table([["axis", "values"], *([n, _some(v)] for n, v in plan["axes"].items())])
    print(f"Evaluated under {show_values(plan['evaluation_rules'])}")
    print(
        f"Estimated time: {format_duration(estimate['wall_seconds'])} with "
        f"{_count(plan['workers'], 'worker')}, or {format_number(estimate['node_hours'])} "
        "node-hours."
    )
    if estimate["measured_trials"]:
        print(
            f"That is at the pace of the study's {_count(estimate['measured_trials'], 'trial')}. "
            f"With {plan['finished']:,} finished, "
            f"{format_duration(estimate['wall_seconds_left'])} are left."
        )
    else:
        training, testing = estimate["trial_train_seconds"], estimate["trial_evaluation_seconds"]
        print(
            f"A trial trains for {format_duration(training)} and is evaluated for "
            f"{format_duration(testing)} ({testing / (training + testing):.0%} of its time).\n"
            "All but a time budget is priced at a reference core's speed, until trials have run."
        )
    if plan["workers"] > plan["usable_cores"]:
        print(f"The workers would share {_count(plan['usable_cores'], 'core')}, and run slower.")
    if plan["conflict"]:
        print(f"\n{plan['conflict']}")


def print_run(summary: Row) -> None:
    states = ", ".join(
        f"{summary[s]:,} {s}" for s in ("complete", "failed", "paused") if summary[s]
    )
    kind = "Rehearsal of" if summary["smoke"] else "Study"
    runs = _count(summary["runs"], "run")
    print(f"\n{kind} {summary['study']}: {states or 'none started'}, of {runs}.")
    if summary["stopped_by"] == "interrupted":
        print("Interrupted. The same command goes on, and starts the paused trials afresh.")
    elif summary["stopped_by"]:
        print(
            f"--{summary['stopped_by']} left no room for another trial. With room, `run` goes on."
        )
    if summary["best"]:
        _print_best(summary)
    _print_warnings(summary)
    print(
        f"Spent: {format_number(summary['node_hours'])} node-hours and "
        f"{format_energy(summary['energy_mwh'])}."
    )
    if full := summary["full_space"]:
        basis = (
            "as run" if full["is_complete"] else f"estimated from {_count(full['trials'], 'trial')}"
        )
        print(f"The full space at this budget, {basis}:")
        for key, unit in [
            ("node_hours", "node-hours"),
            ("node_years", "node-years"),
            ("energy_mwh", "MWh"),
        ]:
            print(f"  {_with_interval(full, key, unit)}")
    if note := _ENERGY_NOTES.get(summary["energy_method"]):
        print(note)
    if summary["plot"]:
        print(f"Pareto plot: {summary['plot']}")


def _print_best(summary: Row) -> None:
    axes, objective = summary["axes"], summary["objective"]
    metric = objective["metric"].replace("_", " ")
    print(f"\nThe best designs against {objective['opponent']}, by {metric}:\n")
    results = ["win rate", "95% interval", "untrained", "score", "games"]
    rows = (
        [
            _some(row["trials"]),
            f"{row['win_rate']:.1%}",
            f"{row['win_rate_low']:.1%}-{row['win_rate_high']:.1%}",
            f"{row['untrained_win_rate']:.1%}",
            f"{row['score']:.1%}",
            f"{row['games']:,}",
            *("" if row[axis] is None else show(row[axis]) for axis in axes),
        ]
        for row in summary["best"]
    )
    _print_table(_fitted([["trial", *results, *axes], *rows]))
    print(
        "The intervals cover the luck of the games, but not of the seeds, and the best of many\n"
        "noisy results is flattered. Repeat a design before you trust its rank.\n"
    )


def _print_warnings(summary: Row) -> None:
    for failure in summary["failures"][:_LISTED]:
        print(f"Trial {failure['trial']} failed: {failure['failure']}")
    if len(summary["failures"]) > _LISTED:
        print("`explore export trials` lists the other failures.")
    if summary["outside"]:
        print(f"Left out, as the space no longer has them: {_count(summary['outside'], 'trial')}")
    if summary["starved"] and not summary["smoke"]:
        starved = _some(summary["starved"])
        print(f"Trials that got under 90% of their CPU time, and so trained less: {starved}")
    if summary["untrained"]:
        print(
            "Trials that ended with their untrained model (too short a budget, or too strict a "
            f"gate): {_some(summary['untrained'])}"
        )


def _with_interval(row: Row, key: str, unit: str) -> str:
    value, low, high = row[key], row[f"{key}_low"], row[f"{key}_high"]
    if value is None:
        return f"unknown {unit}"
    if low is None or row["is_complete"]:
        return f"{format_number(value)} {unit}"
    interval = f"95% interval {format_number(low)} to {format_number(high)}"
    return f"{format_number(value)} {unit} ({interval})"


def print_status(studies: list[Row]) -> None:
    counts = ["runs", "complete", "failed", "paused", "running"]
    counts += ["outside"] * any(study["outside"] for study in studies)
    rows = (
        [
            study["study"],
            study["game"],
            *(f"{study[count]:,}" for count in counts),
            format_number(study["node_hours"]),
            format_energy(study["energy_mwh"]),
            study["energy_method"] or "",
        ]
        for study in studies
    )
    _print_table([["study", "game", *counts, "node-hours", "energy", "method"], *rows])


def print_match(match: Row) -> None:
    print(f"{match['agent']} against {match['opponent']}, under {show_values(match['rules'])}\n")
    counts = ["wins", "draws", "losses"]
    parts = zip(["moving first", "moving second", "all"], [*match["by_side"], match], strict=True)
    rows = ([name, *(str(part[count]) for count in counts)] for name, part in parts)
    _print_table([["", *counts], *rows])
    print(
        f"Win rate {match['win_rate']:.1%} (95% interval {match['win_rate_low']:.1%} to "
        f"{match['win_rate_high']:.1%}), score {match['score']:.1%}"
    )


def print_tournament(tournament: Row) -> None:
    games, ratings = _count(tournament["games"], "game"), tournament["ratings"]
    print(f"{games} for each pair, under {show_values(tournament['rules'])}\n")
    columns = ["agent", "opponent", "wins", "draws", "losses"]
    _print_table([columns, *([str(row[key]) for key in columns] for row in tournament["matches"])])
    rows = (
        [
            row["agent"],
            f"{round(row['elo'])}{' *' * row['rests_on_sweep']}",
            f"{round(row['elo_low'])} to {round(row['elo_high'])}"
            if row["elo_low"] < row["elo_high"]
            else "fixed",
        ]
        for row in ratings
    )
    _print_table([["agent", "Elo", "95% interval"], *rows])
    if any(row["rests_on_sweep"] for row in ratings):
        print(
            "* Clean sweeps lie between this agent and random, so an extra draw was counted.\n"
            "  The true gap may be far larger: add an agent of middling strength."
        )


def print_csv(columns: Sequence[str], rows: Iterable[Row]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(row[column]) for column in columns] for row in rows)


def _cell(value: object) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"
    return "" if value is None else show(value)


def _print_table(table: Table) -> None:
    print(*_laid_out(table), "", sep="\n")


def _laid_out(table: Table) -> list[str]:
    """Never wraps or shortens a cell, whatever the terminal's width."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def _fitted(table: Table) -> Table:
    """A table that is too wide for the terminal is turned, and keeps as many rows as then fit."""

    def fits(candidate: Table) -> bool:
        return max(map(len, _laid_out(candidate))) <= shutil.get_terminal_size().columns

    if not sys.stdout.isatty() or fits(table):
        return table
    while len(table) > 2 and not fits(list(zip(*table, strict=True))):
        table = table[:-1]
    return list(zip(*table, strict=True))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _some(values: Sequence[object]) -> str:
    if len(values) <= _LISTED:
        return ", ".join(map(show, values))
    return f"{', '.join(map(show, values[:3]))}, ..., {show(values[-1])} ({len(values):,} in all)"
