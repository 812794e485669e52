"""The sizes that an encoding imposes on a network."""

from typing import NamedTuple


class Shape(NamedTuple):
    height: int
    width: int
    planes: int  # input planes
    actions: int  # outputs of a dense policy head
    action_planes: int  # outputs for each cell of a convolutional policy head
