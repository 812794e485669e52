"""What the store needs of a database system, beyond what SQLAlchemy makes alike."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

import sqlalchemy as sa

from explore.errors import InputError

BUSY_SECONDS = 60  # how long to wait for another process


class DatabaseBackend(Protocol):
    """Its `str` names it in messages, and holds no password."""

    url: sa.URL
    engine_options: dict[str, Any]
    folder: Path | None  # that stored paths start from; with none they are absolute

    def transaction(self, *, write: bool) -> AbstractContextManager[sa.Connection]:
        """All or nothing, and one consistent view."""

    def exclusive_transaction(self) -> AbstractContextManager[sa.Connection]:
        """For what studies have in common. No other like it runs at the same time."""

    def explaining(self) -> AbstractContextManager[None]:
        """Turns its errors into ours, however a library has wrapped them."""

    def flaw(self, connection: sa.Connection) -> str | None:
        """What would make it unsafe to write to."""

    def locking(
        self, study: str | None, seconds: float, refusal: Exception
    ) -> AbstractContextManager[None]:
        """A study's lock, or the whole database's. It is freed if this process dies."""

    def is_locked(self, study: str) -> bool: ...

    def sweep_mode(self, notify: Callable[[str], None]) -> AbstractContextManager[None]:
        """Makes it ready for a stream of writes."""


def unusable_error(backend: DatabaseBackend, cause: str) -> InputError:
    return InputError(
        f"{backend}: cannot be used as a database: {cause}. Restore a copy, or name another with "
        "--db."
    )
