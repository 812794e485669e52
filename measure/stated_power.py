"""Energy from a node profile's power figures, for a machine whose processor has no counter."""

import time

from measure.meter import ESTIMATED, MEASURED, EnergyCounter, Joules, host_cpu_seconds
from measure.profile import Profile


def with_stated_power(
    counter: EnergyCounter, profile: Profile, cores: int, gpus_held: int
) -> EnergyCounter:
    if profile.busy_watts is None or counter.methods.get("cpu") == MEASURED:
        return counter
    return _StatedPower(counter, profile, cores, gpus_held)


class _StatedPower:
    """The figures are the whole node's, so they replace the guess for memory too."""

    def __init__(self, counter: EnergyCounter, profile: Profile, cores: int, gpus: int) -> None:
        self._counter, self._profile, self._cores = counter, profile, cores
        self._counted = [part for part, method in counter.methods.items() if method == MEASURED]
        self._gpu_watts = 0 if "gpu" in self._counted else gpus * (profile.gpu_watts or 0)
        self._joules = dict.fromkeys(["cpu", "gpu"] if self._gpu_watts else ["cpu"], 0.0)
        self._time, self._busy = time.monotonic(), host_cpu_seconds()
        self.methods = dict.fromkeys(self._joules, ESTIMATED) | dict.fromkeys(
            self._counted, MEASURED
        )

    def read(self) -> Joules:
        counted = self._counter.read() if self._counted else {}
        now, busy = time.monotonic(), host_cpu_seconds()
        if seconds := now - self._time:
            share = min(1, (busy - self._busy) / (seconds * self._cores))
            self._joules["cpu"] += seconds * (self._profile.watts(share) or 0)
        if self._gpu_watts:
            self._joules["gpu"] += seconds * self._gpu_watts
        self._time, self._busy = now, busy
        return self._joules | {part: counted[part] for part in self._counted}

    def close(self) -> None:
        self._counter.close()
