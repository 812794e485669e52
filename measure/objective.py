"""What a study ranks its designs by: a rate that is counted in games, or any reported number.

`--help` and `plan` import this module, so it imports nothing slow.
"""

import re
from typing import NamedTuple

MAXIMIZE, MINIMIZE = "maximize", "minimize"
RATE_METRICS = ("win_rate", "score")

# Words that make a name a metric's, and say which way is better. Of several metrics, that with the
# earlier word says more about a player's strength.
_DIRECTION_BY_WORD = {
    **dict.fromkeys(["win_rate", "winrate", "elo", "score", "reward", "return"], MAXIMIZE),
    **dict.fromkeys(["accuracy", "acc", "f1", "auc", "bleu"], MAXIMIZE),
    **dict.fromkeys(["exploitability", "regret", "error", "err", "perplexity", "ppl"], MINIMIZE),
    **dict.fromkeys(["loss", "mse", "rmse", "mae"], MINIMIZE),
}
_SHARE_WORDS = ("rate", "winrate", "score", "accuracy", "acc", "f1", "auc", "precision", "recall")
_HELD_OUT_WORDS = ("val", "valid", "validation", "eval", "test")
_NEGATING_WORDS = ("neg", "negative")


class Objective(NamedTuple):
    """A space's `objective`."""

    metric: str = "win_rate"
    opponent: str = "random"
    # None if the metric is a rate that comes from counts of games, and else MAXIMIZE or MINIMIZE.
    direction: str | None = None

    @property
    def sign(self) -> int:
        """The factor that makes a better value of the metric a higher one."""
        return -1 if self.direction == MINIMIZE else 1


def words_of(name: str) -> str:
    """Returns `name` in lower case, with `_` around each word: `valLoss` becomes `_val_loss_`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return re.sub(r"[\W_]+", "_", f"_{spaced.lower()}_")


def has_word(name: str, *words: str) -> bool:
    """Returns whether any of `words` is a whole word of `name`."""
    spelled = words_of(name)
    return any(f"_{word}_" in spelled for word in words)


def usual_direction(metric: str) -> str | None:
    """Returns the direction that the name `metric` implies, or None if it implies none, or both."""
    directions = {way for word, way in _DIRECTION_BY_WORD.items() if has_word(metric, word)}
    is_clear = len(directions) == 1 and not has_word(metric, *_NEGATING_WORDS)
    return directions.pop() if is_clear else None


def is_metric_name(name: str) -> bool:
    """Returns whether `name` has a word such as `loss` or `elo`."""
    return has_word(name, *_DIRECTION_BY_WORD)


def is_share_name(metric: str) -> bool:
    """Returns whether `metric` has the name of something that cannot pass 1, such as accuracy."""
    return has_word(metric, *_SHARE_WORDS)


def preference(metric: str) -> tuple[int, bool, int]:
    """Returns a key that is lower for a `metric` that is more fit to rank designs by.

    It goes by the kind of metric, then by whether it is of held-out data, and then by brevity, so
    that `loss` comes before `policy_loss`.
    """
    places = [place for place, word in enumerate(_DIRECTION_BY_WORD) if has_word(metric, word)]
    is_held_out = has_word(metric, *_HELD_OUT_WORDS)
    return (
        min(places, default=len(_DIRECTION_BY_WORD)),
        not is_held_out,
        words_of(metric).count("_"),
    )


def format_strength(value: float, *, is_rate: bool) -> str:
    """Returns a rate as a percentage, and any other metric's value to four figures."""
    if is_rate:
        return f"{value:.1%}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"


def format_gap(gap: float, *, is_rate: bool) -> str:
    """Returns a difference of two strengths: in points for rates, and else to three figures."""
    if is_rate:
        return f"{100 * gap:.1f} points"
    return format_strength(float(f"{gap:.3g}"), is_rate=False)
