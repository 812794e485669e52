"""All that a report is told about a study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from measure.results import INHERITED_COSTS

SPACE_FILE = "space.yaml"  # as it is saved beside the page


def _empty(*columns: str) -> pd.DataFrame:
    return pd.DataFrame(columns=columns, dtype=float)


class Provenance(NamedTuple):
    commands: list[str]  # that make the study again
    space_file: str | None  # its text; None if the study was imported
    files: Sequence[str] = ()  # the user's own that it names, as written


class StrategyPick(NamedTuple):
    """A design, and its strength as the strategy sees it."""

    design: Mapping[str, Any]
    strength: float
    interval: tuple[float, float] | None


@dataclass(frozen=True)
class StudyData:
    """The frames are as exported, but their results are against the objective's opponent.

    `trials`, `checkpoints`, `iterations`, `origins` and `readings` hold only what is inside the
    space, and only each trial's latest attempt.
    """

    name: str
    axes: Mapping[str, list[Any]]
    fixed: Mapping[str, Any]
    settings: Mapping[str, Any]  # the rest of its fingerprint: game, budget, evaluation
    metric: str
    opponent: str
    status: Mapping[str, Any]  # as the command gives it
    source: Provenance
    trials: pd.DataFrame
    checkpoints: pd.DataFrame
    matches: pd.DataFrame
    iterations: pd.DataFrame
    ledger: pd.DataFrame
    meters: pd.DataFrame
    origins: pd.DataFrame = field(default_factory=lambda: _empty("trial", *INHERITED_COSTS))
    readings: pd.DataFrame = field(default_factory=lambda: _empty("trial", "kind"))
    # By trial and checkpoint, the study's spend when that was tested.
    timeline: pd.DataFrame = field(default_factory=lambda: _empty("trial", "study_node_hours"))
    strategy: str | None = None  # None for a grid, or if it is unknown
    pick: StrategyPick | None = None
    spans: Sequence[str] = ()  # the axes that are continuous ranges
    full_space: Mapping[str, Any] | None = None  # None if it cannot be priced
    caveats: list[str] = field(default_factory=list)  # about that price
    learns: bool = True  # if not, its trials have no training, budget or weights
    is_self_reported: bool = False  # whether its results are a program's own word
    sides: tuple[str, str] = ("First", "Second")
    transfer_setting: str | None = None  # the rule in which transfer games differ

    @property
    def is_imported(self) -> bool:
        return self.source.space_file is None

    @property
    def is_adaptive(self) -> bool:
        return self.strategy is not None

    @property
    def has_league(self) -> bool:
        return bool(self.settings.get("evaluate.league_games"))

    @property
    def metric_words(self) -> str:
        return self.metric.replace("_", " ")
