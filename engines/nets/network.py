"""Where a network runs, and at what precision."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from engines.arrays import Array
from engines.events import CheckpointReading
from engines.nets.settings import GAMES_AT_ONCE, NetworkSettings
from engines.stopwatch import ProgressFn


@dataclass(frozen=True)
class Device:
    place: torch.device
    is_mixed: bool  # computes in bfloat16 where that is safe; weights stay float32
    games_at_once: int

    def precision(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.place.type, torch.bfloat16) if self.is_mixed else nullcontext()

    def synchronise(self) -> None:
        """Waits for queued work, so that it is charged to the phase that asked for it."""
        if self.place.type == "cuda":
            torch.cuda.synchronize(self.place)

    @property
    def generator(self) -> torch.Generator:
        """The one that dropout draws from."""
        if self.place.type == "cuda":
            return torch.cuda.default_generators[torch.cuda.current_device()]
        return torch.default_generator


CPU = Device(torch.device("cpu"), is_mixed=False, games_at_once=GAMES_AT_ONCE["cpu"])


def find_device(wanted: str) -> Device:
    """The device that the `device` setting means here. A worker is shown only its own GPU."""
    if wanted != "cpu" and torch.cuda.is_available():
        # bfloat16 has float32's range, so gradients need no scaling. Older GPUs keep to float32.
        is_mixed = torch.cuda.is_bf16_supported(including_emulation=False)
        return Device(torch.device("cuda"), is_mixed, games_at_once=GAMES_AT_ONCE["cuda"])
    if wanted == "cuda":
        raise RuntimeError("device is cuda, but PyTorch finds no GPU")
    return CPU


def best_device(wanted: str) -> Device:
    """The same, but what was made for a GPU can be played without one."""
    return find_device("cpu" if wanted == "cpu" else "auto")


@contextmanager
def without_subnormals() -> Iterator[None]:
    """Takes the tiniest floats as zero, in this thread.

    Weight decay brings unused weights down to them within a minute, and Intel's processors then
    take twice as long over the whole network, or worse.
    """
    was_flushing = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)


def beside(tensor: Tensor, array: Array) -> Tensor:
    """The array on that tensor's device. On the CPU nothing is copied."""
    return torch.from_numpy(array).to(tensor.device)


# What every policy and value network has in common.

# From encoded positions to a logit for each legal move, and a value for each position.
Forward: TypeAlias = Callable[[Any, ProgressFn], tuple[Tensor, Tensor]]
Tensors: TypeAlias = dict[str, Tensor]


class Network(nn.Module, ABC):
    """Calling it is a Forward."""

    def for_play(self) -> Forward:
        """The fastest Forward with no gradients. It is good until the weights next change."""
        return self.forward

    @abstractmethod
    def overflows(self, encoded: Any) -> int:
        """How many of these moves share the overflow logit."""

    def inherit(self, tensors: Tensors) -> None:
        """Takes the weights of a network like it, which may have played by other rules."""
        self.load_state_dict(tensors)

    def readings(self, encoded: Any) -> Iterable[CheckpointReading]:
        """What it can tell of its own workings, on these positions."""
        return ()


def pulse_at(features: Tensor, on_progress: ProgressFn) -> None:
    """Marks the end of a layer, in the backward pass too: a large network takes seconds a batch."""
    on_progress(0)
    if features.requires_grad:
        features.register_hook(lambda gradient: on_progress(0))


class Hidden(nn.Linear):
    """A dense layer with ReLU. Its dropout acts only in training, when gradients are recorded."""

    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__(inputs, outputs)
        self.dropout = dropout

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = super().forward(inputs).relu_()
        if self.dropout and torch.is_grad_enabled():
            return torch.dropout(outputs, self.dropout, train=True)
        return outputs


def value_head(inputs: int, settings: NetworkSettings) -> nn.Module:
    """From features that are pooled over the board to a value, before its tanh."""
    width = settings.head_width
    return nn.Sequential(Hidden(inputs, width, settings.dropout), nn.Linear(width, 1))
