"""Warnings of what a forecast rests on, and of what lies outside its measurements."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from explore.forecasting.projection import SpaceProjection
from measure.ledger import STARVED_BELOW
from measure.meter import ESTIMATED
from measure.node import Hardware
from measure.text import format_list, format_value
from measure.units import format_number

_COMPARED = ("parameters.", "budget.", "evaluate.")
_NOTABLY_DEARER = 1.5


def forecast_warnings(projection: SpaceProjection, here: Hardware) -> list[str]:
    return [*_settings(projection), *_work(projection), *_machines(projection, here)]


def _settings(projection: SpaceProjection) -> Iterator[str]:
    space, declarations = projection.space, projection.space.declarations
    measured: dict[str, list[Any]] = defaultdict(list)
    for record in projection.evidence.records:
        for key, value in record.terms.items():
            measured[key].append(value)
    for key, fixed in space.fingerprint().items():
        name = key.removeprefix("parameters.")
        if key.startswith(_COMPARED) and name not in space.agent_spec.cost_neutral_parameters:
            default = declarations[name].default if name in declarations else None
            seen = [default if value is None else value for value in measured[key]]
            wanted = space.values_of(name) or [fixed]
            if outside := _outside(_distinct(wanted), _distinct(seen)):
                yield f"{name}: {outside}."


def _distinct(values: Sequence[Any]) -> list[Any]:
    plain = (" and ".join(each) if isinstance(each, list) else each for each in values)
    return [value for value in dict.fromkeys(plain) if value is not None]


def _outside(wanted: list[Any], seen: list[Any]) -> str | None:
    """A number counts as measured if it lies between two that were."""
    if not seen:
        return None
    if any(isinstance(value, bool | str) for value in [*wanted, *seen]):
        missing, known = [value for value in wanted if value not in seen], format_list(seen)
    else:
        low, high = min(seen), max(seen)
        missing = [value for value in wanted if not low <= value <= high]
        known = format_value(low) if low == high else f"{low} to {high}"
    verb = "lie" if len(missing) > 1 else "lies"
    return f"{format_list(missing)} {verb} outside what was measured ({known})" if missing else None


def _work(projection: SpaceProjection) -> Iterator[str]:
    if projection.space.evaluation.league_games:
        yield "The league's games are left out. `explore plan` has a rough time for them."
    yield from projection.space.grid.range_caveats
    dearest: dict[str, float] = defaultdict(float)
    for timing in (t for each in projection.measurements for t in each.timings if t.work):
        load = timing.load
        dearest[load.phase] = max(dearest[load.phase], sum(load.demands.values()))
    loads = [load for workload in projection.workloads for load in workload.loads]
    if untimed := dict.fromkeys(load.phase for load in loads if load.phase not in dearest):
        yield f"Never timed, and so priced from the other phases: {', '.join(untimed)}."
    timed = (load for load in loads if load.phase in dearest and load.units > 1)
    ratio = max((sum(x.demands.values()) / dearest[x.phase] for x in timed), default=0)
    if ratio > _NOTABLY_DEARER and projection.space.agent_spec.probe_module:
        yield (
            f"A position or sample may take {format_number(ratio)} times as long as any that was "
            "measured. --probe times the large designs themselves."
        )
    if projection.space.program:
        yield (
            "A command's work cannot be counted. Its time is regressed on its parameters, and "
            "taken to grow with the budget, even if it stops by itself."
        )
    elif not any(each.counts for each in projection.measurements):
        yield (
            "No game was played to its end, so games are taken to last as long as a weak player's. "
            "If a stronger player's are shorter, the cost is lower."
        )


def _machines(projection: SpaceProjection, here: Hardware) -> Iterator[str]:
    node, meters = projection.node, projection.evidence.meters
    if node.hardware != here:
        yield f"This is the cost on {node.hardware}, and this machine is {here}."
    if (workers := max(meter.workers for meter in meters)) < node.slots:
        yield (
            f"A node takes {node.slots} workers, and no more than {workers} were timed at once. "
            "Each is assumed to stay as fast, which the intervals do not allow for."
        )
    records = projection.evidence.records
    cpu_seconds = sum(used.cpu_seconds for each in records for used in each.usage.phases.values())
    if (share := cpu_seconds / sum(each.seconds for each in records)) < STARVED_BELOW:
        yield (
            f"The measured work got {share:.0%} of the CPU time that it reserved. With the machine "
            "to itself, it may cost less."
        )
    for package in meters[-1].versions:
        found = dict.fromkeys(m.versions[package] for m in meters if package in m.versions)
        if len(found) > 1:
            yield f"The measurements were made with {package} {' and '.join(found)}."
    if projection.energy_method == ESTIMATED:
        basis = (
            "CodeCarbon's guess at"
            if projection.stated_watts is None
            else "the profile's figure for"
        )
        yield (
            f"No counter measured the energy. It is the time × {basis} the power, and its interval "
            "covers the time alone. See `explore doctor`."
        )
