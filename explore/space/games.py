"""Finds the game that a space or a command names."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from importlib import metadata
from pathlib import Path

from engines.games import GAMES, spec_of
from engines.games.foreign import functions
from engines.games.foreign.faults import BrokenRule
from engines.games.foreign.functions import Source
from engines.games.foreign.passport import ForeignSpec, Passport
from engines.tables import Table
from engines.words import identifier
from explore.errors import InputError, suggestion
from explore.extras import needing
from explore.space.document import Checker, Node, Place, entries, located
from explore.text import read_verbatim
from explore.values import parse_name

MAX_GAME_BYTES = 1024 * 1024
_UNNAMED, _STAND_IN = "an unnamed game", "hive"  # the second lets other mistakes be found too


def game_of_space(
    root: Node, is_played: bool, kept: Mapping[str, Table], checker: Checker
) -> tuple[str, dict[str, Table]]:
    """The game, and its passport by what was written. A program's is only a name."""
    node = entries(root).get("game")
    if not is_played:
        return (node and checker.parsed(node, "game", parse_name)) or _UNNAMED, {}
    if node is None:
        checker.note(root.place, "the game is missing; add a line like 'game: hive'")
        return _STAND_IN, {}
    game = checker.parsed(node, "game", lambda text: kept.get(text) or read_game(node.place, text))
    return game or _STAND_IN, {str(node.value): game} if isinstance(game, Table) else {}


def read_game(place: Place, text: str) -> str:
    """One of ours by its name, or another's passport. Raises ValueError."""
    if identifier(text) in GAMES:
        return identifier(text)
    source = _source(place, text := text.strip())
    try:
        with redirect_stdout(sys.stderr):  # its prints are not our result
            return Passport.issued(source)
    except BrokenRule as error:
        raise ValueError(f"{text}: {error}") from None


def runnable(game: str) -> str:
    """A study's game. Raises InputError if it is foreign, and has since gone or changed."""
    if isinstance(spec := spec_of(game), ForeignSpec):
        try:
            with redirect_stdout(sys.stderr):
                _ = spec.functions
        except BrokenRule as error:
            fix = "Put it back, or if it has only moved, `run` the study's space again."
            raise InputError(f"The study's game cannot be played: {error}. {fix}") from None
    return game


def _source(place: Place, text: str) -> Source:
    kind, colon, name = text.partition(":")
    if colon and identifier(kind) in ("openspiel", "open_spiel"):
        with needing("openspiel", "An OpenSpiel game"):
            import pyspiel  # noqa: F401
        return Source(functions.OPENSPIEL, name.replace(" ", ""))
    if text.lower().endswith(".py"):
        path = located(Path(text), place)
        code = read_verbatim(path, MAX_GAME_BYTES).removeprefix("\ufeff")
        return Source(functions.FILE, str(path.resolve()), code)
    installed = {
        identifier(n): n for n in metadata.entry_points(group=functions.ENTRY_POINTS).names
    }
    if identifier(text) in installed:
        return Source(functions.INSTALLED, installed[identifier(text)])
    known = [*GAMES, *installed]
    others = f"use one of: {', '.join(known)}, a path/to/game.py, or openspiel:NAME"
    raise ValueError(f"unknown value {text!r}; {suggestion(identifier(text), known, others)}")
