"""The names that users give to counts of games and to opponents, in results or in a file."""

import re
from collections.abc import Mapping

from engines.player_specs import RANDOM

COUNTS = "wins", "draws", "losses"

# A name may also begin with `n` or `num`. `loss` is not here, since it is a network's.
_SYNONYMS = {
    "wins": ("won", "games won", "victories"),
    "draws": ("drawn", "games drawn", "ties", "tied", "games tied", "draw", "tie"),
    "losses": ("lost", "games lost", "defeats", "loses"),
    "games": ("total", "total games", "played", "games played"),
}
_NAME_BY_LETTERS = {
    prefix + word.replace(" ", ""): name
    for name, synonyms in _SYNONYMS.items()
    for word in (name, *synonyms)
    for prefix in ("", "n", "num")
}
_RANDOM_PLAYER = re.compile(
    r"(uniform.?)?rand(om)?(.?(player|agent|bot|policy|opponent|play))?", re.IGNORECASE
)


def opponent_name(name: str) -> str:
    """Returns RANDOM for any `name` of a random player, such as `RandomPlayer`, or else `name`."""
    return RANDOM if _RANDOM_PLAYER.fullmatch(name.strip()) else name.strip()


def count_name(word: str) -> str | None:
    """Returns which of `COUNTS` or "games" `word` means, whatever its case and separators."""
    return _NAME_BY_LETTERS.get(re.sub(r"[\s_-]", "", word).lower())


def complete_counts(given: Mapping[str, int], *, has_draws: bool = False) -> dict[str, int]:
    """Returns the `given` counts and "games", with those that follow from them.

    With no total, draws that are left out are 0, unless the source `has_draws` elsewhere. Raises
    ValueError if the number of games is unknown or 0, or if the counts do not add up to it.
    """
    counts = dict(given)
    if not has_draws and "games" not in counts and "losses" in counts:
        counts.setdefault("draws", 0)
    missing = [name for name in COUNTS if name not in counts]
    total = sum(counts.get(name, 0) for name in COUNTS)
    if missing and "games" not in counts:
        raise ValueError("the number of games is unknown; give games, or wins, draws and losses")
    games = counts.setdefault("games", total)
    if not games:
        raise ValueError("a result needs at least one game")
    if total > games or (total < games and not missing):
        raise ValueError(f"wins, draws and losses add up to {total}, but games is {games}")
    if len(missing) == 1:
        counts[missing[0]] = games - total
    return counts
