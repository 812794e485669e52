"""Keeps a process at work when nobody reads its messages any more."""

from contextlib import suppress
from typing import Any, TextIO, cast


def ignoring_write_errors(stream: TextIO) -> TextIO:
    """Returns `stream`, but with no error from a closed pipe or terminal, or from a full disk."""
    return cast(TextIO, _TolerantStream(stream))


class _TolerantStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
