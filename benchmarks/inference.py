"""The compiled networks beside the core's peak, ONNX Runtime and PyTorch, and small batches' cost.

The peak is that of a large float32 matrix product in BLAS. FLOPs are counted as for a plain
convolution, so Winograd's may seem to pass it. ONNX Runtime gets the trunk alone, while our side
also encodes the positions and runs the heads.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

from benchmarks.comparison import Comparison, measure_rates
from engines.arena import play_games, random_openings, sample_games
from engines.arrays import Buffers
from engines.games.encoding import EncodedGrids
from engines.games.game import Positions
from engines.games.hive import HIVE
from engines.nets import NetworkSettings
from engines.nets.model import CPU, Model, untrained_model
from engines.nets.networks import Forward, GridNetwork
from engines.players import SearchPlayer, random_player
from engines.search import SearchSettings
from engines.search.guided import make_search
from engines.settings import Values, settings_from
from engines.stopwatch import no_progress

_DESIGNS: dict[str, Values] = {
    "6 × 16 grid": {"depth": 6, "filters": 16, "window": 9},
    "4 × 64 grid": {"depth": 4, "filters": 64},
    "4 × 32 cells": {"depth": 4, "filters": 32, "board": "cells"},
}
_GAME = HIVE.game({"max_plies": 29, "at_limit": "queen_pressure"})
_BATCH, _MATRIX_SIZE, _ROUNDS = 64, 768, 41
_ONNX_VERSIONS = {"ir_version": 10, "opset_imports": [helper.make_opsetid("", 21)]}


def compare() -> Iterator[Comparison]:
    positions = _GAME.positions(sample_games(_GAME, _BATCH, 29, np.random.default_rng(0)).states)
    for name, values in _DESIGNS.items():
        yield from _forward_pass(name, _model(values), positions)
        yield _gradients(name, _model(values), positions)
    model = _model(_DESIGNS["6 × 16 grid"])
    small, large = (1000 / rate for rate in measure_rates(_match(model, 10), _match(model, 100)))
    yield Comparison("Milliseconds a game in a batch of 10", small, "one of 100", large, 0, 1.2)


def _model(values: Values) -> Model:
    torch.manual_seed(0)
    return untrained_model(HIVE.encoding(values), settings_from(NetworkSettings, values), CPU)


def _forward_pass(name: str, model: Model, positions: Positions) -> Iterator[Comparison]:
    evaluate, shape = model.evaluator(no_progress), model.encoding.shape
    encoded = model.encoding.encode(positions, Buffers())
    if not isinstance(encoded, EncodedGrids):
        shape = shape._replace(typical_cells=len(encoded[0]) // _BATCH)  # type: ignore[call-arg]
    matrix = np.ones((_MATRIX_SIZE, _MATRIX_SIZE), np.float32)

    def ours() -> int:
        return len(evaluate(positions)[1])

    rate, peak = measure_rates(
        ours, lambda: 2 * (matrix @ matrix).size * len(matrix), rounds=_ROUNDS
    )
    gigaflops = rate * model.settings.size(shape).flops / 1e9
    yield Comparison(f"GFLOP/s, {name}", gigaflops, "the core's peak", peak / 1e9)
    if isinstance(model.network, GridNetwork) and isinstance(encoded, EncodedGrids):
        rate, theirs = measure_rates(ours, _onnx_trunk(model.network, encoded), rounds=_ROUNDS)
        yield Comparison(f"Positions a CPU second, {name}", rate, "ONNX Runtime", theirs)


def _gradients(name: str, model: Model, positions: Positions) -> Comparison:
    encoded = model.encoding.encode(positions, Buffers())

    def passes(forward: Forward) -> int:
        logits, values = forward(encoded, no_progress)
        torch.autograd.backward(logits.sum() + values.sum())
        return len(values)

    forwards = model.for_training(model.network), model.network
    rate, theirs = measure_rates(*(partial(passes, each) for each in forwards), rounds=_ROUNDS)
    return Comparison(f"Positions a CPU second with gradients, {name}", rate, "PyTorch", theirs)


def _onnx_trunk(network: GridNetwork, encoded: EncodedGrids) -> Callable[[], int]:
    planes, nodes, weights = encoded.planes.transpose(0, 3, 1, 2).copy(), [], list[TensorProto]()
    for n, layer in enumerate(network.layers):
        names = [f"weight{n}", f"bias{n}"]
        weights += map(numpy_helper.from_array, map(np.array, layer.folded_weights()), names)
        nodes.append(helper.make_node("Conv", [f"x{n}", *names], [f"y{n}"], pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"y{n}"], [f"x{n + 1}"]))
    inputs = [helper.make_tensor_value_info("x0", TensorProto.FLOAT, planes.shape)]
    outputs = [helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)]
    graph = helper.make_graph(nodes, "trunk", inputs, outputs, weights)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    file = helper.make_model(graph, **_ONNX_VERSIONS).SerializeToString()
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    return lambda: len(session.run(None, {"x0": planes})[0])


def _match(model: Model, batch: int) -> Callable[[], int]:
    """Returns a contestant that plays 100 evaluation games against random, `batch` at a time."""
    rng = np.random.default_rng(0)
    starts = random_openings(_GAME, 100, 2, rng)

    def play() -> int:
        for first in range(0, len(starts), batch):
            search = make_search(_GAME, SearchSettings(), batch_size=batch)
            player = SearchPlayer(search, model.evaluator(no_progress))
            play_games(_GAME, starts[first : first + batch], player, random_player(_GAME, rng))
        return len(starts)

    return play
