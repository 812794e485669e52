"""What the driver is given to run: a study's trials, its leaders' bouts, or a forecast's probes."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

from engines.events import Ended, Finding, Job, Span
from explore.sweep.caps import Spend
from measure.ledger import Account

Submit: TypeAlias = Callable[[Job], None]


class Errand(Protocol):
    """A job that a worker is doing."""

    def account(self, span: Span) -> Account: ...
    def record(self, event: Finding) -> None: ...
    def end(self, ending: Ended) -> None: ...

    def lose(self, reason: str) -> None:
        """Its worker died, which may be no fault of the job's."""

    def pause(self) -> None:
        """It was stopped from outside."""


class Programme(Protocol):
    def has_more(self) -> bool: ...

    def wants(self, most: int) -> int:
        """The workers that it could use at once, up to `most`."""

    def fits(self, seconds: float) -> bool:
        """Whether the next job is worth starting with this long to go."""

    def start(self, submit: Submit) -> Errand: ...

    def show(self, spend: Spend, seconds_left: float) -> None:
        """Is told, several times a second, the spend and the time until a cap."""
