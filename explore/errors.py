"""The errors that reach users, and helpers for wording them."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something that the user gave is wrong. The message has a line for each mistake."""


class SweepError(RuntimeError):
    """The input was good, but the work could not be done."""


def suggestion(word: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """Returns a "did you mean" for an unknown word.

    Args:
        word: What the user wrote.
        known: The words that would have been accepted.
        otherwise: What to return if none of them is close. By default they are all listed.
    """
    known = list(known)
    if close := difflib.get_close_matches(word, known, n=1):
        return f"did you mean '{close[0]}'?"
    return otherwise or f"use one of: {', '.join(known)}"


@contextmanager
def requires_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turns an ImportError in the block into an InputError that says what to install.

    Args:
        extra: The optional dependency group that holds the imported libraries.
        purpose: What needs it, as the subject of the message.
    """
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the extra '{extra}' ({str(error).splitlines()[0]}). Install "
            f"az-explore again with it. In a clone, that is: pip install '.[{extra}]'"
        ) from None
