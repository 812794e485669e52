"""What a strategy picked in its replays."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev

from explore.printing.layout import Row, print_paragraph, print_table
from reports.words import MAX_LISTED, counted, show_values


def print_replay(rows: Sequence[Row]) -> None:
    picked = [row for row in rows if row["pick"] is not None]
    spent, started, complete = (_mean(rows, key) for key in ("spent", "started", "complete"))
    print_paragraph(
        f"In {counted(len(rows), 'replay')}, it spent {spent:.1%} of the study's cost on average, "
        f"started {started:.1f} runs and completed {complete:.1f}."
    )
    if left_out := rows[0]["left_out"]:
        print_paragraph(
            f"That leaves out {counted(left_out, 'unfinished or pruned trial')}, and their cost. "
            "If a strategy chose which to finish, this is a replay among its favourites."
        )
    if missing := len(rows) - len(picked):
        print(f"In {missing:,} of them it completed no run, and so had no pick.")
    if picked:
        print()
        _print_picks(picked)
        print_paragraph(_verdict(picked))


def _print_picks(picked: Sequence[Row]) -> None:
    by_design = defaultdict[str, list[Row]](list)
    for row in picked:
        by_design[show_values({axis: row["pick"][axis] for axis in row["axes"]})].append(row)
    commonest = sorted(by_design.items(), key=lambda each: -len(each[1]))[:MAX_LISTED]
    lines = ([f"{len(own):,}", f"{_mean(own, 'strength'):.1%}", name] for name, own in commonest)
    print_table([["picked", "strength", "design"], *lines])


def _verdict(picked: Sequence[Row]) -> str:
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


def _mean(rows: Sequence[Row], key: str) -> float:
    return fmean(row[key] for row in rows)
