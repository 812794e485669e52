"""`grid` in a replay. A live one needs no history, and takes its runs from an `Agenda`."""

import math

from explore.strategies.base import Strategy
from explore.strategies.history import Step


class Exhaustive(Strategy):
    """Every design gets its first seed before any gets a second, and plays all its games."""

    def choose(self, allowance: float) -> Step | None:
        history = self.history
        for entry in history.entries[-1:]:
            for stage, result in entry.results.items():
                if result.looks < len(history.domain.looks):
                    return Step(entry.run, stage, result.looks)
        design = self.untried(math.inf)
        return None if design is None else Step(history.next_run(design), history.last_stage)
