"""Plans, runs and the state of studies."""

from explore.printing.layout import Row, counted, fitted, print_table
from explore.values import MAX_LISTED, show, show_some, show_values
from measure.units import format_duration, format_energy, format_mass, format_number

_ENERGY_NOTES = {
    "estimated": "Energy is an estimate, as no counter could be read here: it is nearly time × a "
    "constant.",
    "mixed": "Energy is partly read from counters, and partly estimated.",
}


def print_plan(plan: Row) -> None:
    estimate = plan["estimate"]
    about = "" if plan["count_is_exact"] else "about (by sampling) "
    print(
        f"Study {plan['study']}: {about}{counted(plan['configurations'], 'configuration')} × "
        f"{counted(plan['repeats'], 'repeat')} = {counted(plan['runs'], 'run')} of {plan['game']}\n"
    )
    if plan["axes"]:
        print_table([["axis", "values"], *([n, show_some(v)] for n, v in plan["axes"].items())])
    print(f"Evaluated under {show_values(plan['evaluation_rules'])}")
    print(
        f"Estimated time: {format_duration(estimate['wall_seconds'])} with "
        f"{counted(plan['workers'], 'worker')}, or {format_number(estimate['node_hours'])} "
        "node-hours."
    )
    if estimate["measured_trials"]:
        print(
            f"That is at the pace of the study's {counted(estimate['measured_trials'], 'trial')}. "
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
    if plan["multiplier"] > 1:
        print(f"`forecast` counts each run {plan['multiplier']:,} times, for unlisted settings.")
    if plan["workers"] > plan["usable_cores"]:
        print(f"The workers would share {counted(plan['usable_cores'], 'core')}, and run slower.")
    if plan["conflict"]:
        print(f"\n{plan['conflict']}")


def print_run(summary: Row) -> None:
    states = ", ".join(
        f"{summary[s]:,} {s}" for s in ("complete", "failed", "paused") if summary[s]
    )
    kind = "Rehearsal of" if summary["smoke"] else "Study"
    runs = counted(summary["runs"], "run")
    print(f"\n{kind} {summary['study']}: {states or 'none started'}, of {runs}.")
    if summary["stopped_by"] == "interrupted":
        print("Interrupted. The same command goes on, and starts the paused trials afresh.")
    elif summary["stopped_by"]:
        print(
            f"--{summary['stopped_by']} left no room for a whole trial. With more, `run` goes on."
        )
    if summary["best"]:
        _print_best(summary)
    _print_warnings(summary)
    spent = [
        f"{format_number(summary['node_hours'])} node-hours",
        format_energy(summary["energy_mwh"]),
    ]
    if summary["co2_kg"] is not None:
        spent.append(f"{format_mass(summary['co2_kg'])} of CO2")
    if summary["money"] is not None:
        spent.append(
            f"a cost of {format_number(summary['money'])} {summary['currency'] or ''}".rstrip()
        )
    print(f"Spent: {', '.join(spent[:-1])} and {spent[-1]}.")
    _print_pooling(summary)
    if full := summary["full_space"]:
        basis = (
            "as run"
            if full["is_complete"]
            else f"estimated from {counted(full['trials'], 'trial')}"
        )
        print(f"The full space at this budget, with the overhead so far, {basis}:")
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
            show_some(row["trials"]),
            f"{row['win_rate']:.1%}",
            f"{row['win_rate_low']:.1%}-{row['win_rate_high']:.1%}",
            f"{row['untrained_win_rate']:.1%}",
            f"{row['score']:.1%}",
            f"{row['games']:,}",
            *("" if row[axis] is None else show(row[axis]) for axis in axes),
        ]
        for row in summary["best"]
    )
    print_table(fitted([["trial", *results, *axes], *rows]))
    print(
        "The intervals cover the luck of the games, but not of the seeds, and the best of many\n"
        "noisy results is flattered. Repeat a design before you trust its rank.\n"
    )


def _print_warnings(summary: Row) -> None:
    for failure in summary["failures"][:MAX_LISTED]:
        print(f"Trial {failure['trial']} failed: {failure['failure']}")
    if len(summary["failures"]) > MAX_LISTED:
        print("`explore export trials` lists the other failures.")
    if summary["outside"]:
        print(f"Left out, as the space no longer has them: {counted(summary['outside'], 'trial')}")
    if summary["starved"] and not summary["smoke"]:
        starved = show_some(summary["starved"])
        print(f"Trials that got under 90% of their CPU time, and so trained less: {starved}")
    if summary["untrained"]:
        print(
            "Trials that ended with their untrained model (too short a budget, or too strict a "
            f"gate): {show_some(summary['untrained'])}"
        )


def _with_interval(row: Row, key: str, unit: str) -> str:
    value, low, high = row[key], row[f"{key}_low"], row[f"{key}_high"]
    if value is None:
        return f"unknown {unit}"
    if row["is_complete"]:
        return f"{format_number(value)} {unit}"
    interval = f"90% interval {format_number(low)} to {format_number(high)}"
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
    print_table([["study", "game", *counts, "node-hours", "energy", "method"], *rows])
    for study in studies:
        _print_pooling(study)


def _print_pooling(study: Row) -> None:
    if len(study["node_kinds"]) > 1:
        print(f"Study {study['study']} pools unlike nodes: {'; '.join(study['node_kinds'])}")
