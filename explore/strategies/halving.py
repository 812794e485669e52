"""`halving`: asynchronous successive halving (ASHA; Li et al., 2020), with a rung at each stage."""

import math
from statistics import median

from explore.store.schema import COMPLETE, FAILED
from explore.strategies.base import Strategy
from explore.strategies.history import RunRecord, Step

# A run is pruned once it is below this fraction of its rung, where it would need a long streak of
# worse runs to be promoted. The best few of a rung are always kept.
_KEPT_FRACTION = 2 / 3
_MIN_KEPT = 8


class Halving(Strategy):
    """Gives the better half of each rung twice the training, or starts a run if none is due."""

    def choose(self, allowance: float) -> Step | None:
        records, rungs = self.history.records, self._rungs()
        for stage, rung in reversed(rungs.items()):
            rates = [record.results[stage].rate for record in rung]
            rate_to_beat = rates[0] if stage == self.domain.last_stage else median(rates)
            waiting = (record for record in rung if record.stage == stage)
            if step := self.next_round(waiting, rate_to_beat, allowance):
                return step
            if step := self._promotion(rung[: len(rung) // 2], stage, allowance):
                return step
        if step := self._promotion(records, 0, allowance):  # of a run stopped before any result
            return step
        if run := self.random_run(allowance):
            return Step(run, 1)
        if any(record.step for record in records):
            return None
        # No more runs will come, so an odd one out goes up too, and one at least gets to the end.
        fraction = 1 / 2 if any(record.state == COMPLETE for record in records) else 1
        for stage, rung in reversed(rungs.items()):
            if step := self._promotion(rung[: math.ceil(fraction * len(rung))], stage, allowance):
                return step
        return None

    def promising(self) -> list[RunRecord]:
        quantiles = dict.fromkeys(super().promising(), 0.0)  # 0 is the top of a rung
        for stage, rung in self._rungs().items():
            for rank, record in enumerate(rung):
                if record.can_train and record.stage == stage:
                    quantiles[record] = rank / max(len(rung), _MIN_KEPT / _KEPT_FRACTION)
        kept = (record for record, quantile in quantiles.items() if quantile < _KEPT_FRACTION)
        return sorted(kept, key=quantiles.__getitem__)

    def _rungs(self) -> dict[int, list[RunRecord]]:
        """Returns, by rising stage, the runs that have a result there, best first."""
        records = [record for record in self.history.records if record.state != FAILED]
        rungs = {}
        for stage in range(1, self.domain.last_stage + 1):
            if rung := [record for record in records if stage in record.results]:
                rungs[stage] = sorted(rung, key=lambda record: -record.results[stage].rate)
        return rungs

    def _promotion(self, records: list[RunRecord], stage: int, allowance: float) -> Step | None:
        """Returns a step up for the first of `records` that waits at `stage` and can finish."""
        for record in records:
            is_waiting = record.can_train and record.stage == stage
            if is_waiting and self.can_finish(record.design, stage, allowance):
                return Step(record.run, stage + 1)
        return None
