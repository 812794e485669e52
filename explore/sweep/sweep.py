"""Runs what is left of a space, as far as the caps allow."""

import math

from engines.events import Job
from explore.errors import InputError
from explore.pace import Pace
from explore.space.space import Space
from explore.space.strategies import GRID
from explore.store.origins import Origins
from explore.store.recorder import Recorder
from explore.store.scorebook import Scorebook
from explore.store.trials import timings
from explore.sweep.agenda import Agenda, GridAgenda
from explore.sweep.bouts import Bouts, Wanted
from explore.sweep.caps import Caps, Spend
from explore.sweep.driver import INTERRUPTED
from explore.sweep.epilogue import Epilogue, Reserve
from explore.sweep.programme import Programme
from explore.sweep.sitting import Sitting
from explore.sweep.trials import Trials
from measure.units import format_duration
from reports.words import counted

FAILURES = "failures"  # what ends a sweep whose first trials all fail
_START_UP_SECONDS, _SLACK = 60, 2  # in a suggested cap: time to compile, and for a slow core


def sweep(
    space: Space,
    recorder: Recorder,
    sitting: Sitting,
    origins: Origins,
    *,
    mix_nodes: bool = False,
    rating_share: float = 0,
    retry_failed: bool = False,
) -> str | None:
    """Returns what ended its trials early, as `Driver.run` does, or FAILURES."""
    site, caps, display = sitting.site, sitting.caps, sitting.display
    workers = site.workers
    pace = Pace(space, timings(recorder.database, recorder.study), site.crowding)
    agenda: Agenda
    programmes: list[Programme] = []
    if space.strategy == GRID:
        agenda = GridAgenda(space, recorder.trials, caps.trials, pace, retry_failed=retry_failed)
    else:
        from explore.sweep.campaign import Campaign  # a grid has no need of these slow imports
        from explore.sweep.retests import Retests

        terms = caps.trials, workers, site.crowding
        agenda = Campaign(space, recorder, *terms, retry_failed=retry_failed)
        programmes.append(Retests(agenda, recorder, display))

    def ending(cap: str | None, spend: Spend) -> str | None:
        """Given the cap on spending that was met, if any."""
        if cap and not recorder.trials:
            seconds = max(sum(pace.mean), sum(pace.of(next(iter(space)))))
            raise InputError(_too_small(cap, caps, spend, seconds))
        agenda.close()
        return cap or ("max-trials" if agenda.is_capped else None)

    bouts = Bouts(Scorebook(recorder.database, recorder.study), Wanted(), recorder.out, display)
    has_league = bool(rating_share) and bouts.is_league
    if has_league and not agenda.waiting(1):  # else it is drawn up when the trials have ended
        bouts.plan()
    if not (agenda.waiting(1) or bouts.waiting):
        return ending(None, sitting.spend(workers))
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
    trials = Trials(agenda, recorder, origins, display, workers, reserve.leaves, snapshot_seconds)
    if not (bouts if bouts.waiting else trials).fits(seconds_left):
        return ending(cap, sitting.spend(workers))
    display.say(_opening(space, agenda, workers))
    programmes.append(trials)
    warm_up: list[Job] = [*space.warm_up_jobs()]
    if rating_share:
        programmes.append(Epilogue(trials, bouts, reserve))
        warm_up += bouts.warm_up()
    stopped_by = sitting.run(programmes, warm_up, workers)
    if stopped_by == INTERRUPTED:
        return stopped_by
    has_more = agenda.waiting(1)
    if trials.is_hopeless and has_more:
        return FAILURES
    is_cut_short = has_more or trials.is_busy or (has_league and bouts.waiting)
    seconds_left, cap = caps.nearest(trials.spend)
    cap_met = stopped_by or (cap if math.isfinite(seconds_left) else None)
    return ending(cap_met if is_cut_short else None, trials.spend)


def _opening(space: Space, agenda: Agenda, workers: int) -> str:
    start = f"Starting {counted(workers, 'worker')}."
    if not space.game_spec.is_compiled:
        start = f"Its rules are called through Python, which is slower. {start}"
    if space.strategy == GRID:
        return f"Study {space.name}: {agenda.finished:,} of {space.runs:,} runs are done. {start}"
    seeds = " With repeats: 1, it can give no design a second seed." * (space.repeats == 1)
    so_far = f"{counted(agenda.total, 'run')} so far, and {space.strategy} chooses the next."
    return f"Study {space.name}: {so_far}{seeds} {start}"


def _too_small(cap: str, caps: Caps, spend: Spend, trial_seconds: float) -> str:
    enough = caps.enough(cap, spend, _START_UP_SECONDS + _SLACK * trial_seconds)
    return (
        f"--{cap} is too small for one trial, which takes about {format_duration(trial_seconds)} "
        f"once the workers have started. Use --{cap} {enough} or more, or a shorter --budget."
    )
