"""An order for a grid's points in which any prefix is a fair sample of the whole."""

import math
import random
from collections.abc import Iterator, Sequence


def walk(sizes: Sequence[int]) -> Iterator[list[int]]:
    """Every point once, as an index along each dimension."""
    order = sorted(range(len(sizes)), key=lambda dimension: -sizes[dimension])
    descending, strides = [sizes[dimension] for dimension in order], [_stride(n) for n in sizes]
    for position in range(math.prod(sizes)):
        steps = dict(zip(order, _diagonal(position, descending), strict=True))
        yield [(size // 2 + steps[at] * strides[at]) % size for at, size in enumerate(sizes)]


def _diagonal(position: int, sizes: Sequence[int]) -> list[int]:
    """The point at this position of a walk along the grid's diagonals.

    Every dimension steps at every position, so in any prefix its values' counts differ by at most
    one. When it comes back into step with those before it, it slips by one, to a new diagonal:

        position   0 1 2 3 4 5 6 7
        size 4     0 1 2 3 0 1 2 3
        size 2     0 1 0 1 1 0 1 0

    Two dimensions of one size would move in lockstep for long stretches, and their effects could
    not be told apart. So where whole rounds of one fit the period of those before it, each round
    starts at a pseudo-random value.
    """
    steps, period = [], 1
    for size in sizes:
        at = position % (period * size)  # the dimensions so far repeat after this many
        step = at + at // math.lcm(period, size)
        if period % size == 0:
            step += random.Random(period + at % period // size).randrange(size)
        steps.append(step % size)
        period *= size
    return steps


def _stride(size: int) -> int:
    """Steps of about size / φ reach every value, and spread out: no end of a range comes first."""
    stride = (math.isqrt(5 * size * size) - size + 1) // 2
    while math.gcd(stride, size) != 1:
        stride += 1
    return stride
