"""Chooses probes for a space, and runs them.

A probe builds the real network, and runs each phase for a moment at its real batch size, on
positions from all stages of random games. So it takes seconds to time a design whose first
iteration would take an hour. It measures rates, but not how long games will last. Probes are
charged to a study's ledger as the overhead phase `probe`.
"""

from engines.settings import Values
from explore.forecasting.measurements import MeasurementSet, measurements_for
from explore.forecasting.projection import SpaceProjection
from explore.space.space import Space
from explore.store.database import Database
from explore.store.ledger import stored_meters, with_stored_profile
from explore.store.writer import open_for_probes
from explore.sweep.backend import LocalBackend
from explore.sweep.driver import INTERRUPTED
from explore.sweep.probes import ProbeSource
from explore.sweep.progress import ProgressDisplay
from explore.sweep.runner import Session
from measure.cost_model import choose_probes
from measure.node import Node, NodeProfile
from measure.units import format_duration

# A worker's time is cut into probes of about this length, but into no fewer or more than these.
_SECONDS_PER_PROBE, _MIN_PROBES, _MAX_PROBES = 5, 2, 12


def run_probes(
    space: Space,
    database: Database,
    name: str | None,
    here: Node,
    profile: NodeProfile | None,
    seconds: float,
    workers: int | None,
    *,
    quiet: bool,
) -> None:
    """Times the designs that tell the most about a space's cost, and stores the timings.

    Args:
        space: The space.
        database: Its database.
        name: The study that pays, which is made if need be. None is the space's own.
        here: This machine.
        profile: The profile that the forecast is for. It is applied only if it fits this machine.
        seconds: For how long to probe, once the workers have started.
        workers: Probes at once, or None for as many as there is room for.
        quiet: Whether to hide the progress.
    """
    display = ProgressDisplay(space.objective["opponent"], quiet=quiet)
    with open_for_probes(database, space, name or space.name) as study:
        node = with_stored_profile(here, None, stored_meters(database, study))
        if profile and here.with_profile(profile).is_same_type(node):
            node = here.with_profile(profile)
        backend = LocalBackend(node, workers)
        session, workers = Session(database, study, backend, display), backend.workers
        session.require_same_node_type("Give the probes a study of their own with --study NAME.")
        count = workers * min(max(round(seconds / _SECONDS_PER_PROBE), _MIN_PROBES), _MAX_PROBES)
        measured = measurements_for(space, database, name, here.hardware)
        designs = _choose_designs(space, measured, node, count)
        display.notify(f"Probing for {format_duration(seconds)}, charged to study {study.name}.")
        probes = ProbeSource(space, designs, backend, display, seconds=seconds, workers=workers)
        stopped_by = session.run([probes], space.warm_up_jobs(), workers)
    if stopped_by == INTERRUPTED:
        display.notify("Interrupted. What was timed is kept, and `forecast` will use it.")
        raise KeyboardInterrupt


def _choose_designs(space: Space, measured: MeasurementSet, node: Node, count: int) -> list[Values]:
    if any(meter.node.hardware != node.hardware for meter in measured.meters):
        measured = MeasurementSet()  # they say nothing of this machine
    projection = SpaceProjection(space, measured, node)
    rows = choose_probes(projection.draws.total, projection.weighted_designs.weights, count)
    return [projection.designs[row] for row in rows]
