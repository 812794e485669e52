"""`run --track`: streams a sweep's losses, strengths and costs to TensorBoard or MLflow.

Each tracker is written by a process of its own, the script `writers`, which reads JSON lines from a
pipe. The driver never waits on that pipe, so a slow or failed tracker cannot hold up a sweep.
"""

import importlib.util
import json
import os
import re
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from engines.events import Checkpoint, GameCounts, IterationStats
from engines.tables import identifier
from explore.errors import InputError, requires_extra, suggestion
from explore.store import queries
from explore.store.artifacts import folder_name
from explore.store.queries import StoredTrial
from explore.store.writer import StudyWriter
from measure.text import format_value

TRACKERS = ("tensorboard", "mlflow")  # each is also the name of its package, and of our extra

_DIAGNOSTICS = ("policy_loss", "value_loss", "policy_entropy", "game_plies", "draw_share")
_LEDGER_LAG_SECONDS = 2  # after which the ledger has all of a checkpoint's cost
_MAX_BACKLOG_BYTES = 64 * 2**20
_CLOSE_SECONDS = 30  # for a tracker to write what is left, after the sweep
# MLflow would otherwise send usage data to its makers.
_ENVIRONMENT = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
_ENVIRONMENT |= {"OMP_NUM_THREADS": "1", "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true"}


def parse_trackers(flags: Iterable[str]) -> dict[str, str]:
    """Returns by tracker the place that each `--track NAME=PLACE` gives, or "" for the default."""
    places = {}
    for flag in flags:
        written, _, place = flag.partition("=")
        if (name := identifier(written)) not in TRACKERS:
            raise InputError(f"--track: there is no '{written}'; {suggestion(name, TRACKERS)}")
        if name in places:
            raise InputError(f"--track: {name} is given twice, and writes to one place")
        with requires_extra(name, f"--track {name}"):
            if importlib.util.find_spec(name) is None:
                raise ImportError(f"No module named {name!r}")
        places[name] = place.strip()
    return places


@contextmanager
def open_tracking(
    places: Mapping[str, str], writer: StudyWriter, notify: Callable[[str], None]
) -> Iterator["Tracking"]:
    """Yields the tracking of the study of `writer`, and at the end lets its trackers finish.

    `places` is from `parse_trackers`, and `notify` is told where each writes, and of any failure.
    """
    folder = (writer.out / folder_name(writer.study.name)).resolve()
    with ExitStack() as stack:
        processes = [_TrackerProcess(n, place, folder, notify) for n, place in places.items()]
        for process in processes:
            stack.callback(process.close)
        stack.callback((tracking := Tracking(writer, processes)).flush)
        yield tracking


class Tracking:
    """Sends what happens to the trials of the study of `writer` to tracker `processes`, if any.

    A diagnostic's step is its iteration. All else has its checkpoint's number as its step.
    """

    def __init__(self, writer: StudyWriter, processes: list["_TrackerProcess"]) -> None:
        self._writer, self._processes = writer, processes
        self._unpriced: deque[tuple[float, int, int]] = deque()  # a time, trial and checkpoint

    def start(self, trial: StoredTrial) -> None:
        """Begins or resumes the tracker's run for `trial`."""
        if self._processes:
            study = self._writer.study
            values = {**study.parameters(trial.run.design), "repeat": trial.run.repeat}
            parameters = {
                k: format_value(v) if isinstance(v, str) else v for k, v in values.items()
            }
            self._send(trial.number, study=study.name, uid=study.uid, parameters=parameters)

    def add_iteration(self, trial: StoredTrial, stats: IterationStats) -> None:
        """Sends the diagnostics of one iteration of `trial`."""
        if self._processes:
            metrics = {name: getattr(stats, name) for name in _DIAGNOSTICS}
            self._send(trial.number, step=stats.iteration, metrics=metrics)

    def add_checkpoint(self, trial: StoredTrial, checkpoint: Checkpoint) -> None:
        """Sends the results of a `checkpoint` of `trial` now, and its cost when that is known."""
        if not self._processes:
            return
        study = self._writer.study
        metrics = {study.metric_column(name): value for name, value in checkpoint.metrics.items()}
        for opponent, results in checkpoint.results.items():
            if opponent != study.objective.opponent:
                rate = queries.rate_of(GameCounts.of(*results), "win_rate")
                metrics[f"win_rate_against_{opponent}"] = rate
        if (strength := queries.strength_of(checkpoint, study.objective)) is not None:
            metrics[study.objective_column] = strength
            self._unpriced.append((time.monotonic(), trial.number, checkpoint.checkpoint))
        self._send(trial.number, step=checkpoint.checkpoint, metrics=metrics)

    def add_games(self, trial: StoredTrial, checkpoint: int) -> None:
        """Sends the strength of a `checkpoint` of `trial` again, after more of its games."""
        if self._processes:
            database, study = self._writer.database, self._writer.study
            scores = queries.checkpoint_scores(database, study, trial.number)[trial.number]
            for score in (each for each in scores if each.checkpoint == checkpoint):
                metrics = {study.objective_column: score.strength}
                self._send(trial.number, step=checkpoint, metrics=metrics)

    def stop(self, trial: StoredTrial, state: str) -> None:
        """Ends the tracker's run for `trial`, which is now in this `state`."""
        if self._processes:
            for entry in [each for each in self._unpriced if each[1] == trial.number]:
                self._unpriced.remove(entry)
                self._send_cost(*entry[1:])
            self._send(trial.number, state=state)

    def flush(self) -> None:
        """Sends the costs that the ledger now has, and as much as each pipe takes at once."""
        while self._unpriced and self._unpriced[0][0] < time.monotonic() - _LEDGER_LAG_SECONDS:
            self._send_cost(*self._unpriced.popleft()[1:])
        for process in self._processes:
            process.flush()

    def _send_cost(self, trial: int, checkpoint: int) -> None:
        cost = queries.trial_cost(self._writer.database, self._writer.study, trial, checkpoint)
        known = {name: value for name, value in cost._asdict().items() if value is not None}
        self._send(trial, step=checkpoint, metrics=known)

    def _send(self, trial: int, **fields: Any) -> None:
        line = json.dumps({"trial": trial, "time": time.time(), **fields}).encode() + b"\n"
        for process in self._processes:
            process.add(line)


def _without_secrets(place: str) -> str:
    """Returns a folder as it is, and a URI without its user, password and query."""
    scheme, is_uri, rest = place.partition("://")
    if not is_uri:
        return place
    address = rest.rpartition("@")[2] if re.match(r"[^/?]*:.*@|[^/?]*@", rest) else rest
    return f"{scheme}://{address.partition('?')[0]}"


class _TrackerProcess:
    """The process that writes to the tracker `name`. It is started by the first line for it.

    Without a `place`, it writes in the study's `folder`, which also gets its log.
    """

    def __init__(self, name: str, place: str, folder: Path, notify: Callable[[str], None]) -> None:
        self._name, self._notify, self._log = name, notify, folder / f"track-{name}.log"
        self._place, self._cwd = place, None
        if name == "mlflow":
            self._place = place or os.environ.get("MLFLOW_TRACKING_URI", "")
            if not self._place:  # and MLflow makes a folder for artifacts where it runs
                self._place, self._cwd = "sqlite:///mlflow.db", folder
        elif not place:
            self._place = str(folder / name)
        self._backlog, self._has_failed = bytearray(), False
        self._process: subprocess.Popen[bytes] | None = None

    def add(self, line: bytes) -> None:
        """Queues a `line` for the tracker."""
        if not self._has_failed:
            self._backlog += line

    def flush(self) -> None:
        """Writes as much of the backlog as the pipe takes without waiting."""
        try:
            if self._backlog and not self._process:
                self._process = self._start()
            if not self._process or self._has_failed:
                return
            assert self._process.stdin
            with suppress(BlockingIOError):
                while self._backlog:
                    del self._backlog[: os.write(self._process.stdin.fileno(), self._backlog)]
        except OSError as error:
            self._fail(self._last_log_line() or str(error))
        if len(self._backlog) > _MAX_BACKLOG_BYTES:
            self._fail("it has fallen too far behind")

    def close(self) -> None:
        """Gives the process a while to write what is left, and then ends it."""
        if not (process := self._process):
            return
        assert process.stdin
        try:
            if not self._has_failed:
                process.communicate(bytes(self._backlog), _CLOSE_SECONDS)
                if process.returncode:
                    self._fail(self._last_log_line())
        except subprocess.TimeoutExpired:
            self._fail(f"it had not written all its results after {_CLOSE_SECONDS} s")
        finally:
            process.kill()
            process.stdin.close()
            process.wait()

    def _start(self) -> subprocess.Popen[bytes]:
        with self._log.open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("writers.py"), self._name],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                cwd=self._cwd,
                env=os.environ | _ENVIRONMENT,
                start_new_session=True,  # Ctrl-C is for the driver, which then closes the pipe
            )
        assert process.stdin
        os.set_blocking(process.stdin.fileno(), False)
        self._backlog[:0] = json.dumps(self._place).encode() + b"\n"  # it may hold a password
        shown = self._cwd / "mlflow.db" if self._cwd else _without_secrets(self._place)
        self._notify(f"Tracking to {self._name}: {shown}")
        return process

    def _last_log_line(self) -> str:
        with suppress(OSError):
            return "".join(self._log.read_text(errors="replace").strip().splitlines()[-1:])[:200]
        return ""

    def _fail(self, reason: str) -> None:
        self._backlog, self._has_failed = bytearray(), True
        self._notify(
            f"Tracking to {self._name} has stopped, and the study is unharmed: {reason} "
            f"(see {self._log})"
        )
