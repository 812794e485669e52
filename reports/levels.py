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


def leveled(designs: pd.DataFrame, listed: Mapping[str, list[Any]]) -> dict[str, Axis]:
    """Leaves out the axes with one level among these designs, or too many."""
    found = {name: _axis(designs[name], values) for name, values in listed.items()}
    for name, (codes, labels) in found.items():
        is_unset = pd.Series(codes == NOT_APPLICABLE)
        # If another axis says when this one applies, the difference that it makes is the other's.
        others = (other.codes for key, other in found.items() if key != name)
        if is_unset.any() and not any(
            is_unset.groupby(each).nunique().max() == 1 for each in others
        ):
            found[name] = Axis(np.where(is_unset, len(labels), codes), [*labels, show(None)])
    return {name: axis for name, axis in found.items() if 1 < len(axis.labels) <= MOST_WORDS}


def _axis(column: pd.Series, listed: list[Any]) -> Axis:
    seen = column.dropna().unique().tolist()
    if pd.api.types.is_numeric_dtype(column) and len(seen) > MOST_NUMBERS:
        ranges = pd.qcut(column.rank(method="dense").astype(float), _RANGES, labels=False)
        ends = column.groupby(ranges).agg(["min", "max"]).itertuples(index=False)
        labels = [f"{low:.4g} to {high:.4g}" for low, high in ends]
        return Axis(ranges.fillna(NOT_APPLICABLE).to_numpy(int), labels)
    order = {value: place for place, value in enumerate(listed)}
    seen.sort(key=lambda value: order.get(value, len(order)))
    codes = {value: code for code, value in enumerate(seen)}
    return Axis(
        np.array([codes.get(value, NOT_APPLICABLE) for value in column.tolist()], int),
        [*map(show, seen)],
    )
