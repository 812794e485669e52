"""Codes designs as the features of a linear model: a main effect for each axis, and pairs of axes.

An axis has a few *levels*. A design lies at one of them or, on an axis with many numbers, between
two. The features of an axis are contrasts of its levels, so scaled that weights of 1 move the
average level by about 1. Neighbouring numbers are expected to be alike, and words are not.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from measure.intervals import BoolArray, FloatArray

MAX_LEVELS = 24  # an axis with more words has no features
_MAX_NUMERIC_LEVELS, _INTERPOLATED_LEVELS = 10, 6  # with more numbers, so many stand for them
_LENGTHSCALE = 0.5  # levels this far apart, in an axis's range, correlate by about 0.6
_ROUGHNESS = 0.05  # the variance that a numeric level shares with no neighbour
_PAIRED_CONTRASTS = 2  # of a numeric axis: its slope and its curvature


class AxisCoding(NamedTuple):
    """The levels of one axis, and where each design lies among them."""

    levels: FloatArray  # [levels]; the last is NaN if being unset is a level
    shares: FloatArray  # [designs, levels]; a row of zeros where the axis does not apply
    contrasts: FloatArray  # [levels, features], the smoothest first
    paired_count: int  # how many of those interact with other axes


class Term(NamedTuple):
    """The main effect of one axis, or the interaction of two."""

    axes: tuple[int, ...]
    columns: slice  # of the features


class Features:
    """The feature `matrix` [designs, features] of some designs, whose first column is a constant.

    `values` [designs, axes] are numbers on an axis that `is_ordered`, and otherwise any code for
    each word. They are NaN where an axis does not apply. Terms are added, main effects and small
    pairs first, for as long as there are at most `limit` features.
    """

    def __init__(self, values: FloatArray, is_ordered: Sequence[bool], limit: int) -> None:
        self.axis_count = len(is_ordered)
        codings = (_code_axis(values, axis, ordered) for axis, ordered in enumerate(is_ordered))
        self.codings = {axis: coding for axis, coding in enumerate(codings) if coding}
        pairs = sorted(itertools.combinations(self.codings, 2), key=self._width)
        self.terms: list[Term] = []
        end = 1
        for axes in [*((axis,) for axis in self.codings), *pairs]:
            if end + self._width(axes) > limit:
                break
            self.terms.append(Term(axes, slice(end, end + self._width(axes))))
            end += self._width(axes)
        self.codings = {t.axes[0]: self.codings[t.axes[0]] for t in self.terms if len(t.axes) == 1}
        self.matrix = self.rows(np.arange(len(values)))

    def rows(self, designs: np.ndarray, moved: tuple[int, int] | None = None) -> FloatArray:
        """Returns the features of `designs`, or of the same `moved` to an axis's level."""
        mains = {axis: c.shares[designs] @ c.contrasts for axis, c in self.codings.items()}
        if moved:
            axis, level = moved
            mains[axis] = np.tile(self.codings[axis].contrasts[level], (len(designs), 1))
        columns = [np.ones((len(designs), 1))]
        for axes, _ in self.terms:
            if len(axes) == 1:
                columns.append(mains[axes[0]])
            else:
                first, second = (mains[axis][:, : self.codings[axis].paired_count] for axis in axes)
                columns.append((first[:, :, None] * second[:, None]).reshape(len(designs), -1))
        return np.hstack(columns)

    def cells(self, term: Term) -> FloatArray:
        """Returns [levels, levels, features]: the features of a pair at each two of its levels."""
        first, second = (
            c.contrasts[:, : c.paired_count] for c in map(self.codings.__getitem__, term.axes)
        )
        return np.kron(first, second).reshape(len(first), len(second), -1).astype(float)

    def _width(self, axes: tuple[int, ...]) -> int:
        first, *others = (self.codings[axis] for axis in axes)
        return (
            first.paired_count * others[0].paired_count if others else int(first.contrasts.shape[1])
        )


def _code_axis(values: FloatArray, axis: int, is_ordered: bool) -> AxisCoding | None:
    """Returns the coding of one column of `values`, or None if it has one level or too many."""
    column = values[:, axis]
    is_unset = np.isnan(column)
    levels = np.unique(column[~is_unset])
    if is_ordered and len(levels) > _MAX_NUMERIC_LEVELS:
        levels = levels[np.linspace(0, len(levels) - 1, _INTERPOLATED_LEVELS).round().astype(int)]
    if not 0 < len(levels) <= MAX_LEVELS:
        return None
    shares = np.column_stack([np.interp(column, levels, own) for own in np.eye(len(levels))])
    shares[is_unset] = 0
    ordered_count = len(levels) if is_ordered else 0
    if is_unset.any() and not _follows_another(values, axis, is_unset):
        levels, shares = np.append(levels, np.nan), np.column_stack([shares, is_unset])
    if len(levels) < 2:
        return None
    paired = min(len(levels) - 1, _PAIRED_CONTRASTS if is_ordered else MAX_LEVELS)
    return AxisCoding(levels, shares, _contrasts(len(levels), ordered_count), paired)


def _follows_another(values: FloatArray, axis: int, is_unset: BoolArray) -> bool:
    """Returns whether another axis's value says when `axis` is unset, and so gets the credit."""
    others = np.nan_to_num(np.delete(values, axis, 1), nan=np.inf).T
    return any(
        len(np.unique(other)) <= MAX_LEVELS and not np.isin(other[is_unset], other[~is_unset]).any()
        for other in others
    )


@functools.cache
def _contrasts(levels: int, ordered_count: int) -> FloatArray:
    """Returns [levels, levels − 1] contrasts. The first `ordered_count` levels are ordered."""
    kernel, places = np.eye(levels), np.linspace(0, 1, ordered_count)
    smooth = np.exp(-0.5 * ((places[:, None] - places) / _LENGTHSCALE) ** 2)
    kernel[:ordered_count, :ordered_count] = smooth + _ROUGHNESS * np.eye(ordered_count)
    centring = np.eye(levels) - 1 / levels
    sizes, directions = np.linalg.eigh(centring @ kernel @ centring)
    # The first eigenvector is the constant, and the smoothest is the last.
    return np.asarray(directions[:, :0:-1] * np.sqrt(sizes[:0:-1] * levels / sizes[1:].sum()))
