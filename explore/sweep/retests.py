"""The programme of a strategy's later looks: more of a checkpoint's games, charged to its trial."""

from collections import Counter
from dataclasses import dataclass

from engines.events import Checkpoint, Ended, Finding, Span
from explore.errors import InputError
from explore.store.recorder import Recorder
from explore.store.trials import MOST_LOSSES, Trial
from explore.sweep.campaign import Campaign
from explore.sweep.caps import Spend
from explore.sweep.programme import Submit
from explore.sweep.progress import Display
from measure.ledger import Account


class Retests:
    def __init__(self, campaign: Campaign, recorder: Recorder, display: Display) -> None:
        self.campaign, self.recorder, self._display = campaign, recorder, display
        self._losses = Counter[int]()

    def has_more(self) -> bool:
        while (step := self.campaign.step) and step.look:
            try:
                self._next = self.campaign.evaluation_job(step)
                return True
            except InputError as error:  # weights may be deleted to save room
                self.fail(self.recorder.trials[self.campaign.take().key], str(error))
        return False

    def wants(self, most: int) -> int:
        return self.campaign.waiting(most)

    def fits(self, seconds: float) -> bool:
        return seconds > 0

    def start(self, submit: Submit) -> "_Retest":
        submit(self._next)
        return _Retest(self, self.recorder.trials[self.campaign.take().key])

    def show(self, spend: Spend, seconds_left: float) -> None:
        pass

    def lose(self, trial: Trial, reason: str) -> None:
        self._losses[trial.number] += 1
        if self._losses[trial.number] < MOST_LOSSES:
            self.campaign.put_back(trial.run)
        else:
            self.fail(trial, reason)

    def fail(self, trial: Trial, failure: str) -> None:
        self._display.say(f"trial {trial.number} could not play more games: {failure}")
        self.campaign.end_looks(trial.run)


@dataclass
class _Retest:
    programme: Retests
    trial: Trial

    def account(self, span: Span) -> Account:
        return Account(span.phase.value, self.trial.number, self.trial.attempt, span.checkpoint)

    def record(self, event: Finding) -> None:
        if isinstance(event, Checkpoint):
            self.programme.recorder.add_games(self.trial, event)

    def end(self, ending: Ended) -> None:
        if ending.failure:
            self.programme.fail(self.trial, ending.failure)
        else:
            self.programme.campaign.finish(self.trial.run, None)

    def lose(self, reason: str) -> None:
        self.programme.lose(self.trial, reason)

    def pause(self) -> None:
        pass
