"""What `report`, `rate` and `import` found."""

from collections.abc import Sequence

from explore.printing.games import print_ratings
from explore.printing.layout import Row, fitted, print_paragraph, print_table
from measure.units import format_number
from reports.words import counted, listed, show, show_some, show_values

_WORDS = {"node_hours": "node-hours", "energy_mwh": "energy", "checkpoint": "earlier checkpoints"}


def print_report(report: Row) -> None:
    print_answer(report["answer"])
    print(f"Report: {report['report']}")


def print_answer(statements: Sequence[Row]) -> None:
    for statement in statements:
        print_paragraph(f"{statement['topic']}: {statement['text']}")
        for item in statement["items"]:
            print_paragraph(item, "  - ")
        print()


def print_best(summary: Row) -> None:
    if any("elo" in row for row in summary["best"]):
        _print_by_elo(summary)
    else:
        _print_by_rate(summary)


def _print_by_elo(summary: Row) -> None:
    print(f"The best designs by Elo, with {summary['objective']['opponent']} at 0:\n")
    rows = (
        [
            show_some(row["trials"]),
            str(round(row["elo"])),
            f"{round(row['elo_low'])} to {round(row['elo_high'])}",
            format_number(1000 * row["think_seconds_per_move"]),
            *_values(row, summary["axes"]),
        ]
        for row in summary["best"]
    )
    print_table(fitted([["trial", "Elo", "95% interval", "ms/move", *summary["axes"]], *rows]))


def _values(row: Row, axes: Sequence[str]) -> list[str]:
    return ["" if row[axis] is None else show(row[axis]) for axis in axes]


def _print_by_rate(summary: Row) -> None:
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
            show_some(row["trials"]),
            rate(row[metric]),
            f"{rate(row[f'{metric}_low'])}-{rate(row[f'{metric}_high'])}",
            rate(row[f"fresh_{metric}"]),
            *(write(row[key]) for key, write in rest.values()),
            *_values(row, axes),
        ]
        for row in best
    )
    print_table(fitted([["trial", words, "95% interval", "fresh games", *rest, *axes], *rows]))


def print_rating(rating: Row) -> None:
    played = [counted(count, f"{why} game") for why, count in rating["games"].items() if count]
    games = listed(played) or "no games"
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


def print_import(result: Row) -> None:
    print(
        f"Study {result['study']}: imported {counted(result['trials'], 'trial')} of "
        f"{counted(result['designs'], 'design')}, from {counted(result['rows'], 'row')}.\n"
    )
    if result["axes"]:
        print_table(
            [
                ["axis", "values"],
                *([name, show_some(each)] for name, each in result["axes"].items()),
            ]
        )
    if result["fixed"]:
        print_paragraph(f"The same in all: {show_values(result['fixed'])}")
    if result["unknown"]:
        print(
            "Not in the file, and so unknown: "
            f"{listed([_WORDS[name] for name in result['unknown']])}."
        )
    for warning in result["warnings"]:
        print_paragraph(warning)
