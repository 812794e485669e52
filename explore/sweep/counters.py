"""Opens a host's energy counter."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from measure.meter import EnergyCounter, counter_or_none
from measure.node import Node
from measure.stated_power import with_stated_power

Opener: TypeAlias = Callable[[Sequence[str]], EnergyCounter]


def codecarbon_counter(gpus: Sequence[str]) -> EnergyCounter:
    from measure.carbon import CodeCarbonCounter  # slow to import

    return CodeCarbonCounter(gpus)


def counter_for(
    node: Node, workers: int, warn: Callable[[str], None], opener: Opener = codecarbon_counter
) -> EnergyCounter:
    gpus = node.usable_gpus[:workers]
    counter = counter_or_none(partial(opener, gpus), warn)
    return with_stated_power(counter, node.profile, node.cores, len(gpus))
