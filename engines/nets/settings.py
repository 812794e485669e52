"""A network's shape, and what one evaluation of it costs."""

from dataclasses import dataclass
from typing import NamedTuple

from engines.games.shape import CellShape, Shape
from engines.settings import setting

KERNEL_SIZE = 3
GAMES_AT_ONCE = {"cpu": 256, "cuda": 4096}  # the largest batch that a search makes


class Size(NamedTuple):
    flops: int  # for one position, less those done for each move
    activations: int  # the trunk's outputs for one position
    weights: int  # less biases and norms


@dataclass(frozen=True)
class NetworkSettings:
    depth: int = setting(4, "Layers in the trunk (AZ-Hive: 4, 6 or 8).", low=1, high=256)
    filters: int = setting(16, "Filters in each of those layers (AZ-Hive: 256).", low=1, high=4096)
    residual: bool = setting(
        False, "Adds a skip connection around every two layers of a grid, or each layer of cells."
    )
    heads: str = setting(
        "convolutional",
        "Convolutional heads share their weights between cells. Dense ones (AZ-Hive) do not.",
        choices=("convolutional", "dense"),
    )
    head_width: int = setting(
        64,
        "Units in the heads' first dense layer. Dense heads have a second of half as many "
        "(AZ-Hive: 4096).",
        low=2,
        high=16_384,
    )
    dropout: float = setting(
        0.0, "Dropout after the heads' dense layers (AZ-Hive: 0.3).", low=0, high=0.95
    )
    device: str = setting(
        "cpu",
        "Where the network runs. `auto` is `cuda` if there is a GPU, and else `cpu`.",
        choices=("cpu", "cuda", "auto"),
    )

    def size(self, shape: Shape) -> Size:
        if isinstance(shape, CellShape):
            cells, inputs = shape.typical_cells, shape.features + (self.depth - 1) * self.filters
            shared = (2 * inputs + shape.action_planes) * self.filters
            dense, sparse = self.head_width * shape.pools * self.filters, 0
        else:
            cells, inputs = (
                shape.height * shape.width,
                shape.planes + (self.depth - 1) * self.filters,
            )
            shared = KERNEL_SIZE**2 * inputs * self.filters
            dense, sparse = self.head_width * 2 * self.filters, self.filters * shape.action_planes
            if self.heads == "dense":
                second = self.head_width // 2
                dense = self.head_width * (cells * self.filters + second)
                sparse = second * shape.actions
            dense += shape.features * cells * self.filters
        return Size(
            flops=2 * (cells * shared + dense),
            activations=cells * self.depth * self.filters,
            weights=shared + dense + sparse,
        )
