"""Tables and lines of text."""

import shlex
import shutil
import sys
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean, stdev
from typing import Any, TypeAlias

from explore.strategies import GRID
from measure.text import MAX_LISTED, format_list, format_params, format_value, join_words, pluralize
from measure.units import (
    SECONDS_PER_DAY,
    format_duration,
    format_energy,
    format_mass,
    format_number,
)

JsonObject: TypeAlias = dict[str, Any]
TableCells: TypeAlias = Sequence[Sequence[str]]  # the header first

_WIDEST = 100


def print_table(table: TableCells) -> None:
    print(*_laid_out(table), "", sep="\n")


def _laid_out(table: TableCells) -> list[str]:
    """Never wraps or shortens a cell, whatever the terminal's width."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def fitted(table: TableCells) -> TableCells:
    """A table that is too wide for the terminal is turned, and keeps as many rows as then fit."""

    def fits(candidate: TableCells) -> bool:
        return max(map(len, _laid_out(candidate))) <= shutil.get_terminal_size().columns

    if not sys.stdout.isatty() or fits(table):
        return table
    while len(table) > 2 and not fits(list(zip(*table, strict=True))):
        table = table[:-1]
    return list(zip(*table, strict=True))


def print_paragraph(text: str, bullet: str = "") -> None:
    """Later lines are commands to copy, and are left whole."""
    first, *commands = text.split("\n")
    width = min(_WIDEST, shutil.get_terminal_size((_WIDEST, 0)).columns)
    wrapper = textwrap.TextWrapper(
        width, bullet, " " * len(bullet), break_long_words=False, break_on_hyphens=False
    )
    print(wrapper.fill(first), *commands, sep="\n")


# Checks, matches and tournaments.

PLAIN_PYTHON = "Its rules are called through Python, which is slower than if they were compiled."


def print_check(found: JsonObject) -> None:
    (first, second), (won, lost) = found["sides"], found["wins"]
    print(f"{found['game']} keeps to the contract.")
    print(
        f"In {found['games']} random games of {found['mean_plies']:.0f} moves on average, {first} "
        f"won {won}, {second} won {lost}, and {found['draws']} were drawn. They ran at "
        f"{found['moves_per_second']:,.0f} moves a second."
    )
    if not found["is_compiled"]:
        print(PLAIN_PYTHON)


def print_match(match: JsonObject) -> None:
    print(f"{match['agent']} against {match['opponent']}, under {format_params(match['rules'])}\n")
    counts = ["wins", "draws", "losses"]
    parts = zip(["moving first", "moving second", "all"], [*match["by_side"], match], strict=True)
    rows = ([name, *(str(part[count]) for count in counts)] for name, part in parts)
    print_table([["", *counts], *rows])
    print(
        f"Win rate {match['win_rate']:.1%} (95% interval {match['win_rate_low']:.1%} to "
        f"{match['win_rate_high']:.1%}), score {match['score']:.1%}"
    )


def print_komi(found: JsonObject) -> None:
    check = found["check"]
    print(f"{found['agent']} moving first against {found['opponent']}\n")
    print(
        f"Even at komi {found['komi']:.4f} (95% interval {found['komi_low']:.4f} to "
        f"{found['komi_high']:.4f})"
    )
    print(
        f"In fresh games there, it won {check['wins']}, drew {check['draws']} and lost "
        f"{check['losses']} (win rate {check['win_rate_low']:.0%} to {check['win_rate_high']:.0%})"
    )


def print_tournament(tournament: JsonObject) -> None:
    games = pluralize(tournament["games"], "game")
    print(f"{games} for each pair, under {format_params(tournament['rules'])}\n")
    columns = ["agent", "opponent", "wins", "draws", "losses"]
    print_table([columns, *([str(row[key]) for key in columns] for row in tournament["matches"])])
    print_ratings(tournament["ratings"])


def print_ratings(ratings: list[JsonObject]) -> None:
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
    print_table([["agent", "Elo", "95% interval"], *rows])
    if any(row["rests_on_sweep"] for row in ratings):
        print(
            "* Clean sweeps lie between this agent and random, so an extra draw was counted.\n"
            "  The true gap may be far larger: add an agent of middling strength."
        )


# What `report`, `rate` and `import` found.

_WORDS = {"node_hours": "node-hours", "energy_mwh": "energy", "checkpoint": "earlier checkpoints"}


def print_report(report: JsonObject) -> None:
    print_answer(report["answer"])
    print(f"Report: {report['report']}")


def print_answer(statements: Sequence[JsonObject]) -> None:
    for statement in statements:
        print_paragraph(f"{statement['topic']}: {statement['text']}")
        for item in statement["items"]:
            print_paragraph(item, "  - ")
        print()


def print_best(summary: JsonObject) -> None:
    if any("elo" in row for row in summary["best"]):
        _print_by_elo(summary)
    else:
        _print_by_rate(summary)


def _print_by_elo(summary: JsonObject) -> None:
    print(f"The best designs by Elo, with {summary['objective']['opponent']} at 0:\n")
    rows = (
        [
            format_list(row["trials"]),
            str(round(row["elo"])),
            f"{round(row['elo_low'])} to {round(row['elo_high'])}",
            format_number(1000 * row["think_seconds_per_move"]),
            *_values(row, summary["axes"]),
        ]
        for row in summary["best"]
    )
    print_table(fitted([["trial", "Elo", "95% interval", "ms/move", *summary["axes"]], *rows]))


def _values(row: JsonObject, axes: Sequence[str]) -> list[str]:
    return ["" if row[axis] is None else format_value(row[axis]) for axis in axes]


def _print_by_rate(summary: JsonObject) -> None:
    axes, metric, best = summary["axes"], summary["objective"]["metric"], summary["best"]
    words = metric.replace("_", " ")

    def rate(value: float | None) -> str:
        return "" if value is None else f"{value:.1%}"

    def figure(value: float | None) -> str:
        return "" if value is None else format_number(value)

    print(f"The best designs against {summary['objective']['opponent']}, by {words}:\n")
    rest = {"untrained": (f"untrained_{metric}", rate)}
    if any("games_per_second" in row for row in best):
        rest = {"games/s": ("games_per_second", figure), "J/game": ("joules_per_game", figure)}
    rows = (
        [
            format_list(row["trials"]),
            rate(row[metric]),
            f"{rate(row[f'{metric}_low'])}-{rate(row[f'{metric}_high'])}",
            rate(row[f"fresh_{metric}"]),
            *(write(row[key]) for key, write in rest.values()),
            *_values(row, axes),
        ]
        for row in best
    )
    print_table(fitted([["trial", words, "95% interval", "fresh games", *rest, *axes], *rows]))


def print_rating(rating: JsonObject) -> None:
    played = [pluralize(count, f"{why} game") for why, count in rating["games"].items() if count]
    games = join_words(played) or "no games"
    stop = {None: "", "interrupted": " Interrupted."}.get(
        rating["stopped_by"], f" --{rating['stopped_by']} ended it."
    )
    print(f"\nStudy {rating['study']}: played {games}.{stop}\n")
    print_best(rating)
    print_ratings(rating["ratings"])
    print(
        f"The study has now spent {format_number(rating['node_hours'])} node-hours. `explore "
        "report` brings its page up to date."
    )


def print_import(result: JsonObject) -> None:
    print(
        f"Study {result['study']}: imported {pluralize(result['trials'], 'trial')} of "
        f"{pluralize(result['designs'], 'design')}, from {pluralize(result['rows'], 'row')}.\n"
    )
    if result["axes"]:
        print_table(
            [
                ["axis", "values"],
                *([name, format_list(each)] for name, each in result["axes"].items()),
            ]
        )
    if result["fixed"]:
        print_paragraph(f"The same in all: {format_params(result['fixed'])}")
    if result["unknown"]:
        print(
            "Not in the file, and so unknown: "
            f"{join_words([_WORDS[name] for name in result['unknown']])}."
        )
    for warning in result["warnings"]:
        print_paragraph(warning)


# Plans, runs and the state of studies.


def print_shipped(names: JsonObject) -> None:
    for kind, own in names.items():
        print_paragraph(", ".join(own), f"{kind + ':':<10}")


def print_plan(plan: JsonObject) -> None:
    estimate = plan["estimate"]
    about = "" if plan["count_is_exact"] else "about (by sampling) "
    print(
        f"Study {plan['study']}: {about}{pluralize(plan['configurations'], 'configuration')} × "
        f"{pluralize(plan['repeats'], 'repeat')} = {pluralize(plan['runs'], 'run')} of {plan['game']}\n"
    )
    if plan["axes"]:
        print_table([["axis", "values"], *([n, format_list(v)] for n, v in plan["axes"].items())])
    if plan["command"]:
        print(f"Each trial runs: {shlex.join(plan['command'])}")
    else:
        print(f"Evaluated under {format_params(plan['evaluation_rules'])}")
    if not plan["is_compiled"]:
        print(PLAIN_PYTHON)
    print(
        f"Estimated time: {format_duration(estimate['wall_seconds'])} with "
        f"{pluralize(plan['workers'], 'worker')}, or {format_number(estimate['node_hours'])} "
        "node-hours."
    )
    if estimate["league_seconds"]:
        print(f"The league takes {format_duration(estimate['league_seconds'])} of that.")
    if estimate["measured_trials"]:
        print(
            f"That is at the pace of the study's {pluralize(estimate['measured_trials'], 'trial')}. "
            f"With {plan['finished']:,} finished, "
            f"{format_duration(estimate['wall_seconds_left'])} are left."
        )
    elif plan["command"]:
        print("That is a guess from the budget, until trials have run.")
    else:
        training, testing = estimate["trial_train_seconds"], estimate["trial_evaluation_seconds"]
        print(
            f"The mean trial trains for {format_duration(training)} and is evaluated for "
            f"{format_duration(testing)} ({testing / (training + testing):.0%} of its time)."
            if training
            else f"A trial has no training or budget, and plays for {format_duration(testing)}."
        )
        print("All but a time budget is priced at a reference core's speed, until trials have run.")
    if plan["continuous"]:
        print(
            f"A continuous range is counted by the values shown: {', '.join(plan['continuous'])}."
        )
    if plan["strategy"] != GRID:
        print(f"That is for the whole grid, of which {plan['strategy']} runs what its cap allows.")
    if plan["multiplier"] > 1:
        print(f"`forecast` counts each run {plan['multiplier']:,} times, for unlisted settings.")
    if plan["workers"] * plan["worker_cores"] > plan["usable_cores"]:
        print(f"The workers would share {pluralize(plan['usable_cores'], 'core')}, and run slower.")
    if plan["conflict"]:
        print(f"\n{plan['conflict']}")


def print_run(summary: JsonObject) -> None:
    states = ", ".join(
        f"{summary[s]:,} {s}" for s in ("complete", "failed", "pruned", "paused") if summary[s]
    )
    kind = "Rehearsal of" if summary["smoke"] else "Study"
    runs = pluralize(summary["runs"], "run")
    is_grid = summary["strategy"] == GRID
    extent = f"of {runs}" if is_grid else f"as {summary['strategy']} chose"
    print(f"\n{kind} {summary['study']}: {states or 'none started'}, {extent}.")
    if summary["stopped_by"] == "interrupted":
        print("Interrupted. The same command goes on, each paused trial from its snapshot, if any.")
    elif summary["stopped_by"] == "failures":
        print("Its first trials all failed, so no more were started. The same command goes on.")
    elif summary["stopped_by"] and not is_grid:
        print(f"It has used what --{summary['stopped_by']} allows. With more, `run` goes on.")
    elif summary["stopped_by"] and summary["complete"] + summary["failed"] == summary["runs"]:
        print(f"--{summary['stopped_by']} cut the league short. With more, `run` goes on.")
    elif summary["stopped_by"]:
        print(
            f"--{summary['stopped_by']} left no room for a whole trial. With more, `run` goes on."
        )
    if summary["cluster"] and summary["node_hours"]:
        allocated, used = (format_number(summary[key]) for key in ("node_hours", "used_node_hours"))
        print(f"Node-hours: {allocated} allocated, of which {used} were used.")
    if summary["snapshots"]:
        size = format_number(summary["snapshot_bytes"] / 1e6)
        print(f"Kept to go on from: {pluralize(summary['snapshots'], 'snapshot')}, in {size} MB.")
    print()
    if summary["best"]:
        print_best(summary)
    print_answer(summary["answer"])
    _print_warnings(summary)
    _print_pooling(summary)
    if summary["plot"]:
        print(f"Pareto plot: {summary['plot']}")
    if summary["report"]:
        print(f"Report: {summary['report']}")


def _print_warnings(summary: JsonObject) -> None:
    for failure in summary["failures"][:MAX_LISTED]:
        print(f"Trial {failure['trial']} failed: {failure['failure']}")
    if len(summary["failures"]) > MAX_LISTED:
        print("`explore export trials` lists the other failures.")
    if summary["failures"] and not summary["smoke"]:
        print("--retry-failed runs failed trials again.")
    if summary["outside"]:
        print(
            f"Left out, as the space no longer has them: {pluralize(summary['outside'], 'trial')}"
        )
    if summary["starved"] and not summary["smoke"]:
        starved = format_list(summary["starved"])
        print(f"Trials that got under 90% of their CPU time, and so did less in it: {starved}")
    if summary["untrained"]:
        print(
            "Trials that ended with their untrained model (too short a budget, or too strict a "
            f"gate): {format_list(summary['untrained'])}"
        )


def print_status(studies: list[JsonObject]) -> None:
    counts = ["runs", "complete", "failed", "paused", "running"]
    counts += [rare for rare in ("pruned", "outside") if any(study[rare] for study in studies)]
    hours = "node_hours", "used_node_hours"
    rows = (
        [
            study["study"],
            study["game"] or "(imported)",
            *(f"{study[count]:,}" for count in counts),
            *("unknown" if study[key] is None else format_number(study[key]) for key in hours),
            format_energy(study["energy_mwh"]),
            study["energy_method"] or "",
        ]
        for study in studies
    )
    print_table([["study", "game", *counts, "node-hours", "used", "energy", "method"], *rows])
    for study in studies:
        _print_pooling(study)


def _print_pooling(study: JsonObject) -> None:
    if len(study["node_kinds"]) > 1:
        print(f"Study {study['study']} pools unlike nodes: {'; '.join(study['node_kinds'])}")


# Forecasts, and the check-up of a machine.

_NOTABLE_RATIO = 1.005


def print_forecast(forecast: JsonObject) -> None:
    factors = [pluralize(forecast["configurations"], "configuration")]
    factors += [pluralize(forecast["repeats"], "repeat")]
    factors += [f"{forecast['multiplier']:,} unlisted settings"] * (forecast["multiplier"] > 1)
    about = "" if forecast["count_is_exact"] else "about "
    runs = pluralize(forecast["runs"], "run")
    print(f"Space {forecast['space']}: {about}{' × '.join(factors)} = {runs}\n")
    _print_figures(forecast)
    print_paragraph(_assumptions(forecast))
    if forecast["declared"]:
        source = forecast["declared"]["source"] or "the space file"
        print_paragraph(f"The declared cost is calculated from a formula. Source: {source}.")
    if forecast["measured"]:
        print_paragraph(" ".join(_grounds(forecast)))
    if forecast["axes"]:
        _print_axes(forecast)
    if forecast["warnings"]:
        print("Warnings:" if forecast["axes"] else "\nWarnings:")
    for warning in forecast["warnings"]:
        print_paragraph(warning, "- ")


def _print_figures(forecast: JsonObject) -> None:
    currency = forecast["profile"]["currency"]
    lines: dict[str, tuple[str, Callable[[float], str]]] = {
        "node_hours": ("node-hours", _four_figures),
        "node_years": ("node-years", _four_figures),
        "energy_mwh": (
            "energy",
            lambda x: f"{_four_figures(x)} MWh" if x >= 1 else format_energy(x),
        ),
        "person_years": ("in person-years", format_number),
        "co2_kg": ("CO2", format_mass),
        "money": ("money", lambda amount: f"{_four_figures(amount)} {currency or ''}".rstrip()),
        "calendar_days": (
            f"time on {pluralize(forecast['nodes'], 'node')}",
            lambda days: format_duration(days * SECONDS_PER_DAY),
        ),
    }
    sources = {"forecast": forecast["measured"] and forecast, "declared": forecast["declared"]}
    columns = [["", *(label for label, _ in lines.values())]]
    for title, figures in sources.items():
        if figures:
            values, ranges = [title], ["90% interval"]
            for key, (_, shown) in lines.items():
                value, low, high = (figures[key + end] for end in ("", "_low", "_high"))
                values.append("unknown" if value is None else shown(value))
                ranges.append("" if low == high else f"{shown(low)} to {shown(high)}")
            columns += [values, ranges] if any(ranges[1:]) else [values]
    print_table(list(zip(*columns, strict=True)))


def _four_figures(number: float) -> str:
    """Enough to set beside a published figure."""
    if 1000 <= number < 1e15:
        return f"{float(f'{number:.4g}'):,.0f}"
    return f"{number:.1f}" if 100 <= number < 1000 else format_number(number)


def _assumptions(forecast: JsonObject) -> str:
    profile = forecast["profile"]
    where = f" ({profile['country']})" if profile["country"] else ""
    has_prices = profile["node_hour_price"] is not None or profile["kwh_price"] is not None
    return (
        f"{'Profile ' + profile['name'] if profile['name'] else 'No node profile'}: "
        f"PUE {profile['pue']:g}, {format_number(profile['grid_intensity'])} g of CO2 a kWh{where}"
        f"{'' if has_prices else ', no prices (see --node)'}. "
        f"A person-year is {format_energy(forecast['person_year_mwh'])} (see --person-year)."
    )


def _grounds(forecast: JsonObject) -> Iterator[str]:
    measured = forecast["measured"]
    nouns = {"complete_trials": "trial", "other_attempts": "unfinished trial", "probes": "probe"}
    found = ", ".join(
        pluralize(measured[key], noun) for key, noun in nouns.items() if measured[key]
    )
    yield f"The forecast rests on {found} (of {', '.join(measured['studies'])})"
    yield f"on {measured['hardware']}, with {pluralize(measured['workers_a_node'], 'worker')} a node."
    if measured["runs_counted"]:
        yield f"Complete runs of this space ({measured['runs_counted']:,}) count at what they cost."
    if forecast["is_sampled"]:
        yield "The space was sampled, and the intervals allow for that."
    if errors := forecast["held_out"]:
        yield (
            f"Held out of the fit, the {errors['of']} were missed by {errors['median_error']:.1%} "
            f"(median; at most {errors['largest_error']:.1%}), and their sum by "
            f"{errors['error_of_sum']:+.1%}."
        )
    if naive := forecast["mean_times_count_node_hours"]:
        yield f"Mean × count would give {format_number(naive)} node-hours."
    shares = sorted(forecast["phases"].items(), key=lambda phase: -phase[1])
    yield f"By phase: {', '.join(f'{name} {share:.0%}' for name, share in shares)}."


def _print_axes(forecast: JsonObject) -> None:
    def times(factor: float | None) -> str:
        return "from nothing" if factor is None else f"× {factor:,.2f}"

    def change(axis: JsonObject) -> str:
        if axis["run_ratio"] < _NOTABLE_RATIO:
            return "the same"
        return f"× {axis['run_ratio']:.2f} from {format_value(axis['cheapest'])} to {format_value(axis['dearest'])}"

    header = ["axis", "values", "multiplies the bill", "a run's cost"]
    rows = (
        [axis["axis"], f"{axis['values']:,}", times(axis["multiplies_by"]), change(axis)]
        for axis in forecast["axes"]
    )
    print(f"\nWhat each axis does to the {forecast['basis']} cost, against its cheapest value:\n")
    print_table([header, *rows])


def print_doctor(checkup: JsonObject) -> None:
    print(f"Host {checkup['host']}: {checkup['processor']}")
    print(f"Cores: {checkup['cores']}, of which {checkup['usable_cores']} can be used here")
    print(f"GPUs: {', '.join(checkup['gpus']) or 'none'}")
    print(f"Versions: {format_params(checkup['versions'])}\n")
    rows = (
        [part["component"], part["method"], part["source"], f"{format_number(part['watts'])} W"]
        for part in checkup["components"]
    )
    clocks = ["time", "measured", "the system's clocks", ""]
    print_table([["what", "method", "source", "now"], clocks, *rows])
    print(f"Energy is multiplied by a PUE of {checkup['profile']['pue']:g}.\n")
    for advice in checkup["advice"]:
        print_paragraph(advice, "- ")


# What a strategy picked in its replays.


def print_replay(rows: Sequence[JsonObject]) -> None:
    picked = [row for row in rows if row["pick"] is not None]
    spent, started, complete = (_mean(rows, key) for key in ("spent", "started", "complete"))
    print_paragraph(
        f"In {pluralize(len(rows), 'replay')}, it spent {spent:.1%} of the study's cost on average, "
        f"started {started:.1f} runs and completed {complete:.1f}."
    )
    if left_out := rows[0]["left_out"]:
        print_paragraph(
            f"That leaves out {pluralize(left_out, 'unfinished or pruned trial')}, and their cost. "
            "If a strategy chose which to finish, this is a replay among its favourites."
        )
    if missing := len(rows) - len(picked):
        print(f"In {missing:,} of them it completed no run, and so had no pick.")
    if picked:
        print()
        _print_picks(picked)
        print_paragraph(_verdict(picked))


def _print_picks(picked: Sequence[JsonObject]) -> None:
    by_design = defaultdict[str, list[JsonObject]](list)
    for row in picked:
        by_design[format_params({axis: row["pick"][axis] for axis in row["axes"]})].append(row)
    commonest = sorted(by_design.items(), key=lambda each: -len(each[1]))[:MAX_LISTED]
    lines = ([f"{len(own):,}", f"{_mean(own, 'strength'):.1%}", name] for name, own in commonest)
    print_table([["picked", "strength", "design"], *lines])


def _verdict(picked: Sequence[JsonObject]) -> str:
    text = f"Its pick has a strength of {_mean(picked, 'strength'):.1%} on average"
    if len(picked) > 1:
        spread = stdev(row["strength"] for row in picked)
        text += f" (standard deviation {100 * spread:.1f} points)"
    if picked[0]["regret"] is None:
        return f"{text}, by seeds that it never saw."
    return (
        f"{text}, which is {100 * _mean(picked, 'regret'):.1f} points below the study's best. "
        "Luck flatters both, as the seeds that chose them judge them. --hold-out avoids that."
    )


def _mean(rows: Sequence[JsonObject], key: str) -> float:
    return fmean(row[key] for row in rows)
