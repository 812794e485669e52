"""Plans, runs and the state of studies."""

import shlex

from explore.printing.games import PLAIN_PYTHON
from explore.printing.layout import Row, print_paragraph, print_table
from explore.printing.reports import print_answer, print_best
from explore.space.strategies import GRID
from measure.units import format_duration, format_energy, format_number
from reports.words import MAX_LISTED, counted, show_some, show_values


def print_shipped(names: Row) -> None:
    for kind, own in names.items():
        print_paragraph(", ".join(own), f"{kind + ':':<10}")


def print_plan(plan: Row) -> None:
    estimate = plan["estimate"]
    about = "" if plan["count_is_exact"] else "about (by sampling) "
    print(
        f"Study {plan['study']}: {about}{counted(plan['configurations'], 'configuration')} × "
        f"{counted(plan['repeats'], 'repeat')} = {counted(plan['runs'], 'run')} of {plan['game']}\n"
    )
    if plan["axes"]:
        print_table([["axis", "values"], *([n, show_some(v)] for n, v in plan["axes"].items())])
    if plan["command"]:
        print(f"Each trial runs: {shlex.join(plan['command'])}")
    else:
        print(f"Evaluated under {show_values(plan['evaluation_rules'])}")
    if not plan["is_compiled"]:
        print(PLAIN_PYTHON)
    print(
        f"Estimated time: {format_duration(estimate['wall_seconds'])} with "
        f"{counted(plan['workers'], 'worker')}, or {format_number(estimate['node_hours'])} "
        "node-hours."
    )
    if estimate["league_seconds"]:
        print(f"The league takes {format_duration(estimate['league_seconds'])} of that.")
    if estimate["measured_trials"]:
        print(
            f"That is at the pace of the study's {counted(estimate['measured_trials'], 'trial')}. "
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
        print(f"The workers would share {counted(plan['usable_cores'], 'core')}, and run slower.")
    if plan["conflict"]:
        print(f"\n{plan['conflict']}")


def print_run(summary: Row) -> None:
    states = ", ".join(
        f"{summary[s]:,} {s}" for s in ("complete", "failed", "pruned", "paused") if summary[s]
    )
    kind = "Rehearsal of" if summary["smoke"] else "Study"
    runs = counted(summary["runs"], "run")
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
        print(f"Kept to go on from: {counted(summary['snapshots'], 'snapshot')}, in {size} MB.")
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


def _print_warnings(summary: Row) -> None:
    for failure in summary["failures"][:MAX_LISTED]:
        print(f"Trial {failure['trial']} failed: {failure['failure']}")
    if len(summary["failures"]) > MAX_LISTED:
        print("`explore export trials` lists the other failures.")
    if summary["failures"] and not summary["smoke"]:
        print("--retry-failed runs failed trials again.")
    if summary["outside"]:
        print(f"Left out, as the space no longer has them: {counted(summary['outside'], 'trial')}")
    if summary["starved"] and not summary["smoke"]:
        starved = show_some(summary["starved"])
        print(f"Trials that got under 90% of their CPU time, and so did less in it: {starved}")
    if summary["untrained"]:
        print(
            "Trials that ended with their untrained model (too short a budget, or too strict a "
            f"gate): {show_some(summary['untrained'])}"
        )


def print_status(studies: list[Row]) -> None:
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


def _print_pooling(study: Row) -> None:
    if len(study["node_kinds"]) > 1:
        print(f"Study {study['study']} pools unlike nodes: {'; '.join(study['node_kinds'])}")
