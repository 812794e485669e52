"""Each axis's values as a few numbered levels, for fitting effects."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from measure.factorial import NOT_APPLICABLE
from reports.words import show

MOST_NUMBERS, MOST_WORDS = 10, 24  # an axis with more numbers is cut into ranges
_RANGES = 5


class Axis(NamedTuple):
    codes: Any  # by design
    labels: list[str]  # by code
    # Where in its range each design lies. Left out of a fit, that would be credited to any axis
    # that goes with this one.
    trends: tuple[Any, ...] = ()


def leveled(designs: pd.DataFrame, listed: Mapping[str, list[Any]]) -> dict[str, Axis]:
    """Leaves out the axes with one level among these designs, or too many."""
    found = {name: _axis(designs[name], values) for name, values in listed.items()}
    for name, (codes, labels, trends) in found.items():
        is_unset = pd.Series(codes == NOT_APPLICABLE)
        # If another axis says when this one applies, the difference that it makes is the other's.
        others = (other.codes for key, other in found.items() if key != name)
        if is_unset.any() and not any(
            is_unset.groupby(each).nunique().max() == 1 for each in others
        ):
            found[name] = Axis(
                np.where(is_unset, len(labels), codes), [*labels, show(None)], trends
            )
    return {name: axis for name, axis in found.items() if 1 < len(axis.labels) <= MOST_WORDS}


def _axis(column: pd.Series, listed: list[Any]) -> Axis:
    seen = column.dropna().unique().tolist()
    if pd.api.types.is_numeric_dtype(column) and len(seen) > MOST_NUMBERS:
        return _in_ranges(column.astype(float))
    order = {value: place for place, value in enumerate(listed)}
    seen.sort(key=lambda value: order.get(value, len(order)))
    codes = {value: code for code, value in enumerate(seen)}
    return Axis(
        np.array([codes.get(value, NOT_APPLICABLE) for value in column.tolist()], int),
        [*map(show, seen)],
    )


def _in_ranges(values: pd.Series) -> Axis:
    values = values.reset_index(drop=True)
    ranks = values.rank(method="dense")
    ranges = (ranks - 1) * _RANGES // ranks.max()  # each has about as many of the values
    ends = values.groupby(ranges).agg(["min", "max"]).to_numpy()
    digits = next(
        (n for n in range(3, 17) if len({f"{x:.{n}g}" for x in ends.flat}) == ends.size), 17
    )
    offsets = (each - each.groupby(ranges).transform("mean") for each in (values, ranks))
    return Axis(
        ranges.fillna(NOT_APPLICABLE).to_numpy(int),
        [" to ".join(f"{float(f'{x:.{digits}g}'):.12g}" for x in pair) for pair in ends],
        tuple((each / each.abs().max()).fillna(0).to_numpy() for each in offsets),
    )
