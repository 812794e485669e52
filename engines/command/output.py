"""Finds the results in an external program's output, and passes the output on for its log."""

import codecs
import json
import re
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from engines import events
from engines.result_names import COUNTS, complete_counts, count_name
from engines.stopwatch import REPORT_SECONDS

_EXAMPLE = '{"wins": 61, "draws": 4, "losses": 35}'
_KEY = re.compile(r"""["']([\w -]{1,20})["']\s*:""")
_RANDOM_PLAYER = re.compile(
    r"(uniform.?)?rand(om)?(.?(player|agent|bot|policy|opponent|play))?", re.IGNORECASE
)
_OPPONENT_KEYS = ("opponent", "vs", "versus", "against")
_OPPONENT_PREFIX = re.compile(r"\b(?:vs\.?|versus|against) +([\w-]+)[^{]*\{", re.IGNORECASE)
_MAX_RESULTS, _MAX_GAMES = 10_000, 100_000_000
_MAX_LINE_LENGTH = 64 * 1024  # of a longer line, only the end may hold a result

_MAX_LOG_BYTES, _EXTRA_LOG_BYTES_PER_SECOND = 16 * 2**20, 10 * 2**10
_TAIL_BYTES, _TAIL_LINES, _QUOTED_LENGTH = 8192, 10, 200
_CONTROL_CODES = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class PrintedResult(NamedTuple):
    """A program's games against a random player."""

    counts: events.GameCounts
    is_untrained: bool  # it has "checkpoint": 0


class ResultParser:
    """Finds the results in a program's stdout, which arrives in chunks.

    A result is a JSON object with a count of wins, wherever it stands in its line.
    """

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._partial_line, self._count = "", 0
        self._other_opponent: str | None = None  # the latest whose result was passed over

    def feed(self, chunk: bytes) -> Iterator[PrintedResult]:
        """Yields the results in the lines that `chunk` completes. An empty chunk ends the last.

        Raises ValueError if a result is malformed or unclear, or there are too many.
        """
        text = self._partial_line + self._decoder.decode(chunk or b"\n")
        *lines, rest = re.split(r"[\r\n]", text)
        self._partial_line = _shorten(rest)
        for line in lines:
            for fields in _objects_with_wins(_shorten(line)):
                if not _RANDOM_PLAYER.fullmatch(opponent := _opponent(fields, line)):
                    self._other_opponent = opponent
                    continue
                self._count += 1
                if self._count > _MAX_RESULTS:
                    raise ValueError(f"it printed more than the limit of {_MAX_RESULTS:,} results")
                yield PrintedResult(_read_counts(fields, line), fields.get("checkpoint") == 0)

    def describe_absence(self) -> str:
        """Returns the reason for the failure of a program that gave no result."""
        if self._other_opponent is None:
            return f"it printed no result, which is a line on stdout, not stderr, like {_EXAMPLE}"
        opponent = json.dumps(self._other_opponent[:_QUOTED_LENGTH])
        return f'it printed results against {opponent}, but none with "opponent": "random"'


def _opponent(fields: dict[str, Any], line: str) -> str:
    """Returns the opponent that a result's `fields` name, or the text before them in `line`."""
    named = [str(fields[key]) for key in _OPPONENT_KEYS if key in fields]
    return [*named, *_OPPONENT_PREFIX.findall(line[: line.find("{") + 1]), "random"][0]


def _shorten(line: str) -> str:
    """Returns the end of `line`. Raises ValueError if the rest seems to hold a result."""
    if len(line) > _MAX_LINE_LENGTH and _mentions_wins(line[:-_MAX_LINE_LENGTH], line):
        raise ValueError(f"it printed a result in a line of over {_MAX_LINE_LENGTH:,} characters")
    return line[-_MAX_LINE_LENGTH:]


def _mentions_wins(start: str, line: str) -> bool:
    """Returns whether a key for wins in `line` follows a brace in `start`, its first part."""
    brace = start.find("{")
    return brace >= 0 and any(count_name(key) == "wins" for key in _KEY.findall(line, brace))


def _objects_with_wins(line: str) -> Iterator[dict[str, Any]]:
    """Yields the JSON objects in `line` that count wins, with their keys in lower case.

    Raises ValueError if something else in the line seems to be meant as one.
    """
    if not _mentions_wins(line, line):
        return
    decoder, position, unread = json.JSONDecoder(), 0, ""
    while (start := line.find("{", position)) >= 0:
        try:
            fields, end = decoder.raw_decode(line, start)
        except ValueError:
            unread, position = unread + line[position : start + 1], start + 1
            continue
        except RecursionError:
            raise _malformed(line) from None
        unread, position = unread + line[position:start], end
        if "wins" in map(count_name, fields):
            yield {key.lower(): value for key, value in fields.items()}
        elif {"wins", "losses"} <= set(map(count_name, _KEY.findall(line, start, end))):
            raise _malformed(line, ", and is not inside another object")
    if _mentions_wins(unread := unread + line[position:], unread):
        raise _malformed(line)


def _read_counts(fields: dict[str, Any], line: str) -> events.GameCounts:
    """Returns the counts in a result's `fields`, or raises ValueError that quotes its `line`."""
    counts: dict[str, int] = {}
    for key, value in fields.items():
        if name := count_name(key):
            if not (type(value) in (int, float) and 0 <= value <= _MAX_GAMES and value % 1 == 0):
                raise _malformed(line, f", with whole numbers from 0 to {_MAX_GAMES:,}")
            if counts.setdefault(name, int(value)) != value:
                raise _malformed(line, f", with one count of {name}")
    try:
        counts = complete_counts(counts)
    except ValueError as error:
        raise _malformed(line, f": {error}") from None
    if "losses" not in counts:
        raise _malformed(line, ": the losses cannot be told from the draws")
    return events.GameCounts(*(counts[name] for name in COUNTS))


def _malformed(line: str, detail: str = "") -> ValueError:
    quoted = _CONTROL_CODES.sub("", line[line.find("{") :][:_QUOTED_LENGTH].strip())
    return ValueError(f"it printed {quoted}, but a result is JSON like {_EXAMPLE}{detail}")


class OutputLog:
    """Passes a program's output on to the driver, within a limit, and remembers its tail."""

    def __init__(self, emit: events.Emit) -> None:
        self._emit, self._unsent, self._tail, self._size = emit, bytearray(), b"", 0
        self._started = self._flushed = time.monotonic()

    def add(self, chunk: bytes) -> None:
        """Adds `chunk` to the log. Raises ValueError if the log is past its limit."""
        self._unsent += chunk
        self._tail, self._size = (self._tail + chunk)[-_TAIL_BYTES:], self._size + len(chunk)
        base, rate = _MAX_LOG_BYTES, _EXTRA_LOG_BYTES_PER_SECOND
        if self._size > base + rate * (time.monotonic() - self._started):
            limit = f"{base >> 20} MiB and {rate >> 10} KiB a second"
            raise ValueError(f"it flooded its output, past the limit of {limit}")

    def flush(self) -> None:
        if self._unsent:
            self._emit(events.ProgramOutput(bytes(self._unsent)))
            self._unsent, self._flushed = bytearray(), time.monotonic()

    def flush_if_due(self) -> None:
        if time.monotonic() - self._flushed >= REPORT_SECONDS:
            self.flush()

    def tail(self) -> str:
        """Returns the last lines of the log, to follow the reason for a failure."""
        text = self._tail.decode(errors="replace")
        lines = (_CONTROL_CODES.sub("", line) for line in text.splitlines())
        last = [f"\n  {line[:_QUOTED_LENGTH]}" for line in lines if line.strip()][-_TAIL_LINES:]
        return f"Its log ends:{''.join(last)}" if last else "Its log is empty."
