"""A network's shape, and what one evaluation of it costs."""

from dataclasses import dataclass

from engines.games.shape import CellShape, Shape
from engines.settings import setting

KERNEL_SIZE = 3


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

    def flops(self, shape: Shape) -> int:
        """Floating-point operations for one position, less those done for each move."""
        if isinstance(shape, CellShape):
            inputs = 2 * (shape.features + (self.depth - 1) * self.filters)
            per_cell = (inputs + shape.action_planes) * self.filters
            return 2 * (
                shape.typical_cells * per_cell + self.head_width * shape.pools * self.filters
            )
        cells = shape.height * shape.width
        inputs = shape.planes + (self.depth - 1) * self.filters
        trunk = cells * KERNEL_SIZE**2 * inputs * self.filters
        if self.heads == "dense":
            return 2 * (trunk + self.head_width * (cells * self.filters + self.head_width // 2))
        return 2 * (trunk + self.head_width * 2 * self.filters)
