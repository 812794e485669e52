"""`halving`: asynchronous successive halving (Li et al., 2020), with a rung at each checkpoint."""

import math
from statistics import median

from explore.store.schema import FAILED
from explore.strategies.base import Strategy
from explore.strategies.history import RunRecord, Step

_ENOUGH_TO_DROP = 8  # runs on a rung
_HOPEFUL = 2 / 3  # of a rung: the rest would need a long streak of worse runs to be promoted


class Halving(Strategy):
    """The better half of each rung gets twice the training. If none is due, a new run starts."""

    def choose(self, allowance: float) -> Step | None:
        history, rungs = self.history, self._rungs()
        for stage, rung in reversed(rungs.items()):
            rates = [entry.results[stage].rate for entry in rung]
            bar = rates[0] if stage == history.last_stage else median(rates)
            here = (entry for entry in rung if entry.stage == stage)
            step = self.look(here, bar, allowance)
            if step := step or self._promotion(rung[: len(rung) // 2], stage, allowance):
                return step
        if step := self._promotion(history.entries, 0, allowance):  # stopped before any result
            return step
        if (design := self.untried(allowance)) is not None:
            return Step(history.next_run(design), 1)
        if any(entry.step for entry in history.entries):
            return None
        # No more will come, so an odd one out goes up too, and one run at least gets to the end.
        share = 1 / 2 if self.pick() else 1
        halves = ((rung[: math.ceil(share * len(rung))], k) for k, rung in reversed(rungs.items()))
        return next(filter(None, (self._promotion(*each, allowance) for each in halves)), None)

    def shortlist(self) -> list[RunRecord]:
        standings = {entry: 0.0 for entry in self.history.entries if entry.can_train}
        for stage, rung in self._rungs().items():
            for place, entry in enumerate(rung):
                if entry.can_train and entry.stage == stage:
                    standings[entry] = place / max(len(rung), _ENOUGH_TO_DROP / _HOPEFUL)
        return sorted((e for e in standings if standings[e] < _HOPEFUL), key=standings.__getitem__)

    def _rungs(self) -> dict[int, list[RunRecord]]:
        """By stage, lowest first: all that have a result there and have not failed, best first."""
        rungs, entries = {}, [entry for entry in self.history.entries if entry.state != FAILED]
        for stage in range(1, self.history.last_stage + 1):
            if rung := [entry for entry in entries if stage in entry.results]:
                rungs[stage] = sorted(rung, key=lambda entry: -entry.results[stage].rate)
        return rungs

    def _promotion(self, entries: list[RunRecord], stage: int, allowance: float) -> Step | None:
        due = (entry for entry in entries if entry.can_train and entry.stage == stage)
        able = (entry for entry in due if self.can_finish(entry.design, stage, allowance))
        return next((Step(entry.run, stage + 1) for entry in able), None)
