"""The settings of a rollout player."""

from collections.abc import Callable
from dataclasses import dataclass

from engines.settings import Value, setting


@dataclass(frozen=True)
class RolloutSettings:
    simulated_games: int = setting(
        100,
        "Random games for each decision, shared evenly among the legal moves.",
        low=1,
        high=1_000_000,
        rehearsal=4,
    )
    batch_size: int = setting(
        5000, "The most games that one call of the engine advances.", low=1, high=1_000_000
    )


@dataclass(frozen=True)
class BackendSettings:
    """For a game whose rules are also written as tensor operations."""

    backend: str = setting(
        "compiled",
        "The engine that plays the simulated games.",
        choices=("compiled", "tensor"),
    )
    device: str = setting(
        "cpu",
        "Where the tensor engine runs. `auto` is `cuda` if there is a GPU, and else `cpu`.",
        choices=("cpu", "cuda", "auto"),
    )


def rollout_devices(values_of: Callable[[str], list[Value]]) -> set[Value]:
    """The compiled engine runs on the CPU, whatever `device` says."""
    backends = set(values_of("backend"))
    devices = set(values_of("device") if "tensor" in backends else [])
    return devices if backends == {"tensor"} else devices | {"cpu"}
