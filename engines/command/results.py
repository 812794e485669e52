"""Picks a program's results out of its output."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from engines.events import Tally

EXAMPLE = '{"wins": 61, "draws": 4, "losses": 35}'
MOST_RESULTS, MOST_GAMES = 10_000, 100_000_000
_LONGEST_LINE = 64 * 1024  # a longer one is only logged
_LOOKS_LIKE_ONE = re.compile(r"""\{.*["']wins["']\s*:""", re.IGNORECASE)


class Report(NamedTuple):
    tally: Tally
    is_untrained: bool


class Results:
    def __init__(self) -> None:
        self._unended, self._count = b"", 0

    def read(self, piece: bytes) -> Iterator[Report]:
        """An empty piece ends the last line. Raises ValueError for a result that is none."""
        *lines, rest = re.split(rb"[\r\n]", self._unended + (piece or b"\n"))
        self._unended = rest if len(rest) <= _LONGEST_LINE else b"."
        for line in lines:
            if b"{" in line and (report := _report(line.decode("utf-8-sig", "replace").strip())):
                if (count := self._count + 1) > MOST_RESULTS:
                    raise ValueError(f"it printed more than the limit of {MOST_RESULTS:,} results")
                self._count = count
                yield report


def _report(line: str) -> Report | None:
    if len(line) > _LONGEST_LINE or not _LOOKS_LIKE_ONE.match(line):
        return None
    fault = f"it printed {line[:200]}, but a result is JSON like {EXAMPLE}"
    try:
        given = {key.lower(): value for key, value in json.loads(line).items()}
    except (ValueError, RecursionError):
        raise ValueError(fault) from None
    if "wins" not in given:
        return None
    counts = [given["wins"], given.get("draws", 0), given.get("losses", -1)]
    if not all(type(n) in (int, float) and 0 <= n <= MOST_GAMES and n == int(n) for n in counts):
        raise ValueError(f"{fault}, with whole numbers from 0 to {MOST_GAMES:,}")
    if not sum(counts):
        raise ValueError(f"{fault}, of at least one game")
    return Report(Tally(*map(int, counts)), given.get("checkpoint") == 0)
