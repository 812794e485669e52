"""Policy and value networks, their settings, and what one evaluation of them costs.

The shape of a game's encoding chooses the architecture: `networks` has those for a grid and for a
list of linked cells, and `hands` the one for a grid with a hand of pieces. `compiled` has their
forward passes for a search on the CPU. `custom` has a user's own, which takes plain `tensors`.
`model` wraps any of them for search and training, and `standalone` for use outside a study.
"""

import json
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from engines.arrays import padded
from engines.games.spec import CellShape, EncodingShape, HandShape
from engines.settings import setting
from engines.tables import Manifest

KERNEL_SIZE = 3
TILE = 3  # the side of the squares of cells that compiled code convolves at once
GAMES_AT_ONCE = {"cpu": 256, "cuda": 4096}  # the largest batch of a search, by device
INFERENCE, AUTO, PYTORCH = "inference", "auto", "pytorch"  # a parameter, and its values
NETWORK, BUILT_IN = "network", "grid"  # a parameter, and its value for our own architectures
# Those that the function of a user's network may take.
BUILD_PARAMETERS = "depth", "filters", "residual", "heads", "head_width", "dropout"
# Past this width bfloat16 is expected to win, and past this many weights PyTorch's dense layers do.
_MAX_COMPILED_FILTERS, _MAX_COMPILED_WEIGHTS = 128, 2_000_000


class NetworkSize(NamedTuple):
    """The counts that a network's cost is estimated from."""

    flops: int  # for one position, leaving out those done for each move
    activations: int  # the trunk's outputs for one position
    weights: int  # leaving out biases and batch norms


class NetworkManifest(NamedTuple):
    """The content of the manifest of a user's network. Studies store it as JSON."""

    path: str  # the file's, absolute
    function: str
    digest: str  # of the file, and of the user's modules that it imports
    reads: list[str]  # those of BUILD_PARAMETERS that the function takes
    sizes: dict[str, list[int]]  # the fields of a NetworkSize, by `key`

    @classmethod
    def read(cls, manifest: Manifest) -> Self:
        """Returns the content of `manifest`."""
        return cls(**json.loads(manifest.content))

    @staticmethod
    def key(reads: list[str], shape: EncodingShape, settings: "NetworkSettings") -> str:
        """Returns the text that tells apart the networks which one function builds."""
        sizes = [each for each in shape if isinstance(each, int)]
        return json.dumps([*sizes, *(getattr(settings, name) for name in reads)])

    def size(self, shape: EncodingShape, settings: "NetworkSettings") -> NetworkSize:
        """Returns the size that was measured. Within a continuous range, it is the nearest."""
        key = self.key(self.reads, shape, settings)

        def distance(other: str) -> float:
            pairs = zip(json.loads(key), json.loads(other), strict=False)
            return sum(_log_distance(ours, theirs) for ours, theirs in pairs)

        return NetworkSize(*self.sizes[key if key in self.sizes else min(self.sizes, key=distance)])


def _log_distance(first: Any, second: Any) -> float:
    if isinstance(first, str) or isinstance(second, str):
        return float(first != second)
    return abs(math.log1p(first) - math.log1p(second))


@dataclass(frozen=True)
class NetworkSettings:
    """The parameters that choose a network's architecture and device."""

    depth: int = setting(4, "Layers in the trunk (AZ-Hive: 4, 6 or 8).", low=1, high=256)
    filters: int = setting(16, "Filters in each of those layers (AZ-Hive: 256).", low=1, high=4096)
    residual: bool = setting(
        False,
        "Adds a skip connection around every two layers of a grid, or each layer of cells.",
        unread_if={"depth": (1,)},
    )
    heads: str = setting(
        "convolutional",
        "Convolutional heads share their weights between cells. Dense ones (AZ-Hive) do not.",
        choices=("convolutional", "dense"),
        unread_if={"board": ("cells", "mobility")},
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
    inference: str = setting(
        AUTO,
        "`auto` picks [the fastest way](agents.md#inference) to run the network on a CPU. "
        "`pytorch` is always PyTorch in float32.",
        choices=(AUTO, PYTORCH),
        unread_if={"device": ("cuda",)},
    )
    network: str = setting(
        BUILT_IN,
        "`grid` is [our own](agents.md#networks), whatever the board. `FILE.py:FUNCTION` is "
        "[yours](networks.md#your-own-network).",
    )

    def is_compiled(self, shape: EncodingShape) -> bool:
        """Returns whether a search on the CPU runs this network as compiled code."""
        return self.inference == AUTO and self.network == BUILT_IN and self.is_small(shape)

    def is_small(self, shape: EncodingShape) -> bool:
        """Returns whether this network is too small to gain from bfloat16."""
        is_narrow = self.filters <= _MAX_COMPILED_FILTERS
        return is_narrow and self.size(shape).weights <= _MAX_COMPILED_WEIGHTS

    def size(self, shape: EncodingShape) -> NetworkSize:
        """Returns the size of the network for an encoding of this `shape`, without building it."""
        if isinstance(self.network, Manifest):
            return NetworkManifest.read(self.network).size(shape, self)
        filters, width = self.filters, self.head_width
        if isinstance(shape, CellShape):
            inputs = shape.features + (self.depth - 1) * filters
            per_cell = (2 * inputs + shape.action_planes) * filters
            return self._size(shape.typical_cells, per_cell, width * shape.pools * filters)
        cells, inputs = shape.height * shape.width, shape.planes + (self.depth - 1) * filters
        per_cell = KERNEL_SIZE**2 * inputs * filters
        off_board = shape.features * cells * filters
        if isinstance(shape, HandShape):
            dense = off_board + 2 * filters * (width + filters)
            return self._with_hand_policy(self._size(cells, per_cell + filters**2, dense), shape)
        dense, policy = width * 2 * filters, filters * shape.action_planes
        if self.heads == "dense":
            dense, policy = width * (cells * filters + width // 2), width // 2 * shape.actions
        size = self._size(cells, per_cell, dense + off_board)
        return size._replace(weights=size.weights + policy)

    def padded_size(self, shape: EncodingShape) -> NetworkSize:
        """Returns the size as compiled code has it, with whole vectors and whole tiles."""
        if not isinstance(shape, CellShape):
            height, width = padded(shape.height, TILE), padded(shape.width, TILE)
            shape = shape._replace(height=height, width=width, planes=padded(shape.planes))
        return replace(self, filters=padded(self.filters)).size(shape)

    def _size(self, cells: int, per_cell: int, dense: int) -> NetworkSize:
        """Returns the size with `per_cell` weights used at each cell, and `dense` used once."""
        flops = 2 * (cells * per_cell + dense)
        return NetworkSize(flops, cells * self.depth * self.filters, per_cell + dense)

    def _with_hand_policy(self, size: NetworkSize, shape: HandShape) -> NetworkSize:
        """Returns `size` with a flat or a relevance policy head added."""
        board, pieces = shape.height * shape.width * self.filters, shape.typical_pieces
        if shape.known_pieces:
            film, placements = 0, board * len(shape.known_pieces)
        else:
            film, placements = self.head_width * (len(shape.piece_features) + 2 * self.filters), 0
        return NetworkSize(
            flops=size.flops + 2 * pieces * (film + board),
            activations=size.activations + pieces * board // 4,  # only training writes these
            weights=size.weights + film + placements,
        )
