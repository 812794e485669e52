"""`perft`: counts move sequences, to check a move generator."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from engines.games import perft as counting
from engines.games import spec_of
from engines.games.notation import NotationError
from engines.settings import Setting
from explore.arguments import checked, checked_game, checked_rules
from explore.errors import InputError
from explore.space.document import Checker, Place
from explore.store.location import Location
from explore.text import read_text

MAX_POSITIONS_BYTES = 16 * 1024 * 1024
_DEPTH = Setting(1, "", low=0, high=64)


def perft(
    game: str,
    depth: int,
    *,
    positions: Location | None = None,
    rules: Mapping[str, object] | None = None,
) -> list[int]:
    """Counts move sequences from the start, or from each position in a file, with no ply limit."""
    game = checked_game(game)
    depth = checked("DEPTH", depth, _DEPTH)
    lines = None if positions is None else _position_lines(Path(positions))
    endless = spec_of(game).game(checked_rules(game, rules or {})).endless()
    states = list(endless.start(1, np.random.default_rng(0))) if lines is None else []
    checker = Checker()
    for place, line in lines or []:
        try:
            states.append(endless.notation.parse_position(endless, line))
        except NotationError as error:
            checker.note(place, str(error))
    checker.finish()
    return [counting.perft(endless, state, depth) for state in states]


def _position_lines(path: Path) -> list[tuple[Place, str]]:
    lines = enumerate(map(str.strip, read_text(path, MAX_POSITIONS_BYTES).split("\n")), 1)
    found = [(Place(str(path), n), line) for n, line in lines if line and not line.startswith("#")]
    if not found:
        raise InputError(f"{path}: it holds no position; write one on each line")
    return found
