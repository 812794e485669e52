"""Runs what is left of a space, as far as the caps allow."""

from explore.pace import Pace
from explore.space.space import Space
from explore.store.recorder import Recorder
from explore.store.trials import timings
from explore.sweep.agenda import Agenda
from explore.sweep.sitting import Sitting
from explore.sweep.trials import Trials


def sweep(
    space: Space,
    recorder: Recorder,
    sitting: Sitting,
    *,
    workers: int | None,
    mix_nodes: bool = False,
) -> str | None:
    """Returns what ended it early, as `Driver.run` does."""
    node, caps, display = sitting.node, sitting.caps, sitting.display
    workers = workers or node.usual_workers
    pace = Pace(space, timings(recorder.database, recorder.study), node.crowding(workers))
    agenda = Agenda(space, recorder.trials, caps.trials, pace)
    trial_cap = "max-trials" if agenda.is_capped else None
    if (workers := agenda.waiting(workers)) == 0:
        return trial_cap
    if not mix_nodes:
        sitting.refuse_unlike_nodes(
            "Start a new study with --study NAME, or pool them all the same with --mix-nodes."
        )
    seconds_left, cap = caps.nearest(sitting.spend(workers))
    if not agenda.fits(seconds_left):
        return cap
    display.say(
        f"Study {space.name}: {agenda.finished:,} of {space.runs:,} runs are done. "
        f"Starting {workers} worker{'s' * (workers > 1)}."
    )
    trials = Trials(space, agenda, recorder, display, workers)
    return sitting.run(lambda journal: trials, space.warm_up_jobs(), workers) or trial_cap
