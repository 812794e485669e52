"""A network's shape, and what one evaluation of it costs."""

from dataclasses import dataclass
from typing import NamedTuple

from engines.games.spec import CellShape, EncodingShape, HandShape
from engines.settings import setting

KERNEL_SIZE = 3
GAMES_AT_ONCE = {"cpu": 256, "cuda": 4096}  # the largest batch that a search makes


class NetworkSize(NamedTuple):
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

    def size(self, shape: EncodingShape) -> NetworkSize:
        filters, width = self.filters, self.head_width
        if isinstance(shape, CellShape):
            cells, inputs = shape.typical_cells, shape.features + (self.depth - 1) * filters
            shared = (2 * inputs + shape.action_planes) * filters
            return self._trunk(cells, shared, dense=width * shape.pools * filters)
        cells, inputs = shape.height * shape.width, shape.planes + (self.depth - 1) * filters
        shared, listed = KERNEL_SIZE**2 * inputs * filters, shape.features * cells * filters
        if isinstance(shape, HandShape):
            dense = listed + 2 * filters * (width + filters)
            return self._with_hand(self._trunk(cells, shared + filters**2, dense), shape)
        dense, sparse = width * 2 * filters, filters * shape.action_planes
        if self.heads == "dense":
            dense, sparse = width * (cells * filters + width // 2), width // 2 * shape.actions
        size = self._trunk(cells, shared, dense + listed)
        return size._replace(weights=size.weights + sparse)

    def _trunk(self, cells: int, shared: int, dense: int) -> NetworkSize:
        """Given the weights that each cell uses, and those that a position uses once."""
        return NetworkSize(
            2 * (cells * shared + dense), cells * self.depth * self.filters, shared + dense
        )

    def _with_hand(self, trunk: NetworkSize, shape: HandShape) -> NetworkSize:
        board, pieces = shape.height * shape.width * self.filters, shape.typical_pieces
        film = self.head_width * (len(shape.piece_features) + 2 * self.filters)
        film, placements = (0, board * len(known)) if (known := shape.known_pieces) else (film, 0)
        return NetworkSize(
            flops=trunk.flops + 2 * pieces * (film + board),
            activations=trunk.activations + pieces * board // 4,  # which only training writes
            weights=trunk.weights + film + placements,
        )
