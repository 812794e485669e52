"""Shrinks a job to a moment's work that still runs all of its code."""

from dataclasses import replace
from typing import Any

from engines.agents import AGENTS
from engines.events import Job
from engines.games import GAMES
from engines.protocol import Budget, Evaluation
from engines.settings import Setting, Values, declared

_BUDGET = Budget(seconds=10, iterations=1)


def rehearsal(job: Job) -> Job:
    """The same encoding and network, with a few short games and one iteration."""
    game, evaluation = GAMES[job.game], job.evaluation
    return replace(
        job,
        parameters={
            **job.parameters,
            **_capped(job.parameters, AGENTS[job.agent].parameters(game)),
        },
        budget=_BUDGET,
        evaluation=replace(
            evaluation,
            rules={**evaluation.rules, **_capped(evaluation.rules, declared(game.rule_settings))},
            **_capped(vars(evaluation), declared(Evaluation)),
        ),
    )


def warm_up_job(game: str, agent: str) -> Job:
    """A job that leaves everything imported and compiled, so that no trial pays for that."""
    return rehearsal(Job(game, agent, {}, 0, _BUDGET, Evaluation(), 0))


def _capped(values: Values, declarations: dict[str, Setting]) -> dict[str, Any]:
    return {
        name: min(int(values.get(name, declaration.default)), declaration.rehearsal)
        for name, declaration in declarations.items()
        if declaration.rehearsal is not None
    }
