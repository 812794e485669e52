"""How a foreign game's faults are told."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class BrokenRule(ValueError):
    """A game does not keep to the contract."""


@contextmanager
def blaming(doing: str) -> Iterator[None]:
    """Turns what a game's code raises into one line, which says where."""
    try:
        yield
    except BrokenRule:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if Path(frame.filename).parent != Path(__file__).parent]
        where = f" ({Path(theirs[0].filename).name}, line {theirs[0].lineno})" if theirs else ""
        told = " ".join(str(error).split())[:300]
        raise BrokenRule(f"{doing} raised {type(error).__name__}: {told}{where}") from error
