"""The errors that reach users, and the help that goes with them."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something that the user gave is wrong. Its message has a line for each mistake."""


class SweepError(RuntimeError):
    """The input was good, but the work could not be done."""


def suggestion(word: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """The likely fix for an unknown word. If none is near, by default it lists them all."""
    known = list(known)
    if close := difflib.get_close_matches(word, known, n=1):
        return f"did you mean '{close[0]}'?"
    return otherwise or f"use one of: {', '.join(known)}"
