"""A player whose moves come from an outside engine, over the Universal Hive Protocol.

Our rules are the referee. The engine gets each move as it is made, and a whole game only when the
one that it is asked about is not the one that it has.
"""

import contextlib
import queue
import shlex
import subprocess
import tempfile
import threading
import time
import weakref
from collections.abc import Sequence
from typing import IO, NoReturn

import numpy as np
import psutil

from engines.arrays import State
from engines.events import JobFailure
from engines.games.display import NotationError
from engines.games.game import Game
from engines.games.hive import PIECES, UhpProgram
from engines.games.hive.display import UniversalHiveNotation
from engines.games.hive.uhp import MAX_LINE_BYTES
from engines.stopwatch import ProgressFn, charge_cpu

# The options that hold nokamute and Mzinga to the one core that a match is charged for.
_ONE_CORE = {
    "NumThreads": "1",
    "BackgroundPondering": "False",
    "MaxHelperThreads": "None",
    "PonderDuringIdle": "Disabled",
}
_POLL_SECONDS = 0.05
_MAX_REPLY_LINES, _QUOTED_LENGTH = 10_000, 200


class UhpPlayer:
    """A HistoryPlayer that runs `program`, until it is dropped.

    Raises JobFailure if the program cannot start, ends, hangs, refuses a command or breaks a rule.
    """

    def __init__(self, program: UhpProgram, game: Game, on_progress: ProgressFn) -> None:
        self._program, self._game, self._notation = program, game.endless(), UniversalHiveNotation()
        self._engine = _Engine(program, on_progress)
        self._history: list[int] | None = None  # of the game that the engine has
        self._state = self._start = self._game.start(1, np.random.default_rng(0))[0]
        with contextlib.suppress(_Refusal):  # it need not have any options
            listed = {line.split(";")[0] for line in self._engine.ask("options")}
            for name in listed & _ONE_CORE.keys():
                self._engine.ask(f"options set {name} {_ONE_CORE[name]}")

    def move_after(self, history: Sequence[int]) -> int:
        """Returns the engine's move in the game that has had these moves."""
        minutes, seconds = divmod(self._program.time, 60)
        limit = f"time {minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
        if not self._program.time:
            limit = f"depth {max(1, self._program.depth)}"
        try:
            self._send(list(history))
            reply = self._engine.ask(f"bestmove {limit}") or [""]
            return self._notation.parse_move(self._game, self._state, reply[-1].split(";")[0])
        except _Refusal as error:
            self._engine.fail(str(error))
        except NotationError as error:
            self._engine.fail(f"made an illegal move in {self._game_string(history)}: {error}")

    def _send(self, history: list[int]) -> None:
        """Brings the engine's game to the position after `history`."""
        known, reply = self._history, []
        if known is None or known != history[: len(known)]:
            known, self._state = [], self._start
            self._engine.ask("newgame Base")
        is_drawn = False
        for move in history[len(known) :]:
            text, self._state = self._play(self._state, move)
            if not is_drawn:
                reply = self._engine.ask(f"play {text}")
                is_drawn = any(";Draw;" in line for line in reply)
        if is_drawn:  # by a rule of repetition that this game does not have
            self._engine.ask(f"newgame {self._game_string(self._without_loops(history))}")
        self._history = history

    def _without_loops(self, history: list[int]) -> list[int]:
        """Returns the moves that lead to the same position without repeating any on the way."""
        moves, state = list[int](), self._start
        seen = [(state[:PIECES].tobytes(), 0)]
        for ply, move in enumerate(history, 1):
            state = self._play(state, move)[1]
            key = state[:PIECES].tobytes(), ply % 2
            if key in seen:
                del moves[seen.index(key) :], seen[seen.index(key) + 1 :]
            else:
                moves.append(move)
                seen.append(key)
        return moves

    def _game_string(self, history: Sequence[int]) -> str:
        state, texts = self._start, []
        for move in history:
            text, state = self._play(state, move)
            texts.append(text)
        return ";".join(["Base", self._notation.header(self._game, state), *texts])

    def _play(self, state: State, move: int) -> tuple[str, State]:
        """Returns `move` as text, and the state after it."""
        after = self._game.play(state[None], np.array([move]))[0]
        return self._notation.format_move(state, move), after


class _Refusal(Exception):
    """The engine answered a command with `err` or `invalidmove`."""


class _Engine:
    """A running engine, whose CPU time is charged to this process."""

    def __init__(self, program: UhpProgram, on_progress: ProgressFn) -> None:
        self._name, self._on_progress = f"the engine `{program.command}`", on_progress
        self._patience_seconds, self._cpu_seconds = program.time + program.timeout, 0.0
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        try:
            self._process = psutil.Popen(
                shlex.split(program.command), encoding="utf-8-sig", errors="replace", **pipes
            )
        except OSError as error:
            self._errors.close()
            raise JobFailure(f"{self._name} cannot be started: {error.strerror}") from None
        self._process.stdin.reconfigure(encoding="utf-8", line_buffering=True)
        self._stop = weakref.finalize(self, _stop, self._process, self._errors)
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        threading.Thread(
            target=_read, args=(self._process.stdout, self._lines), daemon=True
        ).start()
        self._reply("its start")

    def ask(self, command: str) -> list[str]:
        """Sends `command`, and returns the lines of the reply. Raises _Refusal for an error."""
        with contextlib.suppress(OSError):  # the reply says that it has ended
            self._process.stdin.write(f"{command}\n")
        quoted = repr(command[:_QUOTED_LENGTH])
        reply = self._reply(quoted)
        if command.startswith(("bestmove", "newgame")):
            self._charge()
        for line in reply:
            if line.startswith(("err", "invalidmove")):
                raise _Refusal(f"answered {quoted} with {line[:_QUOTED_LENGTH]!r}")
        return reply

    def fail(self, what: str) -> NoReturn:
        """Stops the engine, and raises JobFailure with `what` it did."""
        self._stop()
        raise JobFailure(f"{self._name} {what}") from None

    def _reply(self, subject: str) -> list[str]:
        lines, deadline = list[str](), time.monotonic() + self._patience_seconds
        while time.monotonic() < deadline:
            try:
                line = self._lines.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                self._charge()
                continue
            if not line:
                self._errors.seek(0)
                last_words = " ".join(self._errors.read().split())[-_QUOTED_LENGTH:]
                self.fail(f"ended after {subject}" + f": {last_words!r}" * bool(last_words))
            if line.strip() == "ok":
                return lines
            lines.append(line.strip())
            if len(lines) > _MAX_REPLY_LINES:
                self.fail(f"wrote {_MAX_REPLY_LINES:,} lines after {subject}, and no 'ok'")
        waited = f"gave no 'ok' within {self._patience_seconds} s of {subject}"
        return self.fail(f"{waited}; if it is only slow, raise its timeout")

    def _charge(self) -> None:
        with contextlib.suppress(psutil.Error):
            processes = [self._process, *self._process.children(recursive=True)]
            seconds = sum(sum(each.cpu_times()[:4]) for each in processes)
            charge_cpu(max(0, seconds - self._cpu_seconds))
            self._cpu_seconds = max(seconds, self._cpu_seconds)
        self._on_progress(0)


def _read(stream: IO[str], lines: "queue.SimpleQueue[str]") -> None:
    """Puts the lines of `stream` in `lines`, and at its end an empty one."""
    with stream:
        while line := stream.readline(MAX_LINE_BYTES):
            lines.put(line)
    lines.put("")


def _stop(process: psutil.Popen, errors: IO[str]) -> None:
    """Kills an engine, and whatever a script that wraps it has started."""
    descendants = []
    with contextlib.suppress(psutil.Error):
        descendants = process.children(recursive=True)
    for each in (process, *descendants):
        with contextlib.suppress(psutil.Error):
            each.kill()
    process.wait()
    with contextlib.suppress(OSError), errors:
        process.stdin.close()
