"""Passes a program's output on to the driver, within a limit, and keeps its end."""

import re
import time

from engines.events import Emit, Output
from engines.stopwatch import REPORT_SECONDS

MOST_BYTES, MORE_BYTES_A_SECOND = 16 * 2**20, 10 * 2**10
_END_BYTES, _END_LINES, _LINE_LENGTH = 8192, 10, 200
_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Log:
    def __init__(self, emit: Emit) -> None:
        self._emit, self._unsent, self._end, self._size = emit, bytearray(), b"", 0
        self._started = self._sent = time.monotonic()

    def add(self, piece: bytes) -> None:
        """Raises ValueError for a flood."""
        self._unsent += piece
        self._end, self._size = (self._end + piece)[-_END_BYTES:], self._size + len(piece)
        if self._size > MOST_BYTES + MORE_BYTES_A_SECOND * (time.monotonic() - self._started):
            limit = f"{MOST_BYTES >> 20} MiB and {MORE_BYTES_A_SECOND >> 10} KiB a second"
            raise ValueError(f"it flooded its output, past the limit of {limit}")

    def send(self, *, now: bool = False) -> None:
        if self._unsent and (now or time.monotonic() - self._sent >= REPORT_SECONDS):
            self._emit(Output(bytes(self._unsent)))
            self._unsent, self._sent = bytearray(), time.monotonic()

    @property
    def end(self) -> str:
        """To follow the reason for a failure."""
        lines = (
            _CONTROLS.sub("", each) for each in self._end.decode(errors="replace").splitlines()
        )
        last = [f"\n  {line[:_LINE_LENGTH]}" for line in lines if line.strip()][-_END_LINES:]
        return f"Its log ends:{''.join(last)}" if last else "Its log is empty."
