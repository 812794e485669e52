"""Prints each command's result as text. `print_X` takes what `explore.X` returns."""

import shlex
import shutil
import sys
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from statistics import fmean, stdev
from typing import Any, TypeAlias

from explore.strategies import GRID
from measure.objective import format_gap, format_strength
from measure.text import (
    MAX_LISTED,
    escape_controls,
    format_list,
    format_params,
    format_value,
    join_words,
    pluralize,
)
from measure.units import (
    SECONDS_PER_DAY,
    format_duration,
    format_energy,
    format_mass,
    format_number,
)

JsonObject: TypeAlias = dict[str, Any]

_MAX_PARAGRAPH_WIDTH = 100
_MAX_EXTRAPOLATED = 5  # designs; --json has all
_NOTABLE_COST_RATIO = 1.005
_NOT_COMPILED = "Its rules are called through Python, which is slower than if they were compiled."


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, fit: bool = False) -> None:
    """Prints a table as plain text, and never wraps or shortens a cell.

    With `fit`, a table that is too wide for the terminal is transposed, and keeps the rows that
    then fit. Piped output is left as it is.
    """
    cells = [header, *rows]
    lines = _render_table(cells)
    if fit and sys.stdout.isatty():
        width = shutil.get_terminal_size().columns
        for kept in range(len(cells), 1, -1):
            if max(map(len, lines)) <= width:
                break
            lines = _render_table(list(zip(*cells[:kept], strict=True)))
    print(*lines, "", sep="\n")


def _render_table(cells: Sequence[Sequence[str]]) -> list[str]:
    from rich.console import Console  # slow to import, and --help and --json need no table
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2))
    for row in cells:
        table.add_row(*map(Text, row))  # so that brackets in a user's text are no markup
    lines = Console(width=sys.maxsize).render_lines(table, pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]


def print_paragraph(text: str, bullet: str = "") -> None:
    """Wraps and prints the first line of `text`. Later lines are commands, and are left whole."""
    first, *commands = text.split("\n")
    width = min(_MAX_PARAGRAPH_WIDTH, shutil.get_terminal_size((_MAX_PARAGRAPH_WIDTH, 0)).columns)
    wrapper = textwrap.TextWrapper(
        width, bullet, " " * len(bullet), break_long_words=False, break_on_hyphens=False
    )
    print(wrapper.fill(first), *commands, sep="\n")


def print_lines(values: Sequence[object]) -> None:
    """Prints a value on each line."""
    print(*values, sep="\n")


def print_shipped(names: JsonObject) -> None:
    """Prints the names that `init` can copy, by kind."""
    for kind, kind_names in names.items():
        print_paragraph(", ".join(kind_names), f"{kind + ':':<10}")


def print_converted(result: JsonObject) -> None:
    """Prints the files that were made of a sweep file, and what could not be carried over."""
    print(*result["files"], "", "What could not be carried over:", sep="\n")
    for note in result["notes"]:
        print_paragraph(escape_controls(note), "- ")


def print_plan(plan: JsonObject) -> None:
    """Prints a space's size, its axes and its estimated time."""
    estimate = plan["estimate"]
    about = "" if plan["count_is_exact"] else "about (by sampling) "
    print(
        f"Study {plan['study']}: {about}{pluralize(plan['configurations'], 'configuration')} × "
        f"{pluralize(plan['repeats'], 'repeat')} = {pluralize(plan['runs'], 'run')} of "
        f"{plan['game']}\n"
    )
    _print_axes(plan["axes"])
    if plan["command"]:
        print(f"Each trial runs: {escape_controls(shlex.join(plan['command']))}")
    else:
        print(f"Evaluated under {format_params(plan['evaluation_rules'])}")
    if not plan["is_compiled"]:
        print(_NOT_COMPILED)
    print(
        f"Estimated time: {format_duration(estimate['wall_seconds'])} with "
        f"{pluralize(plan['workers'], 'worker')}, or {format_number(estimate['node_hours'])} "
        "node-hours."
    )
    if gpus := plan["assumed_gpus"]:
        print(f"This machine has no GPU. That is for a node with {gpus}; see `gpus` in --node.")
    if estimate["finals_seconds"]:
        print(
            f"The finals add at most {format_duration(estimate['finals_seconds'])}, or "
            f"{format_number(estimate['finals_node_hours'])} node-hours, for "
            f"{pluralize(estimate['finals_seeds'], 'seed')}."
        )
    if estimate["league_seconds"]:
        print(f"The league takes {format_duration(estimate['league_seconds'])} of that.")
    if measured := estimate["measured_trials"]:
        print(
            f"That is at the pace of the study's {pluralize(measured, 'trial')}. With "
            f"{plan['finished']:,} finished, {format_duration(estimate['wall_seconds_left'])} are "
            "left."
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
    _print_pipeline(plan["pipeline"])
    if ranges := plan["continuous"]:
        print(f"A continuous range is counted by the values shown: {', '.join(ranges)}.")
    if plan["strategy"] != GRID:
        print(f"That is for the whole grid, of which {plan['strategy']} runs what its cap allows.")
    if plan["multiplier"] > 1:
        print(f"`forecast` counts each run {plan['multiplier']:,} times, for unlisted settings.")
    if plan["workers"] * plan["worker_cores"] > plan["usable_cores"]:
        print(f"The workers would share {pluralize(plan['usable_cores'], 'core')}, and run slower.")
    if (needed := estimate["trial_memory_bytes"]) * plan["workers"] > plan["memory_bytes"]:
        fits = plan["memory_bytes"] // needed
        print(
            f"The largest network needs at least {format_number(needed / 1e9)} GB to train, and "
            f"this machine has {format_number(plan['memory_bytes'] / 1e9)} GB, so "
            + (f"at most {fits} can train at once." if fits else "its trials would fail.")
        )
    if plan["conflict"]:
        print(f"\n{plan['conflict']}")


def _print_pipeline(pipeline: dict[str, Any] | None) -> None:
    if not pipeline:
        return
    speeds = "the measured speeds" if pipeline["is_measured"] else "a reference core's speeds"
    print(f"An hour of one thread's training, estimated at {speeds} with instant communication:")
    for each in pipeline["options"]:
        print(
            f"  actors: {each['actors']:<3} {format_duration(each['wall_seconds']):>9}, "
            f"{format_number(each['node_hours'])} node-hours, {format_energy(each['energy_mwh'])}"
        )
    print(f"More than {pluralize(pipeline['useful_actors'], 'actor')} would only wait.")


def _print_axes(axes: JsonObject) -> None:
    if axes:
        print_table(["axis", "values"], ([name, format_list(axes[name])] for name in axes))


def print_run(summary: JsonObject) -> None:
    """Prints how a sweep ended, its best designs, its answer and its warnings."""
    states = ", ".join(
        f"{summary[s]:,} {s}" for s in ("complete", "failed", "pruned", "paused") if summary[s]
    )
    title = "Rehearsal of" if summary["smoke"] else "Study"
    runs, strategy = pluralize(summary["runs"], "run"), summary["strategy"]
    extent = f"of {runs}" if strategy == GRID else f"as {strategy} chose"
    print(f"\n{title} {summary['study']}: {states or 'none started'}, {extent}.")
    if summary["finals"]:
        print(
            f"Its finals had {pluralize(summary['finals'], 'seed')}; see `explore export finals`."
        )
    if summary["stopped_by"]:
        print(_stop_message(summary))
    if summary["cluster"] and summary["node_hours"]:
        allocated, used = (format_number(summary[key]) for key in ("node_hours", "used_node_hours"))
        print(f"Node-hours: {allocated} allocated, of which {used} were used.")
    if summary["snapshots"]:
        size = format_number(summary["snapshot_bytes"] / 1e6)
        print(f"Kept to go on from: {pluralize(summary['snapshots'], 'snapshot')}, in {size} MB.")
    print()
    if summary["best"]:
        _print_best(summary)
    _print_answer(summary["answer"])
    _print_run_warnings(summary)
    _print_mixed_nodes(summary)
    if summary["plot"]:
        print(f"Pareto plot: {summary['plot']}")
    if summary["space_file"]:
        print(f"The design to build: {summary['space_file']}")
    if summary["report"]:
        print(f"Report: {summary['report']}")


def _stop_message(summary: JsonObject) -> str:
    reason = summary["stopped_by"]
    if reason == "interrupted":
        return "Interrupted. The same command goes on, each paused trial from its snapshot, if any."
    if reason == "failures":
        return "Its first trials all failed, so no more were started. The same command goes on."
    if reason == "edited":
        return "A file of its command changed. If that changes no result, give --accept-edits."
    if summary["strategy"] != GRID or reason == "max-trials":
        return f"It has used what --{reason} allows. With more, `run` goes on."
    if summary["complete"] + summary["failed"] == summary["runs"]:
        return f"--{reason} cut the league short. With more, `run` goes on."
    return f"--{reason} left no room for a whole trial. With more, `run` goes on."


def _print_run_warnings(summary: JsonObject) -> None:
    for failure in summary["failures"][:MAX_LISTED]:
        print(f"Trial {failure['trial']} failed: {failure['failure']}")
    if len(summary["failures"]) > MAX_LISTED:
        print("`explore export trials` lists the other failures.")
    if summary["failures"] and not summary["smoke"]:
        print("--retry-failed runs failed trials again.")
    if outside := summary["outside"]:
        print(f"Left out, as the space no longer has them: {pluralize(outside, 'trial')}")
    if summary["starved"] and not summary["smoke"]:
        starved = format_list(summary["starved"])
        print(f"Trials that got under 90% of their CPU time, and so did less in it: {starved}")
    if summary["untrained"]:
        print(
            "Trials that ended with their untrained model (too short a budget, or too strict a "
            f"gate): {format_list(summary['untrained'])}"
        )


def _print_mixed_nodes(study: JsonObject) -> None:
    if len(study["node_kinds"]) > 1:
        print(f"Study {study['study']} pools unlike nodes: {'; '.join(study['node_kinds'])}")


def _print_best(summary: JsonObject) -> None:
    """Prints the table of the best designs: by Elo after a league, and else by the objective."""
    best, axes = summary["best"], summary["axes"]
    metric, opponent = summary["objective"]["metric"], summary["objective"]["opponent"]
    is_rate = "direction" not in summary["objective"]

    def strength(value: float | None) -> str:
        return "" if value is None else format_strength(value, is_rate=is_rate)

    def number(value: float | None) -> str:
        return "" if value is None else format_number(value)

    columns: dict[str, Callable[[JsonObject], str]]
    if any("elo" in row for row in best):
        print(f"The best designs by Elo, with {opponent} at 0:\n")
        columns = {
            "Elo": lambda row: str(round(row["elo"])),
            "95% interval": _elo_interval,
            "ms/move": lambda row: format_number(1000 * row["think_seconds_per_move"]),
        }
    else:
        label, key = metric.replace("_", " ") if is_rate else metric, "expected"
        if summary["playoff"]:
            key = "playoff_score"
            print(
                f"The best designs, by expected score against {join_words(summary['playoff'])}:\n"
            )
        else:
            seed = "a new seed"
            if summary["horizon"] > 1:
                seed += f" with {format_number(summary['horizon'])} times the budget"
            against = f" against {opponent}" if opponent else ""
            print(escape_controls(f"The best designs{against}, by the expected {label} of {seed}:"))
            print()
        columns = {
            "play-off" if summary["playoff"] else "expected": lambda row: strength(row[key]),
            "95% interval": lambda row: _strength_interval(row, key, is_rate),
            label: lambda row: strength(row[metric]),
            "finals": lambda row: str(row["finals_seeds"] or ""),
        }
        if is_rate:
            columns["fresh games"] = lambda row: strength(row[f"fresh_{metric}"])
        if any("games_per_second" in row for row in best):
            columns["games/s"] = lambda row: number(row["games_per_second"])
            columns["J/game"] = lambda row: number(row["joules_per_game"])
        else:
            columns["untrained"] = lambda row: strength(row[f"untrained_{metric}"])
    rows = (
        [
            format_list(row["trials"]),
            *(cell(row) for cell in columns.values()),
            *_axis_cells(row, axes),
        ]
        for row in best
    )
    print_table(["trial", *columns, *axes], rows, fit=True)


def _strength_interval(row: JsonObject, key: str, is_rate: bool) -> str:
    ends = (format_strength(row[f"{key}_{end}"], is_rate=is_rate) for end in ("low", "high"))
    return ("-" if is_rate else " to ").join(ends)


def _axis_cells(row: JsonObject, axes: Sequence[str]) -> list[str]:
    """Returns a design's value of each axis, which is renamed if a result has its name."""
    values = (row.get(f"{axis}_parameter", row[axis]) for axis in axes)
    return ["" if value is None else format_value(value) for value in values]


def _elo_interval(row: JsonObject) -> str:
    return f"{round(row['elo_low'])} to {round(row['elo_high'])}"


def _print_answer(statements: Sequence[JsonObject]) -> None:
    for statement in statements:
        print_paragraph(f"{statement['topic']}: {statement['text']}")
        for item in statement["items"]:
            print_paragraph(item, "  - ")
    print()


def print_rate(result: JsonObject) -> None:
    """Prints the games that were played, the best designs and the ratings."""
    played = [pluralize(count, f"{why} game") for why, count in result["games"].items() if count]
    reason = result["stopped_by"]
    stop = {None: "", "interrupted": " Interrupted."}.get(reason, f" --{reason} ended it.")
    print(f"\nStudy {result['study']}: played {join_words(played) or 'no games'}.{stop}\n")
    _print_best(result)
    if not result["games"].get("playoff"):
        _print_ratings(result["ratings"])
    print(
        f"The study has now spent {format_number(result['node_hours'])} node-hours. `explore "
        "report` brings its page up to date."
    )


def _print_ratings(ratings: list[JsonObject]) -> None:
    rows = (
        [
            row["agent"],
            f"{round(row['elo'])} *" if row["rests_on_sweep"] else str(round(row["elo"])),
            _elo_interval(row) if row["elo_low"] < row["elo_high"] else "fixed",
        ]
        for row in ratings
    )
    print_table(["agent", "Elo", "95% interval"], rows)
    if any(row["rests_on_sweep"] for row in ratings):
        print(
            "* Clean sweeps lie between this agent and random, so an extra draw was counted.\n"
            "  The true gap may be far larger: add an agent of middling strength."
        )


def print_forecast(forecast: JsonObject) -> None:
    """Prints a space's cost, what that rests on, the effect of each axis, and the warnings."""
    factors = [pluralize(forecast[f"{noun}s"], noun) for noun in ("configuration", "repeat")]
    if forecast["multiplier"] > 1:
        factors.append(f"{forecast['multiplier']:,} unlisted settings")
    about = "" if forecast["count_is_exact"] else "about "
    runs = pluralize(forecast["runs"], "run")
    print(f"Space {forecast['space']}: {about}{' × '.join(factors)} = {runs}\n")
    _print_forecast_table(forecast)
    if finals := forecast["finals"]:
        energy = (
            "" if finals["energy_mwh"] is None else f" and {format_energy(finals['energy_mwh'])}"
        )
        print(f"The finals add at most {_four_figures(finals['node_hours'])} node-hours{energy}.\n")
    print_paragraph(_forecast_assumptions(forecast))
    if forecast["declared"]:
        source = forecast["declared"]["source"] or "the space file"
        print_paragraph(f"The declared cost is calculated from a formula. Source: {source}.")
    if source := forecast["imported"]:
        runs = pluralize(source["complete_trials"], "complete run")
        print_paragraph(f"The forecast is a regression on {runs} of the import {source['study']}.")
    if forecast["measured"]:
        print_paragraph(" ".join(_forecast_basis(forecast)))
    _print_pipeline(forecast["pipeline"])
    if forecast["axes"]:
        basis = forecast["basis"]
        print(f"\nWhat each axis does to the {basis} cost, against its cheapest value:\n")
        header = ["axis", "values", "multiplies the bill", "a run's cost"]
        print_table(header, map(_axis_effect_row, forecast["axes"]))
    if forecast["warnings"]:
        print("Warnings:" if forecast["axes"] else "\nWarnings:")
    for warning in forecast["warnings"]:
        print_paragraph(warning, "- ")


def _print_forecast_table(forecast: JsonObject) -> None:
    currency = forecast["profile"]["currency"] or ""
    formats: dict[str, tuple[str, Callable[[float], str]]] = {
        "node_hours": ("node-hours", _four_figures),
        "node_years": ("node-years", _four_figures),
        "energy_mwh": (
            "energy",
            lambda mwh: f"{_four_figures(mwh)} MWh" if mwh >= 1 else format_energy(mwh),
        ),
        "person_years": ("in person-years", format_number),
        "co2_kg": ("CO2", format_mass),
        "money": ("money", lambda amount: f"{_four_figures(amount)} {currency}".rstrip()),
        "calendar_days": (
            f"time on {pluralize(forecast['nodes'], 'node')}",
            lambda days: format_duration(days * SECONDS_PER_DAY),
        ),
        "reserved_node_hours": ("node-hours, if all are held", _four_figures),
    }
    formats["reserved_money"] = "money, if all are held", formats["money"][1]
    sources = {
        "forecast": forecast["basis"] != "declared" and forecast,
        "declared": forecast["declared"],
    }
    columns = [["", *(label for label, _ in formats.values())]]
    for title, figures in sources.items():
        if figures:
            values, intervals = [title], ["90% interval"]
            for key, (_, as_text) in formats.items():
                value, low, high = (figures[key + suffix] for suffix in ("", "_low", "_high"))
                values.append("unknown" if value is None else as_text(value))
                intervals.append("" if low == high else f"{as_text(low)} to {as_text(high)}")
            columns += [values, intervals] if any(intervals[1:]) else [values]
    header, *rows = zip(*columns, strict=True)
    print_table(header, rows)


def _four_figures(number: float) -> str:
    """Formats a number with enough digits to set beside a published figure."""
    if 1000 <= number < 1e15:
        return f"{float(f'{number:.4g}'):,.0f}"
    return f"{number:.1f}" if 100 <= number < 1000 else format_number(number)


def _forecast_assumptions(forecast: JsonObject) -> str:
    profile = forecast["profile"]
    where = f" ({profile['country']})" if profile["country"] else ""
    has_prices = profile["node_hour_price"] is not None or profile["kwh_price"] is not None
    return (
        f"{'Profile ' + profile['name'] if profile['name'] else 'No node profile'}: "
        f"PUE {profile['pue']:g}, {format_number(profile['grid_intensity'])} g of CO2 a kWh{where}"
        f"{'' if has_prices else ', no prices (see --node)'}. "
        f"A person-year is {format_energy(forecast['person_year_mwh'])} (see --person-year)."
    )


def _forecast_basis(forecast: JsonObject) -> Iterator[str]:
    measured = forecast["measured"]
    nouns = {"complete_trials": "trial", "other_attempts": "unfinished trial", "probes": "probe"}
    counts = ", ".join(pluralize(measured[key], nouns[key]) for key in nouns if measured[key])
    workers = pluralize(measured["workers_a_node"], "worker")
    yield f"The forecast rests on {counts} (of {', '.join(measured['studies'])})"
    yield f"on {measured['hardware']}, with {workers} a node."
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


def _axis_effect_row(effect: JsonObject) -> list[str]:
    factor, ratio = effect["multiplies_by"], effect["run_ratio"]
    cheapest, dearest = format_value(effect["cheapest"]), format_value(effect["dearest"])
    change = f"× {ratio:.2f} from {cheapest} to {dearest}"
    return [
        effect["axis"],
        f"{effect['values']:,}",
        "from nothing" if factor is None else f"× {factor:,.2f}",
        "the same" if ratio < _NOTABLE_COST_RATIO else change,
    ]


def print_doctor(result: JsonObject) -> None:
    """Prints the hardware, how each part of its energy is known, and the advice."""
    print(f"Host {result['host']}: {result['processor']}")
    print(f"Cores: {result['cores']}, of which {result['usable_cores']} can be used here")
    print(f"GPUs: {', '.join(result['gpus']) or 'none'}")
    print(f"Versions: {format_params(result['versions'])}\n")
    rows = (
        [part["component"], part["method"], part["source"], f"{format_number(part['watts'])} W"]
        for part in result["components"]
    )
    clocks = ["time", "measured", "the system's clocks", ""]
    print_table(["what", "method", "source", "now"], [clocks, *rows])
    print(f"Energy is multiplied by a PUE of {result['profile']['pue']:g}.\n")
    for advice in result["advice"]:
        print_paragraph(advice, "- ")


def print_report(report: JsonObject) -> None:
    """Prints the answer and the page's path."""
    _print_answer(report["answer"])
    if report.get("space_file"):
        print(f"The design to build: {report['space_file']}")
    print(f"Report: {report['report']}")


def print_extrapolation(result: JsonObject) -> None:
    """Prints the best designs at a longer budget, the compute frontier, and what they show."""
    axes, is_rate = result["axes"], "direction" not in result["objective"]

    def print_points(title: str, points: Sequence[JsonObject]) -> None:
        print(f"{title}:\n")
        rows = (
            [
                format_strength(row["expected"], is_rate=is_rate),
                _strength_interval(row, "expected", is_rate),
                f"{format_number(row['multiple'])}x",
                "" if row["node_hours"] is None else format_number(row["node_hours"]),
                *_axis_cells(row, axes),
            ]
            for row in points
        )
        print_table(["expected", "95% interval", "budget", "node-hours", *axes], rows)

    print_points("The best designs", result["designs"][:_MAX_EXTRAPOLATED])
    print_points("The compute frontier", result["frontier"])
    _print_answer(result["answer"])


def print_status(studies: list[JsonObject]) -> None:
    """Prints a row of progress and spend for each study."""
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
    print_table(["study", "game", *counts, "node-hours", "used", "energy", "method"], rows)
    for study in studies:
        _print_mixed_nodes(study)


def print_replay(rows: Sequence[JsonObject]) -> None:
    """Prints what the replays spent, their commonest picks, and how strong those are."""
    picked = [row for row in rows if row["pick"] is not None]
    spent, started, complete = (_mean(rows, key) for key in ("spent", "started", "complete"))
    print_paragraph(
        f"In {pluralize(len(rows), 'replay')}, it spent {spent:.1%} of the study's cost on "
        f"average, started {started:.1f} runs and completed {complete:.1f}."
    )
    if left_out := rows[0]["left_out"]:
        print_paragraph(
            f"That leaves out {pluralize(left_out, 'unfinished or pruned trial')}, and their cost. "
            "If a strategy chose which to finish, this is a replay among its favourites."
        )
    if missing := len(rows) - len(picked):
        print(f"In {missing:,} of them it completed no run, and so had no pick.")
    if not picked:
        return
    by_design = defaultdict[str, list[JsonObject]](list)
    for row in picked:
        by_design[format_params({axis: row["pick"][axis] for axis in row["axes"]})].append(row)
    commonest = sorted(by_design.items(), key=lambda item: -len(item[1]))[:MAX_LISTED]
    print()
    print_table(
        ["picked", "strength", "design"],
        ([f"{len(own):,}", _mean_strength(own), design] for design, own in commonest),
    )
    print_paragraph(_pick_strength(picked))


def _pick_strength(picked: Sequence[JsonObject]) -> str:
    gap = partial(format_gap, is_rate=picked[0]["is_rate"])
    text = f"Its pick has a strength of {_mean_strength(picked)} on average"
    if len(picked) > 1:
        text += f" (standard deviation {gap(stdev(row['strength'] for row in picked))})"
    if picked[0]["regret"] is None:
        return f"{text}, by seeds that it never saw."
    return (
        f"{text}, which is {gap(_mean(picked, 'regret'))} short of the study's best. "
        "Luck flatters both, as the seeds that chose them judge them. --hold-out avoids that."
    )


def _mean_strength(rows: Sequence[JsonObject]) -> str:
    return format_strength(_mean(rows, "strength"), is_rate=rows[0]["is_rate"])


def _mean(rows: Sequence[JsonObject], key: str) -> float:
    return fmean(row[key] for row in rows)


def print_import(result: JsonObject) -> None:
    """Prints what was imported, what the file lacks, and the warnings."""
    print(
        f"Study {result['study']}: imported {pluralize(result['trials'], 'trial')} of "
        f"{pluralize(result['designs'], 'design')}, from {pluralize(result['rows'], 'row')}."
    )
    encoding = f", read as {result['encoding']}" if result["encoding"] else ""
    print(f"The file is {result['format']}{encoding}.\n")
    read = [c for c in result["columns"] if c["role"] != "skipped" or c["reason"]]
    print_table(["column", "read as"], ([c["heading"], _column_reading(c)] for c in read))
    if skipped := [column["heading"] for column in result["columns"] if column not in read]:
        print_paragraph(escape_controls(f"Left out: {', '.join(skipped)}.") + "\n")
    _print_axes(result["axes"])
    if metric := result["metric"]:
        way = {None: "", "maximize": "the highest ", "minimize": "the lowest "}[result["direction"]]
        against = f" against {result['opponent']}" if result["opponent"] else ""
        print(escape_controls(f"Designs are ranked by {way}{metric}{against}."))
    if result["fixed"]:
        print_paragraph(f"The same in all: {format_params(result['fixed'])}")
    names = {
        "node_hours": "node-hours",
        "energy_mwh": "energy",
        "checkpoint": "earlier checkpoints",
    }
    if unknown := [names[key] for key in result["unknown"]]:
        print(f"Not in the file, and so unknown: {join_words(unknown)}.")
    for warning in result["warnings"]:
        print_paragraph(warning)


def _column_reading(column: JsonObject) -> str:
    role, name = column["role"], column["name"]
    text = {"fact": name, "skipped": "nothing"}.get(role, f"the {role} {name}")
    return f"{text}: {column['reason']}" if column["reason"] else str(text)


def print_check(result: JsonObject) -> None:
    """Prints that a game keeps to the contract, and how its random games went."""
    (first, second), (first_wins, second_wins) = result["sides"], result["wins"]
    print(f"{result['game']} keeps to the contract.")
    for name, values in result["choices"].items():
        print(f"  {name}: {', '.join(map(format_value, values))}")
    if result["symmetries"] > 1:
        print(f"  symmetry: {result['symmetries']} images of a position, itself included")
    print(
        f"In {result['games']} random games of {result['mean_plies']:.0f} moves on average, "
        f"{first} won {first_wins}, {second} won {second_wins}, and {result['draws']} were drawn. "
        f"They ran at {result['moves_per_second']:,.0f} moves a second."
    )
    if not result["is_compiled"]:
        print(_NOT_COMPILED)
    if network := result["network"]:
        print(
            f"{network['name']} keeps to the contract, with {network['weights']:,} weights and "
            f"{network['flops']:,} FLOPs a position."
        )


def print_model(result: JsonObject) -> None:
    """Prints which network was written where, and the sizes of its inputs and outputs."""
    print(escape_controls(f"Wrote {result['agent']} of {result['game']} to {result['file']}."))
    for kind in ("inputs", "outputs"):
        sizes = (f"{k} [{', '.join(map(str, ['batch', *v]))}]" for k, v in result[kind].items())
        print(f"{kind.capitalize()}: {'; '.join(sizes)}")
    print(*result["layout"].values(), sep="\n")


def print_match(match: JsonObject) -> None:
    """Prints the first agent's results on each side, and its win rate."""
    print(f"{match['agent']} against {match['opponent']}, under {format_params(match['rules'])}\n")
    counts = ["wins", "draws", "losses"]
    parts = zip(["moving first", "moving second", "all"], [*match["by_side"], match], strict=True)
    print_table(["", *counts], ([name, *(str(part[c]) for c in counts)] for name, part in parts))
    print(
        f"Win rate {match['win_rate']:.1%} (95% interval {match['win_rate_low']:.1%} to "
        f"{match['win_rate_high']:.1%}), score {match['score']:.1%}"
    )


def print_tournament(tournament: JsonObject) -> None:
    """Prints each match's results, and the ratings."""
    games = pluralize(tournament["games"], "game")
    print(f"{games} for each pair, under {format_params(tournament['rules'])}\n")
    columns = ["agent", "opponent", "wins", "draws", "losses"]
    print_table(columns, ([str(row[key]) for key in columns] for row in tournament["matches"]))
    _print_ratings(tournament["ratings"])


def print_komi(result: JsonObject) -> None:
    """Prints the even komi, and the results of the games that checked it."""
    check = result["check"]
    print(f"{result['agent']} moving first against {result['opponent']}\n")
    print(
        f"Even at komi {result['komi']:.4f} (95% interval {result['komi_low']:.4f} to "
        f"{result['komi_high']:.4f})"
    )
    print(
        f"In fresh games there, it won {check['wins']}, drew {check['draws']} and lost "
        f"{check['losses']} (win rate {check['win_rate_low']:.0%} to {check['win_rate_high']:.0%})"
    )
