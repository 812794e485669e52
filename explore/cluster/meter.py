"""One host's meter, from the readings of outposts that come and go."""

from collections.abc import Hashable

from measure.meter import Reading


class JoinedMeter:
    """One outpost at a time reads the host. Each that holds GPUs reads those.

    From one reader's last reading to the next one's first, the power is taken to stay the same.
    """

    def __init__(self, reader: Hashable, first: Reading) -> None:
        self.latest, self._reader, self._previous = first, reader, {reader: first}
        self._watts = dict.fromkeys(first.joules, 0.0)
        self._others_joules = 0.0  # of their GPUs, since the latest reading

    def add_gpus(self, outpost: Hashable, reading: Reading) -> None:
        before, self._previous[outpost] = self._previous.get(outpost, reading), reading
        self._others_joules += reading.joules.get("gpu", 0) - before.joules.get("gpu", 0)

    def add(self, reader: Hashable, reading: Reading) -> Reading:
        before, is_same = self._previous.get(reader, reading), reader == self._reader
        self._previous[reader], self._reader = reading, reader
        if not is_same:
            return self.carried_to(reading.time, reading.host_cpu_seconds)
        joules = {part: reading.joules[part] - before.joules[part] for part in reading.joules}
        if seconds := reading.time - before.time:
            self._watts = {part: amount / seconds for part, amount in joules.items()}
        cpu_seconds = reading.driver_cpu_seconds - before.driver_cpu_seconds
        return self._advance(reading, joules, cpu_seconds)

    def carried_to(self, time: float, host_cpu_seconds: float | None = None) -> Reading:
        latest = self.latest
        seconds, busy = max(0, time - latest.time), host_cpu_seconds or latest.host_cpu_seconds
        reading = latest._replace(time=latest.time + seconds, host_cpu_seconds=busy)
        return self._advance(reading, {part: w * seconds for part, w in self._watts.items()}, 0)

    def _advance(self, reading: Reading, joules: dict[str, float], cpu_seconds: float) -> Reading:
        joules["gpu"], self._others_joules = joules.get("gpu", 0) + self._others_joules, 0.0
        totals = {part: so_far + joules.get(part, 0) for part, so_far in self.latest.joules.items()}
        self.latest = reading._replace(
            joules=totals,
            driver_cpu_seconds=self.latest.driver_cpu_seconds + cpu_seconds,
        )
        return self.latest
