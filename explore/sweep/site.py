"""Where a sitting's workers run: on this host, or on a cluster."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from engines.events import Job
from engines.settings import Value
from explore.store.journal import Journal
from explore.store.meters import Meter
from explore.sweep.books import Books
from explore.sweep.caps import Spend
from explore.sweep.executor import Executor
from measure.node import Node
from measure.profile import Profile


class Needs(NamedTuple):
    devices: set[Value]
    cores: int  # for each worker
    workers: int | None  # None for as many as there is room for


class Terms(NamedTuple):
    """What a sitting gives its site."""

    workers: int
    warm_up: Sequence[Job]
    before: Callable[[], Spend]  # the study's spend, until the site's books are open
    journal: Callable[[Node, int, Mapping[str, str]], Journal]  # for a host, its workers and meter
    say: Callable[[str], None]


class Site(Protocol):
    @property
    def workers(self) -> int: ...

    @property
    def crowding(self) -> float:
        """The processes to a core."""

    @property
    def profile(self) -> Profile: ...

    def recall(self, profile: Profile | None, meters: Sequence[Meter]) -> None:
        """Gives its nodes this profile, or else the one that the study last gave their like."""

    def nodes(self, workers: int) -> float:
        """That so many would reserve, or 0 if there is no telling yet."""

    def insist(self, check: Callable[[Node], None]) -> None:
        """Has each node checked, as soon as it is known."""

    def open(self, terms: Terms) -> AbstractContextManager[tuple[Executor, Books]]:
        """Spending starts here."""
