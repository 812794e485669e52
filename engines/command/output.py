"""Finds the results in an external program's output, and passes the output on for its log."""

import codecs
import json
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from engines import events
from engines.player_specs import RANDOM
from engines.result_names import COUNTS, complete_counts, count_name, opponent_name
from engines.stopwatch import REPORT_SECONDS

_EXAMPLE = '{"wins": 61, "draws": 4, "losses": 35}'
_KEY = re.compile(r"""["']([\w -]{1,20})["']\s*:""")
_RATE_KEYS = ("win_rate", "score")  # which counts of games give too
_OPPONENT_KEYS = ("opponent", "vs", "versus", "against")
_OPPONENT_PREFIX = re.compile(r"\b(?:vs\.?|versus|against) +([\w-]+)[^{]*\{", re.IGNORECASE)
_MAX_RESULTS, _MAX_GAMES, _MAX_NUMBER = 10_000, 100_000_000, 1e100
_MAX_LINE_LENGTH = 64 * 1024  # of a longer line, only the end may hold a result
_MAX_BRACES, _MAX_NESTING = 100, 10  # that are tried in one line, and followed in one object

_MAX_LOG_BYTES, _EXTRA_LOG_BYTES_PER_SECOND = 16 * 2**20, 10 * 2**10
_TAIL_BYTES, _TAIL_LINES, _QUOTED_LENGTH = 8192, 10, 200
_CONTROL_CODES = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_UNSTORABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class PrintedResult(NamedTuple):
    """One result of a program."""

    counts: events.GameCounts | None
    numbers: dict[str, float]  # all its others, by their keys; nested keys are joined with dots
    opponent: str | None  # if it names one
    is_untrained: bool  # it has "checkpoint": 0


class ResultParser:
    """Finds the results in a program's stdout, which arrives in chunks.

    A result is a JSON object, wherever it stands in its line, that has a count of wins, or the key
    `metric` if one is given. `opponent` is the one that the space names, if any.
    """

    def __init__(self, metric: str | None = None, opponent: str | None = None) -> None:
        self._metric, self._opponent = metric, opponent
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._partial_line, self._count = "", 0
        self._opponents: dict[str, None] = {}  # that have been named so far, in order
        self._last_object_line = ""  # the latest that may hold some other JSON object
        self.divergence: str | None = None  # says so if the metric's latest value is not finite

    def feed(self, chunk: bytes) -> Iterator[PrintedResult]:
        """Yields the results in the lines that `chunk` completes. An empty chunk ends the last.

        Raises ValueError if a result is malformed or unclear, or there are too many.
        """
        text = self._partial_line + self._decoder.decode(chunk or b"\n")
        *lines, rest = re.split(r"[\r\n]", text)
        self._partial_line = self._shorten(rest)
        for line in (self._shorten(line) for line in lines if "{" in line):
            self._last_object_line = line
            for result in self._number_results(line) if self._metric else self._game_results(line):
                self._count += 1
                if self._count > _MAX_RESULTS:
                    raise ValueError(f"it printed more than the limit of {_MAX_RESULTS:,} results")
                yield result

    def describe_absence(self) -> str:
        """Returns the reason for the failure of a program that gave no result."""
        if self._opponents:
            others, wanted = json.dumps([*self._opponents][-1]), self._opponent or RANDOM
            return f'it printed results against {others}, but none with "opponent": "{wanted}"'
        objects, _ = _split_objects(self._last_object_line)
        names = [name for each in objects for name in _numbers_in(each)]
        example = json.dumps({self._metric: 0.5}) if self._metric else _EXAMPLE
        text = f"it printed no result, which is a line on stdout, not stderr, like {example}"
        if names:
            text += (
                f". It did print {', '.join(names)[:_QUOTED_LENGTH]}: to rank by such a number, "
                f"write 'objective: {{metric: {names[0]}, direction: maximize}}', or minimize"
            )
        return text

    def _game_results(self, line: str) -> Iterator[PrintedResult]:
        """Yields the objects in `line` that count wins. Raises if anything else is meant as one."""
        if not _mentions_wins(line, line):
            return
        objects, unread = _split_objects(line)
        for fields in objects:
            if "wins" in map(count_name, fields):
                opponent = self._named_opponent(fields, line)
                try:
                    yield _result(fields, _read_counts(fields, line), opponent)
                except ValueError:
                    if opponent in (None, self._opponent or RANDOM):
                        raise
            elif {"wins", "losses"} <= set(map(count_name, _KEY.findall(json.dumps(fields)))):
                raise _malformed(line, ", and is not inside another object")
        if _mentions_wins(unread, unread):
            raise _malformed(line)

    def _number_results(self, line: str) -> Iterator[PrintedResult]:
        """Yields the objects in `line` that give the metric, with any counts that are whole."""
        assert self._metric
        objects, unread = _split_objects(line)
        if self._mentions_metric(unread, unread):
            raise _malformed(line, example=json.dumps({self._metric: 0.5}))
        for fields in objects:
            counts, flat = None, dict(_flatten(fields))
            with suppress(ValueError):
                counts = _read_counts(fields, line)
            keys = [key for key in flat if key.casefold() == self._metric.casefold()]
            if not (keys or (counts and self._metric in _RATE_KEYS)):
                continue
            opponent = self._named_opponent(fields, line)
            if self._opponent and opponent not in (None, self._opponent):
                continue
            if not self._opponent and len(self._opponents) > 1:
                names = " and ".join(map(json.dumps, self._opponents))
                raise ValueError(f"it printed results against {names}; set objective.opponent")
            result = _result(fields, counts, opponent)
            if keys:
                key = self._metric if self._metric in keys else keys[0]
                if not self._check_value(flat[key], line):
                    continue
                result.numbers[self._metric] = result.numbers.pop(key)
            yield result

    def _check_value(self, value: Any, line: str) -> bool:
        """Returns whether the metric's `value` is a result, and raises if it is no number."""
        if value is None:  # not measured this time
            return False
        if type(value) not in (int, float):
            raise _malformed(line, ", with a number", json.dumps({self._metric: 0.5}))
        is_finite = bool(abs(value) <= _MAX_NUMBER)
        self.divergence = None if is_finite else f"its {self._metric} ended as {value}"
        return is_finite

    def _named_opponent(self, fields: dict[str, Any], line: str) -> str | None:
        """Returns the opponent that a result's `fields` name, or the text before them in `line`."""
        named = [str(value) for key, value in fields.items() if key.lower() in _OPPONENT_KEYS]
        named += _OPPONENT_PREFIX.findall(line[: line.find("{") + 1])
        if not named:
            return None
        name = opponent_name(_storable(named[0]))
        if self._opponent and name.casefold() == self._opponent.casefold():
            name = self._opponent
        self._opponents[name] = None
        return name

    def _mentions_metric(self, start: str, line: str) -> bool:
        """Returns whether the metric's key, as JSON has it, follows a brace in `start`."""
        key = re.escape(json.dumps(self._metric, ensure_ascii=False)) + r"\s*:"
        return "{" in start and bool(re.search(key, line[start.find("{") :], re.IGNORECASE))

    def _shorten(self, line: str) -> str:
        """Returns the end of `line`. Raises ValueError if the rest seems to hold a result."""
        mentions: Callable[[str, str], bool]
        mentions = self._mentions_metric if self._metric else _mentions_wins
        if len(line) > _MAX_LINE_LENGTH and mentions(line[:-_MAX_LINE_LENGTH], line):
            limit = f"{_MAX_LINE_LENGTH:,} characters"
            raise ValueError(f"it printed a result in a line of over {limit}")
        return line[-_MAX_LINE_LENGTH:]


def _mentions_wins(start: str, line: str) -> bool:
    """Returns whether a key for wins in `line` follows a brace in `start`, its first part."""
    brace = start.find("{")
    return brace >= 0 and any(count_name(key) == "wins" for key in _KEY.findall(line, brace))


def _split_objects(line: str) -> tuple[list[dict[str, Any]], str]:
    """Returns the JSON objects in `line`, and all the text around them."""
    decoder, objects, position, unread, misses = json.JSONDecoder(), [], 0, "", 0
    while misses < _MAX_BRACES and (start := line.find("{", position)) >= 0:
        try:
            fields, end = decoder.raw_decode(line, start)
        except (ValueError, RecursionError):
            unread, position, misses = unread + line[position : start + 1], start + 1, misses + 1
        else:
            objects.append(fields)
            unread, position = unread + line[position:start], end
    return objects, unread + line[position:]


def _flatten(fields: dict[str, Any], prefix: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    for key, value in fields.items():
        if isinstance(value, dict) and depth < _MAX_NESTING:
            yield from _flatten(value, f"{prefix}{key}.", depth + 1)
        else:
            yield _storable(prefix + key), value


def _storable(name: str) -> str:
    return _UNSTORABLE.sub(" ", name)[:_QUOTED_LENGTH]


def _numbers_in(fields: dict[str, Any]) -> dict[str, float]:
    """Returns the finite numbers in `fields`, but for the number of a checkpoint."""
    return {
        key: float(value)
        for key, value in _flatten(fields)
        if type(value) in (int, float) and abs(value) <= _MAX_NUMBER
        if key.strip() and key.lower() != "checkpoint"
    }


def _result(
    fields: dict[str, Any], counts: events.GameCounts | None, opponent: str | None
) -> PrintedResult:
    numbers = {k: n for k, n in _numbers_in(fields).items() if not (counts and count_name(k))}
    is_untrained = any(key.lower() == "checkpoint" and value == 0 for key, value in fields.items())
    return PrintedResult(counts, numbers, opponent, is_untrained)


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
    if not counts.keys() >= set(COUNTS):
        raise _malformed(line, ": the losses cannot be told from the draws")
    return events.GameCounts(*(counts[name] for name in COUNTS))


def _malformed(line: str, detail: str = "", example: str = _EXAMPLE) -> ValueError:
    quoted = _CONTROL_CODES.sub("", line[line.find("{") :][:_QUOTED_LENGTH].strip())
    return ValueError(f"it printed {quoted}, but a result is JSON like {example}{detail}")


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
