"""Counts the work in a search player's trial, and prices it on the reference core."""

from collections.abc import Mapping
from typing import NamedTuple

from engines.events import Phase, TrialSpec
from engines.games import spec_of
from engines.settings import Values
from engines.workload import Load

_SETUP_SECONDS = 0.003
_SECONDS_PER_PLY = 200e-6  # of a batch of evaluation games


class Thinking(NamedTuple):
    """What one of the player's own moves takes. The fields are those of a Load."""

    kind: str
    units: float
    demands: Mapping[str, float]
    rate_traits: Values
    work_traits: Values


def moves_a_game(job: TrialSpec) -> float:
    """Of each side. It is also the number of plies left, on average."""
    test = job.evaluation
    return max(1, spec_of(job.game).typical_plies(test.rules) - test.opening_plies) / 2


def loads(job: TrialSpec, thinking: Thinking) -> list[Load]:
    spec, test = spec_of(job.game), job.evaluation
    moves = len(test.opponents) * test.games * moves_a_game(job)
    replying = {
        "plies": _SECONDS_PER_PLY / test.games,
        "opponents": spec.reply_seconds(test.opponents, moves_a_game(job)) / len(test.opponents),
    }
    kind, units, demands, traits, work_traits = thinking
    lengths = spec.leeway(test.rules), {**work_traits, **test.rules}
    return [
        Load(Phase.SETUP, "setup", 1, {"fixed": _SETUP_SECONDS}),
        Load(Phase.THINK, kind, moves * units, demands, traits, *lengths),
        Load(Phase.EVALUATE, "replies", moves, replying, {"games": test.games}, *lengths),
    ]
