"""Checks, matches and tournaments."""

from explore.printing.layout import Row, print_table
from reports.words import counted, show_values

PLAIN_PYTHON = "Its rules are called through Python, which is slower than if they were compiled."


def print_check(found: Row) -> None:
    (first, second), (won, lost) = found["sides"], found["wins"]
    print(f"{found['game']} keeps to the contract.")
    print(
        f"In {found['games']} random games of {found['mean_plies']:.0f} moves on average, {first} "
        f"won {won}, {second} won {lost}, and {found['draws']} were drawn. They ran at "
        f"{found['moves_per_second']:,.0f} moves a second."
    )
    if not found["is_compiled"]:
        print(PLAIN_PYTHON)


def print_match(match: Row) -> None:
    print(f"{match['agent']} against {match['opponent']}, under {show_values(match['rules'])}\n")
    counts = ["wins", "draws", "losses"]
    parts = zip(["moving first", "moving second", "all"], [*match["by_side"], match], strict=True)
    rows = ([name, *(str(part[count]) for count in counts)] for name, part in parts)
    print_table([["", *counts], *rows])
    print(
        f"Win rate {match['win_rate']:.1%} (95% interval {match['win_rate_low']:.1%} to "
        f"{match['win_rate_high']:.1%}), score {match['score']:.1%}"
    )


def print_komi(found: Row) -> None:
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


def print_tournament(tournament: Row) -> None:
    games = counted(tournament["games"], "game")
    print(f"{games} for each pair, under {show_values(tournament['rules'])}\n")
    columns = ["agent", "opponent", "wins", "draws", "losses"]
    print_table([columns, *([str(row[key]) for key in columns] for row in tournament["matches"])])
    print_ratings(tournament["ratings"])


def print_ratings(ratings: list[Row]) -> None:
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
