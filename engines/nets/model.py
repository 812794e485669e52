"""A Model is a network with its encoding and device. Search queries it, and training changes it."""

import json
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import safetensors.torch
import torch

from engines import ragged
from engines.arrays import LANES, Buffers
from engines.events import CheckpointReading
from engines.games.encoding import Encoding
from engines.games.game import Positions
from engines.games.spec import CellShape, EncodingShape, GameSpec, GridShape, HandShape
from engines.nets import AUTO, GAMES_AT_ONCE, INFERENCE, NetworkSettings, tensors
from engines.nets.compiled import cell_training, cells, grids, hands, trunk_training
from engines.nets.custom import CustomNetwork, builder_of
from engines.nets.hands import HandNetwork
from engines.nets.networks import ConvolutionalNetwork, Forward, GraphNetwork, GridNetwork, Network
from engines.search.evaluators import CompiledEvaluator, Evaluator, NetworkOutput
from engines.settings import Values, settings_from
from engines.stopwatch import ProgressFn
from engines.tables import Manifest

METADATA_KEY = "az-explore"  # under which a file of weights has its description, as JSON
_NETWORKS: dict[type, Callable[[Any, NetworkSettings], Network]] = {  # by the encoding's shape
    GridShape: GridNetwork,
    CellShape: GraphNetwork,
    HandShape: HandNetwork,
}
_COMPILED = {GridShape: grids, CellShape: cells, HandShape: hands}
# A compiled search reports its progress after about a millisecond's work.
_FLOPS_PER_REPORT, _SEARCH_FLOPS = 200e6, 200e3  # the latter stand for a position's other costs


@dataclass(frozen=True)
class Device:
    """Where a network runs, and at what precision."""

    torch_device: torch.device
    mixed_precision: bool  # computes in bfloat16 where that is safe; weights stay float32
    games_at_once: int  # the largest batch of a search

    def autocast(self) -> AbstractContextManager[Any]:
        """Returns the context in which a forward pass runs at this device's precision."""
        if self.mixed_precision:
            return torch.autocast(self.torch_device.type, torch.bfloat16)
        return nullcontext()

    def synchronise(self) -> None:
        """Waits for queued work, so that it is charged to the phase that asked for it."""
        if self.torch_device.type == "cuda":
            torch.cuda.synchronize(self.torch_device)

    @property
    def generator(self) -> torch.Generator:
        """The random generator that dropout draws from."""
        if self.torch_device.type == "cuda":
            return torch.cuda.default_generators[torch.cuda.current_device()]
        return torch.default_generator


CPU = Device(torch.device("cpu"), mixed_precision=False, games_at_once=GAMES_AT_ONCE["cpu"])
GPU = Device(torch.device("cuda"), mixed_precision=False, games_at_once=GAMES_AT_ONCE["cuda"])


def training_device(name: str) -> Device:
    """Returns the device that a `device` setting names. A worker is shown only its own GPU.

    For a GPU it puts the whole process in PyTorch's deterministic mode, so that a seed gives the
    same weights. Raises RuntimeError if `name` is `cuda`, and there is no GPU.
    """
    if (device := playing_device(name)) == GPU:
        torch.set_deterministic_debug_mode("warn")  # a user's layer may have no such algorithm
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    elif name == "cuda":
        raise RuntimeError("device is cuda, but PyTorch finds no GPU")
    return device


def playing_device(name: str) -> Device:
    """Returns the device to play on, which is the CPU if `name` asks for a GPU that is missing."""
    return GPU if name != "cpu" and torch.cuda.is_available() else CPU


@contextmanager
def without_subnormals() -> Iterator[None]:
    """Flushes subnormal floats to zero, in this thread.

    Weight decay brings unused weights down to them within a minute, and Intel's processors then
    take twice as long over the whole network, or worse.
    """
    was_flushing = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)


@dataclass
class Model:
    """A network, the encoding that feeds it, and the device that it is on."""

    network: Network
    encoding: Encoding
    settings: NetworkSettings
    device: Device
    train_steps: int = 0  # optimiser steps behind the weights

    @property
    def _is_compiled(self) -> bool:
        is_on_cpu = self.device.torch_device.type == "cpu"
        return is_on_cpu and self.settings.is_compiled(self.encoding.shape)

    def for_training(self, network: Network) -> Forward:
        """Returns the fastest Forward with gradients, of its own `network` or a copy of that."""
        if self._is_compiled and self.settings.filters % LANES == 0:
            if isinstance(network, GraphNetwork):
                return cell_training.for_training(network)
            if isinstance(network, ConvolutionalNetwork):
                return trunk_training.for_training(network)
        return network

    def evaluator(self, on_progress: ProgressFn) -> Evaluator:
        """Returns the function that search calls, which is valid until the weights change.

        It calls `on_progress` with the number of positions, and in PyTorch with 0 after each layer.
        """
        shape = self.encoding.shape
        if self._is_compiled:
            module, flops = _COMPILED[type(shape)], self.settings.size(shape).flops + _SEARCH_FLOPS
            network, per_report = (
                module.prepare(self.network, shape),
                int(_FLOPS_PER_REPORT / flops),
            )
            return CompiledEvaluator(
                self.encoding, module.forward, network, on_progress, per_report
            )
        forward, buffers = self.network.for_play(), Buffers()

        def evaluate(positions: Positions) -> NetworkOutput:
            with torch.inference_mode(), self.device.autocast(), without_subnormals():
                outputs = forward(self.encoding.encode(positions, buffers), on_progress)
            logits, values = outputs[0].cpu().numpy(), outputs[1].cpu().numpy()
            if not math.isfinite(logits.sum() + values.sum()):
                raise FloatingPointError("the network's output is NaN or infinite")
            on_progress(len(values))
            return ragged.softmax(logits, positions.offsets), values

        return evaluate

    def readings(self, positions: Positions) -> list[CheckpointReading]:
        """Returns any statistics of the network's own workings on `positions`."""
        return list(self.network.readings(self.encoding.encode(positions, Buffers())))

    def weights(self, description: dict[str, Any] | None = None) -> bytes:
        """Returns the network's state_dict as a safetensors file, with any `description`."""
        copies = {  # of their own, since a user's layers may share their weights
            name: each.to("cpu", memory_format=torch.contiguous_format, copy=True)
            for name, each in self.network.state_dict().items()
        }
        metadata = description and {METADATA_KEY: json.dumps(description, ensure_ascii=False)}
        return safetensors.torch.save(copies, metadata or None)

    def description(self, game: str, spec: GameSpec, parameters: Values) -> dict[str, Any]:
        """Returns what the weights are for, given the `parameters` that they were trained with."""
        shape, was_training = self.encoding.shape, self.network.training
        inputs = tensors.example_inputs(shape, 1).values()
        with torch.no_grad():  # a user's network has a choice of policies
            example = (torch.from_numpy(each).to(self.device.torch_device) for each in inputs)
            policy, _ = self.network.eval().all_outputs(*example)
        self.network.train(was_training)
        architecture = vars(settings_from(spec.encoding_settings, parameters)) | vars(self.settings)
        meaning = tensors.describe_outputs(shape, policy.shape[1:])
        return {
            "game": game,
            "rules": vars(settings_from(spec.rule_settings, parameters)),
            "parameters": {k: v for k, v in architecture.items() if k not in ("device", INFERENCE)},
            "inputs": {name: list(sizes) for name, sizes in tensors.input_sizes(shape).items()},
            "outputs": {"policy": list(policy.shape[1:]), "value": []},
            "layout": {**spec.layout(parameters), "outputs": meaning},
        }

    def with_encoding(self, encoding: Encoding) -> "Model":
        """Returns these weights behind another `encoding`, such as that of a larger board.

        Raises ValueError if they do not fit it.
        """
        if encoding.shape == self.encoding.shape:
            return replace(self, encoding=encoding)
        with torch.random.fork_rng(devices=[]):  # or playing would change what is learned next
            model = untrained_model(encoding, self.settings, self.device)
        model.load(self.weights())
        return model

    def load(self, weights: bytes) -> None:
        """Loads a safetensors file. Raises ValueError if it is damaged or does not fit."""
        try:
            self.network.load_weights(safetensors.torch.load(weights))
        except (safetensors.SafetensorError, RuntimeError, KeyError, IndexError) as error:
            raise ValueError(f"they are damaged, or another network's ({error})") from None


def untrained_model(encoding: Encoding, settings: NetworkSettings, device: Device) -> Model:
    """Returns a model for `encoding`, with weights drawn from PyTorch's global generator."""
    shape, network = encoding.shape, settings.network
    if isinstance(network, Manifest):
        built: Network = CustomNetwork(shape, builder_of(network).build(shape, settings))
    else:
        built = _NETWORKS[type(shape)](shape, settings)
    if _gains_from_bfloat16(device, settings, shape):
        device = replace(device, mixed_precision=True)
    return Model(built.to(device.torch_device), encoding, settings, device)


def _gains_from_bfloat16(device: Device, settings: NetworkSettings, shape: EncodingShape) -> bool:
    """Returns whether to compute in bfloat16, whose range spares gradients any scaling.

    A small network loses by it on a GPU too: each cast is one more kernel to launch, and cuDNN may
    take a tenth of a second to prepare a narrow layer's gradient for each new batch size.
    """
    if settings.is_small(shape):
        return False
    if device == GPU:
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == CPU and settings.inference == AUTO and _cpu_has_bfloat16()


def _cpu_has_bfloat16() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
