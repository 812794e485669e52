"""The errors that reach users, and helpers for wording them."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something that the user gave is wrong. The message has a line for each mistake."""


class SweepError(RuntimeError):
    """The input was good, but the work could not be done."""


def suggestion(word: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """Returns a "did you mean" for `word`. With none close: `otherwise`, or all the `known`."""
    known = list(known)
    if close := difflib.get_close_matches(word, known, n=1):
        return f"did you mean '{close[0]}'?"
    return otherwise or f"use one of: {', '.join(known)}"


@contextmanager
def requires_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turns an ImportError in the block into an InputError that says what to install.

    The message says that `purpose`, as in "The page", needs the optional dependencies in `extra`.
    """
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the extra '{extra}' ({str(error).splitlines()[0]}). Install "
            f"az-explore again with it. In a clone, that is: pip install '.[{extra}]'"
        ) from None
