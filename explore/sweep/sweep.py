"""Runs what is left of a space, as far as the caps allow."""

from engines.events import Work
from explore.pace import Pace
from explore.space.space import Space
from explore.store.origins import Origins
from explore.store.recorder import Recorder
from explore.store.scorebook import Scorebook
from explore.store.trials import timings
from explore.sweep.agenda import Agenda
from explore.sweep.bouts import Bouts, Wanted
from explore.sweep.driver import INTERRUPTED
from explore.sweep.epilogue import Epilogue, Reserve
from explore.sweep.programme import Programme
from explore.sweep.sitting import Sitting
from explore.sweep.trials import Trials

FAILURES = "failures"  # what ends a sweep whose first trials all fail


def sweep(
    space: Space,
    recorder: Recorder,
    sitting: Sitting,
    origins: Origins,
    *,
    workers: int | None,
    mix_nodes: bool = False,
    rating_share: float = 0,
    retry_failed: bool = False,
) -> str | None:
    """Returns what ended its trials early, as `Driver.run` does, or FAILURES."""
    node, caps, display = sitting.node, sitting.caps, sitting.display
    workers = workers or node.usual_workers
    pace = Pace(space, timings(recorder.database, recorder.study), node.crowding(workers))
    agenda = Agenda(space, recorder.trials, caps.trials, pace, retry_failed=retry_failed)
    trial_cap = "max-trials" if agenda.is_capped else None
    bouts = Bouts(Scorebook(recorder.database, recorder.study), Wanted(), recorder.out, display)
    has_league = bool(rating_share) and bouts.is_league
    if has_league and not agenda.waiting(1):  # else it is drawn up when the trials have ended
        bouts.plan()
    if not (agenda.waiting(1) or bouts.waiting):
        return trial_cap
    origins.check()
    if not has_league:
        workers = agenda.waiting(workers)
    if not mix_nodes:
        sitting.refuse_unlike_nodes(
            "Start a new study with --study NAME, or pool them all the same with --mix-nodes."
        )
    seconds_left, cap = caps.nearest(sitting.spend(workers))
    reserve = Reserve(rating_share)
    snapshot_seconds = sitting.safeguards.snapshot_seconds
    trials = Trials(
        space, agenda, recorder, origins, display, workers, reserve.leaves, snapshot_seconds
    )
    if not (bouts if bouts.waiting else trials).fits(seconds_left):
        return cap
    display.say(
        f"Study {space.name}: {agenda.finished:,} of {space.runs:,} runs are done. "
        f"Starting {workers} worker{'s' * (workers > 1)}."
    )
    programmes: list[Programme] = [trials]
    warm_up: list[Work] = [*space.warm_up_jobs()]
    if rating_share:
        programmes.append(Epilogue(trials, bouts, reserve))
        warm_up += bouts.warm_up()
    stopped_by = sitting.run(lambda journal: programmes, warm_up, workers)
    if trials.is_hopeless and agenda.waiting(1) and stopped_by != INTERRUPTED:
        return FAILURES
    is_cut_short = stopped_by == INTERRUPTED or agenda.waiting(1) or trials.running
    return stopped_by if is_cut_short or (has_league and bouts.waiting) else trial_cap
