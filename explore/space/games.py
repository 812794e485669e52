"""Finds the game that a space or a command names."""

import sys
from contextlib import redirect_stdout
from importlib import metadata
from pathlib import Path

from engines.games import GAMES, spec_of
from engines.games.foreign import functions
from engines.games.foreign.functions import BrokenRule, Source
from engines.games.foreign.passport import ForeignSpec, Passport
from engines.words import identifier
from explore.errors import InputError, suggestion
from explore.extras import needing
from explore.space.document import Place, located
from explore.text import read_verbatim

MAX_GAME_BYTES = 1024 * 1024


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
