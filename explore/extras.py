"""The parts of the product whose libraries are installed only on request."""

from collections.abc import Iterator
from contextlib import contextmanager

from explore.errors import InputError


@contextmanager
def needing(extra: str, purpose: str) -> Iterator[None]:
    """For the imports that only this extra makes possible."""
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"{purpose} needs the extra '{extra}' ({str(error).splitlines()[0]}). Install "
            f"az-explore again with it. In a clone, that is: pip install '.[{extra}]'"
        ) from None
