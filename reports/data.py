"""The input of a report: one study, recorded or imported, as data frames and plain values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from measure.node import NodeProfile
from measure.objective import format_gap, format_strength
from measure.results import StudyResults

SPACE_FILE = "space.yaml"  # the name under which the space file is saved beside the page


def with_intervals(*names: str) -> list[str]:
    """Returns each of `names` followed by the names of its interval's ends, as JSON has them."""
    return [f"{name}{suffix}" for name in names for suffix in ("", "_low", "_high")]


class Provenance(NamedTuple):
    """What is needed to reproduce a study."""

    commands: list[str]  # the shell commands that make it again
    space_file: str | None  # its text; None if the study was imported
    files: Sequence[str]  # the user's own files that it needs, as the space names them


class NextCommands(NamedTuple):
    """The shell commands that go on with a study."""

    run: str
    train: str  # its recommended design
    db_flag: str  # the part of both that says where the database is, which a page must not show


@dataclass(frozen=True)
class StudyData:
    """Everything that a report knows about a study.

    The frames are as `export` gives them, but their results are against the objective's opponent.
    `trials`, `checkpoints`, `iterations`, `origins` and `readings` hold only what is inside the
    space, and only each trial's latest attempt.
    """

    name: str
    axes: Mapping[str, list[Any]]  # the parameters that vary, and their values
    fixed: Mapping[str, Any]  # the parameters that do not
    settings: Mapping[str, Any]  # the rest of its fingerprint: game, budget and evaluation
    opponent: str | None  # of the objective; None if nobody has named it
    status: Mapping[str, Any]  # as `status --json` gives it
    node_profile: NodeProfile  # its latest, which has the prices
    source: Provenance
    trials: pd.DataFrame
    checkpoints: pd.DataFrame
    obtained_shares: pd.Series  # of CPU time, by trial, to which `checkpoints` has cut its times
    matches: pd.DataFrame
    iterations: pd.DataFrame
    ledger: pd.DataFrame
    meters: pd.DataFrame
    origins: pd.DataFrame
    readings: pd.DataFrame
    timeline: pd.DataFrame  # by trial and checkpoint, what the study had spent at its evaluation
    strategy: str | None  # None for a grid, or if it is unknown
    results: StudyResults  # for the model of strength; unlike the rest, it has the finals
    playoff: list[str]  # the opponents of its play-off, if one has been set
    has_finals: bool  # whether more seeds could choose among its designs
    commands: NextCommands | None  # None if it was imported
    continuous_axes: Sequence[str]  # for these, `axes` lists only some points of a range
    full_space: Mapping[str, Any] | None  # its forecast cost; None if it cannot be priced
    caveats: list[str]  # about that cost
    learns: bool  # if not, its trials have no training, budget or weights
    is_self_reported: bool  # whether its results are a user's program's own word
    sides: tuple[str, str]  # the game's names for its colours
    transfer_setting: str | None  # the rule in which transfer games differ
    weights_fault: Callable[[int], str | None]  # why a trial's last weights cannot be used, if so

    @property
    def is_imported(self) -> bool:
        return self.source.space_file is None

    @property
    def is_adaptive(self) -> bool:
        """Whether a strategy chose its trials by their results."""
        return self.strategy is not None

    @property
    def has_league(self) -> bool:
        return bool(self.settings.get("evaluate.league_games"))

    @property
    def metric(self) -> str:
        """The column of the objective."""
        return self.results.metric

    @cached_property
    def is_rate(self) -> bool:
        """Whether the objective is a rate that is counted in games."""
        return self.results.is_rate

    @property
    def sign(self) -> int:
        """The factor that makes a better strength a higher one."""
        return self.results.sign

    @property
    def metric_label(self) -> str:
        """The metric as it is written in a sentence."""
        return self.metric.replace("_", " ") if self.is_rate else self.metric

    @property
    def metric_heading(self) -> str:
        """The metric as it is written above a column."""
        return self.metric_label.capitalize() if self.is_rate else self.metric

    @property
    def against(self) -> str:
        """The words, after a space, that name the objective's opponent, if that is known."""
        return f" against {self.opponent}" if self.opponent else ""

    @property
    def opponent_label(self) -> str:
        """The objective's opponent as a player, even if it has no name."""
        return self.opponent or "the opponent"

    def format_strength(self, value: float) -> str:
        """Returns a `value` of the objective as text."""
        return format_strength(value, is_rate=self.is_rate)

    def format_target(self, value: float) -> str:
        """Returns a `value` of the objective that the user gave, with all its digits."""
        return f"{100 * value:g}%" if self.is_rate else f"{value:g}"

    def format_gap(self, gap: float) -> str:
        """Returns a difference between two values of the objective as text."""
        return format_gap(gap, is_rate=self.is_rate)

    def objective_json(self) -> dict[str, str | None]:
        """Returns the objective for JSON. Only one that is no rate has a `direction`."""
        direction = {} if self.is_rate else {"direction": self.results.direction}
        return {"metric": self.metric, "opponent": self.opponent, **direction}
