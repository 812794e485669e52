"""Chooses probes for a space, and runs them."""

from engines.settings import Values
from explore.errors import InputError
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
_SECONDS_EACH, _FEWEST, _MOST = 5, 2, 12


def run_probes(
    space: Space,
    database: Database,
    name: str | None,
    here: Node,
    profile: NodeProfile | None,
    *,
    seconds: float,
    workers: int | None,
    quiet: bool,
) -> None:
    """Charges them to the named study, or to the space's own, which is made if need be."""
    display = ProgressDisplay(space.objective["opponent"], quiet=quiet)
    with open_for_probes(database, space, name or space.name) as study:
        if not study.has_same_game_and_agent(space):
            raise InputError(f"study '{study.name}' is of another game or agent; use --study NAME")
        node = with_stored_profile(here, None, stored_meters(database, study))
        if profile and here.with_profile(profile).is_same_type(
            node
        ):  # else it is another machine's
            node = here.with_profile(profile)
        host = LocalBackend(node, workers)
        session, workers = Session(database, study, host, display), host.workers
        session.require_same_node_type("Give the probes a study of their own with --study NAME.")
        count = workers * min(max(round(seconds / _SECONDS_EACH), _FEWEST), _MOST)
        designs = _choose(
            space, measurements_for(space, database, name, here.hardware), node, count
        )
        display.notify(f"Probing for {format_duration(seconds)}, charged to study {study.name}.")
        probes = ProbeSource(space, designs, host, display, seconds=seconds, workers=workers)
        stopped_by = session.run([probes], space.warm_up_jobs(), workers)
    if stopped_by == INTERRUPTED:
        display.notify("Interrupted. What was timed is kept, and `forecast` will use it.")
        raise KeyboardInterrupt


def _choose(space: Space, known: MeasurementSet, node: Node, count: int) -> list[Values]:
    is_of_here = all(meter.node.hardware == node.hardware for meter in known.meters)
    projection = SpaceProjection(space, known if is_of_here else MeasurementSet(), node)
    rows = choose_probes(projection.drawn.total, projection.weighted_designs.weights, count)
    return [projection.designs[row] for row in rows]
