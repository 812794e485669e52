"""The sizes that an encoding imposes on a network."""

from typing import NamedTuple, TypeAlias


class GridShape(NamedTuple):
    """A board drawn on a rectangle of planes."""

    height: int
    width: int
    planes: int  # input planes
    actions: int  # outputs of a dense policy head
    action_planes: int  # outputs for each cell of a convolutional policy head
    features: int = 0  # inputs that have no place on the board

    @classmethod
    def without_overflow(
        cls, height: int, width: int, planes: int, anchors: int, per_anchor: int
    ) -> "GridShape":
        """For an encoding that has a place for every move, and leaves the overflow unused."""
        return cls(height, width, planes, anchors * per_anchor + 1, per_anchor + 1)


class CellShape(NamedTuple):
    """A board as a list of the cells that matter, each with its neighbours."""

    features: int  # inputs for each cell
    action_planes: int  # policy outputs for each cell
    pools: int  # the sets of cells that the value head sums over
    typical_cells: int  # in a position, for estimates of cost


class HandShape(NamedTuple):
    """A grid, and a hand of pieces that have features. A move puts a piece on a cell."""

    height: int
    width: int
    planes: int
    features: int
    piece_features: tuple[str, ...]  # their names
    typical_pieces: int  # in a hand, for estimates of cost
    known_pieces: tuple[int, ...] | None  # the keys, in order, of those that a flat head is for


Shape: TypeAlias = GridShape | CellShape | HandShape
