"""Chooses probes for a space, and runs them."""

from explore.forecasting.projection import Projection
from explore.store.database import Database
from explore.store.recorder import holding
from explore.sweep.driver import INTERRUPTED
from explore.sweep.probes import Probes
from explore.sweep.progress import Display
from explore.sweep.sitting import Sitting
from measure.probe_choice import most_telling
from measure.units import format_duration

# A worker's time is cut into probes of about this length, but into no fewer or more than these.
_SECONDS_EACH, _FEWEST, _MOST = 5, 2, 12


def probe(
    projection: Projection,
    database: Database,
    study_name: str,
    *,
    seconds: float,
    workers: int,
    quiet: bool,
) -> None:
    """Charges them to the study, which is made if need be. Ctrl-C keeps what was timed."""
    space = projection.space
    count = workers * min(max(round(seconds / _SECONDS_EACH), _FEWEST), _MOST)
    rows = most_telling(projection.drawn.total, projection.census.weights, count)
    designs = [projection.designs[row] for row in rows]
    display = Display(space.objective["opponent"], quiet=quiet)
    with holding(database, space, study_name) as study:
        sitting = Sitting(database, study, projection.node, display)
        sitting.refuse_unlike_nodes("Give the probes a study of their own with --study NAME.")
        display.say(f"Probing for {format_duration(seconds)}, charged to study {study.name}.")
        stopped_by = sitting.run(
            lambda journal: Probes(
                space, designs, journal, display, seconds=seconds, workers=workers
            ),
            space.warm_up_jobs(),
            workers,
        )
    if stopped_by == INTERRUPTED:
        raise KeyboardInterrupt
