"""Who meets whom in a league. `plan` prices this, so it imports nothing heavy."""

import itertools
from collections.abc import Sequence

MAX_FINALISTS = 14
_FEWEST_FINALISTS = 8
_GAPS = (1, 2, 4, 8)


def finalist_count(families: int) -> int:
    """Given how many values the first axis has."""
    return min(max(families, _FEWEST_FINALISTS), MAX_FINALISTS)


def league_pairs(designs: int, finalists: Sequence[int]) -> list[tuple[int, int]]:
    """A round, by rank. The finalists all meet, and each design meets a few just below it.

    Close games tell the most, and the wider gaps keep errors from adding up along the chain.
    """
    near = ((rank, rank + gap) for gap in _GAPS for rank in range(designs - gap))
    return list(dict.fromkeys([*itertools.combinations(finalists, 2), *near]))


def max_league_pairs(designs: int, families: int) -> int:
    """A close upper bound, for any number of designs."""
    finalists = min(designs, finalist_count(families))
    pairs = finalists * (finalists - 1) // 2 + sum(max(0, designs - gap) for gap in _GAPS)
    return min(pairs, designs * (designs - 1) // 2)
