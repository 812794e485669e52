"""Chooses the pairs of designs that play in a league. A *family* is a value of the first axis.

`plan` prices a league, so this module imports nothing slow. `results.league_order` gives the ranks.
"""

import itertools
from collections.abc import Sequence

MAX_FINALISTS = 14
_MIN_FINALISTS = 8
_RANK_GAPS = (1, 2, 4, 8)


def finalist_count(families: int) -> int:
    """Returns how many designs play a round robin, if there are so many `families`."""
    return min(max(families, _MIN_FINALISTS), MAX_FINALISTS)


def league_pairs(designs: int, finalists: Sequence[int]) -> list[tuple[int, int]]:
    """Returns the pairs of ranks that play in one round among so many `designs`. Rank 0 is best.

    The ranks in `finalists` play a round robin, and each design plays a few that are just below it.
    Close games tell the most, and the wider gaps keep errors from adding up along the chain.
    """
    near = ((rank, rank + gap) for gap in _RANK_GAPS for rank in range(designs - gap))
    return list(dict.fromkeys([*itertools.combinations(finalists, 2), *near]))


def max_league_pairs(designs: int, families: int) -> int:
    """Returns a close upper bound on a round's pairs, for so many `designs` and `families`."""
    finalists = min(designs, finalist_count(families))
    pairs = finalists * (finalists - 1) // 2 + sum(max(0, designs - gap) for gap in _RANK_GAPS)
    return min(pairs, designs * (designs - 1) // 2)
