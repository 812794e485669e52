"""Shows a sweep's progress on stderr: live on a terminal, and as plain lines anywhere else."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from engines.events import Checkpoint, GameCounts, ResumePoint, distinct_games
from engines.player_specs import RANDOM
from explore.store.queries import StoredTrial, rate_of, strength_of
from explore.streams import ignoring_write_errors
from explore.sweep.limits import Spend
from measure import units
from measure.intervals import wilson_interval
from measure.objective import RATE_METRICS, Objective, format_strength
from measure.text import escape_controls, format_params

_REDRAW_SECONDS = 0.5
_MAX_SILENT_SECONDS = 60  # the longest that a log goes without a line
_MAX_RUNNING_SHOWN = 8


class SweepProgress(NamedTuple):
    """How far a sweep has come."""

    finished: int  # trials
    total: int
    spend: Spend
    seconds_left: float  # infinite if there is no telling
    running: Sequence[tuple[StoredTrial, float]]  # with the seconds that each has had

    def __str__(self) -> str:
        joules, left = self.spend.joules, self.seconds_left
        return (
            f"{self.finished:,}/{self.total:,} trials, "
            f"{units.format_number(self.spend.node_seconds / units.SECONDS_PER_HOUR)} node-hours, "
            f"{units.format_energy(None if joules is None else joules / units.JOULES_PER_MWH)}"
        ) + (f", about {units.format_duration(left)} left" if math.isfinite(left) else "")


class ProgressDisplay:
    """Shows the trials' results and the spend, or nothing if `quiet`."""

    def __init__(self, *, quiet: bool) -> None:
        file = ignoring_write_errors(sys.stderr)  # a closed terminal is no reason to stop
        self._console = Console(file=file, quiet=quiet, markup=False, highlight=False, emoji=False)
        self._live: Live | None = None
        self._shown_at = time.monotonic()

    @contextmanager
    def showing(self) -> Iterator[None]:
        """Keeps a live panel below the lines, if stderr is a terminal."""
        if not self._console.is_interactive:
            yield
            return
        with Live(console=self._console, auto_refresh=False, transient=True) as self._live:
            yield

    def notify(self, line: str) -> None:
        """Prints a `line` that stays."""
        self._console.print(escape_controls(line, keep="\n"), soft_wrap=True)
        self._shown_at = time.monotonic()

    def update(self, progress: Callable[[], SweepProgress]) -> None:
        """Shows what `progress` returns, if the panel or the log is due an update."""
        waited = time.monotonic() - self._shown_at
        if self._live and waited >= _REDRAW_SECONDS:
            self._live.update(_panel(progress()), refresh=True)
            self._shown_at = time.monotonic()
        elif waited >= _MAX_SILENT_SECONDS:
            self.notify(f"[{progress()}]")

    def trial_stopped(self, trial: StoredTrial, result: str, progress: SweepProgress) -> None:
        """Prints the `result` of a trial that has ended or paused, and in a log the `progress`."""
        name = f"trial {trial.number}{' (finals)' if trial.run.is_final else ''}"
        line = f"{name}: {result}  {format_params(trial.run.design)}".rstrip()
        self.notify(line if self._live else f"{line}  [{progress}]")

    def trial_lost(self, trial: StoredTrial, reason: str, resume_point: ResumePoint) -> None:
        """Prints the `reason` that a trial was stopped, and where it will go on from."""
        sequel = "starts again"
        if resume_point.has_progress:
            sequel = f"goes on from {units.format_duration(resume_point.train_seconds)} of training"
        self.notify(f"trial {trial.number}: {reason}. It {sequel}.")


def format_result(checkpoints: Sequence[Checkpoint], objective: Objective) -> str:
    """Returns the result at the last of a trial's `checkpoints`, and that before training."""
    if not checkpoints:  # a program that was resumed had nothing left to do
        return "complete"
    first, last = checkpoints[0], checkpoints[-1]
    results = last.results.get(objective.opponent)
    as_text: Callable[[float], str]
    if results and objective.metric in RATE_METRICS:
        objective, games = objective._replace(metric="win_rate"), distinct_games(results)
        rate, as_text = rate_of(GameCounts.of(*results), "win_rate"), "{:.0%}".format
        low, high = wilson_interval(rate * games, games)
        text = f"win rate {rate:.0%} ({low:.0%}-{high:.0%})"
    else:
        as_text = partial(format_strength, is_rate=False)
        text = f"{objective.metric} {as_text(last.metrics[objective.metric])}"
    if objective.opponent != RANDOM:
        text += f" against {objective.opponent}"
    if first.checkpoint == 0 and (before := strength_of(first, objective)) is not None:
        text += f", {'at first' if first.origin_results else 'untrained'} {as_text(before)}"
    return text


def _panel(progress: SweepProgress) -> Group:
    lines = [
        f"  trial {t.number}, {units.format_duration(int(seconds))}: {format_params(t.run.design)}"
        for t, seconds in progress.running[:_MAX_RUNNING_SHOWN]
    ] or ["  starting the workers; the first start also compiles the game"]
    bar = ProgressBar(total=1, completed=progress.finished / max(1, progress.total), width=40)
    return Group(
        *(Text(line, style="dim", no_wrap=True, overflow="ellipsis") for line in lines),
        bar,
        Text(f"\n{progress}", style="bold"),  # last, and short: the terminal echoes ^C after it
    )
