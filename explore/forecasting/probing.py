"""Chooses probes for a space, and runs them."""

from engines.settings import Values
from explore.errors import InputError
from explore.forecasting.evidence import Evidence, evidence_for
from explore.forecasting.projection import Projection
from explore.space.space import Space
from explore.store.database import Database
from explore.store.meters import profiled, stored_meters
from explore.store.recorder import holding
from explore.sweep.driver import INTERRUPTED
from explore.sweep.host import Host
from explore.sweep.probes import Probes
from explore.sweep.progress import Display
from explore.sweep.sitting import Sitting
from measure.node import Node
from measure.probe_choice import most_telling
from measure.profile import Profile
from measure.units import format_duration

# A worker's time is cut into probes of about this length, but into no fewer or more than these.
_SECONDS_EACH, _FEWEST, _MOST = 5, 2, 12


def run_probes(
    space: Space,
    database: Database,
    name: str | None,
    here: Node,
    profile: Profile | None,
    *,
    seconds: float,
    workers: int | None,
    quiet: bool,
) -> None:
    """Charges them to the named study, or to the space's own, which is made if need be."""
    display = Display(space.objective["opponent"], quiet=quiet)
    with holding(database, space, name or space.name) as study:
        if not study.explores(space):
            raise InputError(f"study '{study.name}' is of another game or agent; use --study NAME")
        node = profiled(here, None, stored_meters(database, study))
        if profile and here.with_profile(profile).is_like(node):  # else it is another machine's
            node = here.with_profile(profile)
        host = Host(node, workers)
        sitting, workers = Sitting(database, study, host, display), host.workers
        sitting.refuse_unlike_nodes("Give the probes a study of their own with --study NAME.")
        count = workers * min(max(round(seconds / _SECONDS_EACH), _FEWEST), _MOST)
        designs = _choose(space, evidence_for(space, database, name, here.hardware), node, count)
        display.say(f"Probing for {format_duration(seconds)}, charged to study {study.name}.")
        probes = Probes(space, designs, host, display, seconds=seconds, workers=workers)
        stopped_by = sitting.run([probes], space.warm_up_jobs(), workers)
    if stopped_by == INTERRUPTED:
        display.say("Interrupted. What was timed is kept, and `forecast` will use it.")
        raise KeyboardInterrupt


def _choose(space: Space, known: Evidence, node: Node, count: int) -> list[Values]:
    is_of_here = all(meter.node.hardware == node.hardware for meter in known.meters)
    projection = Projection(space, known if is_of_here else Evidence(), node)
    rows = most_telling(projection.drawn.total, projection.census.weights, count)
    return [projection.designs[row] for row in rows]
