"""Shrinks jobs to a moment's work that still runs all of their code, for `--smoke` and warm-up."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from engines.agents import AGENTS, resolve_job
from engines.baselines import ALPHAZERO, PLAYER
from engines.games import spec_of
from engines.jobs import Budget, CommandJob, Evaluation, MatchJob, RunJob, TrialJob
from engines.nets import INFERENCE
from engines.player_specs import baseline_name
from engines.settings import Setting, Value, Values, declared_settings

_BUDGET = Budget(seconds=10, iterations=1)
_PROGRAM_SECONDS = 5


def smoke_job(job: RunJob) -> RunJob:
    """Returns `job` with the same encoding and network, but one iteration of a few short games.

    An external program only gets less time, and may take its real budget over its first result.
    """
    if isinstance(job, CommandJob):
        seconds = job.budget.seconds or 0
        budget = replace(job.budget, seconds=min(seconds, _PROGRAM_SECONDS))
        return replace(job, budget=budget, program=replace(job.program, patience_seconds=seconds))
    limited = _limited(job.parameters, AGENTS[job.agent].parameters(spec_of(job.game)))
    evaluation = _smoke_evaluation(job.evaluation, job.game)
    parameters = {**job.parameters, **limited}
    return replace(job, parameters=parameters, budget=_BUDGET, evaluation=evaluation)


def smoke_match_job(job: MatchJob) -> MatchJob:
    """Returns `job` with a few short games, and little search by a network or the opponent."""
    opponent = job.opponent
    if isinstance(opponent, str):
        opponent = _smoke_baseline(opponent, job.game)
    return replace(job, evaluation=_smoke_evaluation(job.evaluation, job.game), opponent=opponent)


def warm_up_jobs(
    game: str, agent: str, choices: Mapping[str, Sequence[Value]], evaluation: Evaluation
) -> list[RunJob]:
    """Returns tiny jobs that import and compile all of a space's code, so that no trial pays.

    `choices` has the values of each parameter that selects code. Every value is in some job, and
    all other parameters have their defaults. `game`, `agent` and `evaluation` are the space's.
    """
    designs = [
        {name: values[index % len(values)] for name, values in choices.items()}
        for index in range(max(map(len, choices.values()), default=1))
    ]
    if ALPHAZERO in choices.get(PLAYER, ()):  # then all the other choices are AlphaZero's
        count = max(len(values) for name, values in choices.items() if name != PLAYER)
        designs += [design | {PLAYER: ALPHAZERO} for design in designs[:count]]
    # A search's loop is compiled for each kind of network, and a user's game for each choice of its
    # own parameters, so these meet every other choice.
    spec = spec_of(game)
    for name in sorted({"search", INFERENCE, *spec.own_rules, *spec.own_features} & choices.keys()):
        designs = [design | {name: value} for design in designs for value in choices[name]]
    jobs: list[RunJob] = []
    for design in {tuple(design.items()): design for design in designs}.values():
        # A tiny network need not fit the evaluation's own rules, so it is tested under its own.
        rules = {**evaluation.rules, **{k: design[k] for k in spec.own_rules if k in design}}
        job = TrialJob(game, agent, design, 0, _BUDGET, replace(evaluation, rules=rules), 0)
        jobs.append(smoke_job(resolve_job(job)))
    return jobs


def _smoke_evaluation(evaluation: Evaluation, game: str) -> Evaluation:
    rules = _limited(evaluation.rules, declared_settings(spec_of(game).rule_settings))
    opponents = (_smoke_baseline(name, game) for name in evaluation.opponents)
    return replace(
        evaluation,
        rules={**evaluation.rules, **rules},
        opponents=tuple(dict.fromkeys(opponents)),
        **_limited(vars(evaluation), declared_settings(Evaluation)),
    )


def _smoke_baseline(name: str, game: str) -> str:
    baseline = spec_of(game).baseline(name)
    return baseline_name(replace(baseline, **_limited(vars(baseline), declared_settings(baseline))))


def _limited(values: Values, settings: dict[str, Setting]) -> dict[str, Any]:
    """Returns the value of each setting that has a smoke limit, cut down to that limit."""
    return {
        name: min(int(values.get(name, setting.default)), setting.smoke_limit)
        for name, setting in settings.items()
        if setting.smoke_limit is not None
    }
