"""Shrinks a job to a moment's work that still runs all of its code."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from engines.agents import AGENTS, resolve_job
from engines.baselines.workload import ALPHAZERO, PLAYER
from engines.games import spec_of
from engines.jobs import Budget, CommandJob, Evaluation, MatchJob, RunJob, TrialJob
from engines.player_specs import baseline_name
from engines.settings import Setting, Value, Values, declared_settings

_BUDGET = Budget(seconds=10, iterations=1)
_PROGRAM_SECONDS = 5


def smoke_job(job: RunJob) -> RunJob:
    """The same encoding and network, with a few short games and one iteration."""
    if isinstance(job, CommandJob):  # of which only the time can be cut
        seconds = min(job.budget.seconds or 0, _PROGRAM_SECONDS)
        patient = replace(job.program, patience_seconds=job.budget.seconds or 0)
        return replace(job, budget=replace(job.budget, seconds=seconds), program=patient)
    caps = _capped(job.parameters, AGENTS[job.agent].parameters(spec_of(job.game)))
    evaluation = _shortened(job.evaluation, job.game)
    return replace(
        job, parameters={**job.parameters, **caps}, budget=_BUDGET, evaluation=evaluation
    )


def smoke_match_job(bout: MatchJob) -> MatchJob:
    opponent = bout.opponent
    if isinstance(opponent, str):
        opponent = _eased(opponent, bout.game)
    return replace(bout, evaluation=_shortened(bout.evaluation, bout.game), opponent=opponent)


def warm_up_jobs(
    game: str, agent: str, choices: Mapping[str, Sequence[Value]], evaluation: Evaluation
) -> list[RunJob]:
    """Jobs that leave everything imported and compiled, so that no trial pays for that.

    Between them they take each of `choices`: the settings that choose code. Sizes are defaults.
    """
    designs = [
        {name: values[turn % len(values)] for name, values in choices.items()}
        for turn in range(max(map(len, choices.values()), default=1))
    ]
    if ALPHAZERO in choices.get(PLAYER, ()):  # the other choices are all its own
        turns = max(len(values) for name, values in choices.items() if name != PLAYER)
        designs += [design | {PLAYER: ALPHAZERO} for design in designs[:turns]]
    jobs = (TrialJob(game, agent, design, 0, _BUDGET, evaluation, 0) for design in designs)
    return [smoke_job(resolve_job(job)) for job in jobs]


def _shortened(evaluation: Evaluation, game: str) -> Evaluation:
    rules = _capped(evaluation.rules, declared_settings(spec_of(game).rule_settings))
    return replace(
        evaluation,
        rules={**evaluation.rules, **rules},
        opponents=tuple(dict.fromkeys(_eased(name, game) for name in evaluation.opponents)),
        **_capped(vars(evaluation), declared_settings(Evaluation)),
    )


def _eased(opponent: str, game: str) -> str:
    baseline = spec_of(game).baseline(opponent)
    return baseline_name(replace(baseline, **_capped(vars(baseline), declared_settings(baseline))))


def _capped(values: Values, declarations: dict[str, Setting]) -> dict[str, Any]:
    return {
        name: min(int(values.get(name, declaration.default)), declaration.smoke_limit)
        for name, declaration in declarations.items()
        if declaration.smoke_limit is not None
    }
