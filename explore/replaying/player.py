"""Takes a strategy's steps in a recording, and shows it only what they have paid for."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engines.settings import Values
from explore.replaying.recording import Frame, Recording, Tape
from explore.store.schema import COMPLETE, FAILED, PAUSED
from explore.strategies import strategy_named
from explore.strategies.history import Entry, History, Result, Step

_SLACK = 1 + 1e-9  # so that rounding does not deny the whole study to a spend of 1


class Outcome(NamedTuple):
    pick: Values | None  # None if no run was completed
    spent: float  # of what the strategy could have seen
    strength: float | None  # the pick's, by the judging seeds
    started: int
    complete: int


def replayed(
    recording: Recording, strategy: str, spend: float, seed: int, *, hold_out: bool = False
) -> Outcome:
    """Seeds and games come in random order. With `hold_out`, a seed of each design only judges."""
    rng = np.random.default_rng([seed, 1])
    tapes = [[own[i] for i in rng.permutation(len(own))] for own in recording.tapes]
    judges = [own[-1:] for own in tapes] if hold_out else tapes
    seen = Recording(recording.designs, [own[: len(own) - hold_out] for own in tapes])
    player = Player(seen, strategy, seed, rng)
    spent = player.play(spend * seen.cost * _SLACK) / seen.cost
    pick, entries = player.strategy.pick(), player.history.entries
    design = pick and player.history.designs[pick.design]
    return Outcome(
        pick=design,
        spent=min(spent, spend),
        strength=None if design is None else strength(judges[recording.number(design)]),
        started=len(entries),
        complete=sum(entry.state == COMPLETE for entry in entries),
    )


def strength(tapes: Sequence[Tape]) -> float:
    return sum(tape.last.points / tape.last.games for tape in tapes) / len(tapes)


class Player:
    def __init__(
        self, recording: Recording, strategy: str, seed: int, rng: np.random.Generator
    ) -> None:
        self._recording, self._rng = recording, rng
        self.history = History(recording)
        self.strategy = strategy_named(strategy, self.history, seed)
        self._trained: dict[Entry, float] = {}  # the cost of each run's training so far

    def play(self, cap: float) -> float:
        """Returns the spend. As in a live sweep, a step that the cap cuts short shows nothing."""
        spent = 0.0
        while step := self.strategy.choose(cap - spent):
            if not (cost := self.take(step, cap - spent)) <= cap - spent:
                return cap
            spent += cost
            self.strategy.prune(workers=1)
        return spent

    def take(self, step: Step, allowance: float = math.inf) -> float:
        """Returns its cost."""
        entry = self.history.entry(step.run)
        tape = self._recording.tapes[self._recording.number(step.run.design)][step.run.repeat]
        stages, state, trained = [step.stage], entry.state, self._trained.get(entry, 0)
        if not step.look:
            assert entry.can_train, "no run is done twice"
            stages, state, trained = self._training(entry, tape, step.stage)
        results = {k: self._look(tape.frames[k], entry.results.get(k)) for k in stages}
        testing = sum(
            (result.games - (entry.results[k].games if step.look else 0))
            * (tape.frames[k].testing / tape.frames[k].games)
            for k, result in results.items()
        )
        if (cost := trained - self._trained.get(entry, 0) + testing) <= allowance:
            self._trained[entry], entry.state = trained, state
            entry.results, entry.testing = {**entry.results, **results}, entry.testing + testing
            entry.training = tape.frames[entry.stage].training if entry.results else 0
        return cost

    def _training(self, entry: Entry, tape: Tape, wanted: int) -> tuple[list[int], str, float]:
        """The stages that it passes, the state that it ends in, and all its training's cost."""
        ahead = [stage for stage in tape.frames if stage not in entry.results]
        stop = min((stage for stage in ahead if stage >= wanted), default=None)
        if stop is None:
            return ahead, FAILED, tape.cost - sum(f.testing for f in tape.frames.values())
        passed = [stage for stage in ahead if stage <= stop]
        if stop == self.history.last_stage and not tape.has_failed:
            return passed, COMPLETE, tape.last.training
        most = max(frame.training for frame in tape.frames.values())
        return passed, PAUSED, min(most, tape.frames[stop].training + tape.overrun)

    def _look(self, frame: Frame, before: Result | None) -> Result:
        """Draws the next games from those that are left, without replacement."""
        looks, (points, played, halves, look) = self._recording.looks, before or Result(0, 0, 0, 0)
        if look + 1 == len(looks) or looks[look] >= frame.games:
            return Result(frame.points, frame.games, frame.halves, len(looks))
        draws = frame.halves - halves
        wins = min(round(frame.points - points - draws / 2), frame.games - played - draws)
        left = [wins, draws, frame.games - played - wins - draws]
        won, drawn, _ = self._rng.multivariate_hypergeometric(left, looks[look] - played).tolist()
        return Result(points + won + drawn / 2, looks[look], halves + drawn, look + 1)
