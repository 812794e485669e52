"""The errors that reach users, and the help that goes with them."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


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


# The parts of the product whose libraries are installed only on request.


@contextmanager
def requires_extra(extra: str, purpose: str) -> Iterator[None]:
    """For the imports that only this extra makes possible."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the extra '{extra}' ({str(error).splitlines()[0]}). Install "
            f"az-explore again with it. In a clone, that is: pip install '.[{extra}]'"
        ) from None
