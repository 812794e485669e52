"""The registry of agents: the kinds of thing that a study can explore."""

from engines.agent_spec import AgentSpec
from engines.command.agent import COMMAND
from engines.events import CommandJob, RunJob, TrialSpec
from engines.host import Host
from engines.nets.settings import NetworkSettings
from engines.rollouts import workload as rollout_workload
from engines.rollouts.settings import BackendSettings, RolloutSettings, rollout_devices
from engines.search.settings import SearchSettings
from engines.searchers import classic
from engines.settings import declared
from engines.training import workload as training_workload
from engines.training.settings import (
    GateSettings,
    LearningSettings,
    PipelineSettings,
    SelfPlaySettings,
    StartSettings,
    processes,
)

_ALPHAZERO = AgentSpec(
    module="engines.training.trial",
    probe_module="engines.training.probe",
    loader="engines.training.trial",
    groups=lambda game: (
        game.encoding_settings,
        NetworkSettings,
        SearchSettings,
        SelfPlaySettings,
        LearningSettings,
        GateSettings,
        PipelineSettings,
        StartSettings,
        game.rule_settings,
    ),
    loads=training_workload.loads,
    free_parameters=training_workload.FREE_PARAMETERS,
    devices=lambda values_of: set(values_of("device")),
    learns=True,
    cores=processes,
    structure=lambda game: {
        name: declaration
        for name, declaration in declared(game.encoding_settings, NetworkSettings).items()
        if name not in ("dropout", "device")
    },
)

AGENTS: dict[str, AgentSpec] = {
    "alphazero": _ALPHAZERO,
    "rollouts": AgentSpec(
        module="engines.examining",
        probe_module="engines.searchers.probe",
        loader="engines.rollouts.loader",
        groups=lambda game: (RolloutSettings, *[BackendSettings] * game.has_tensor_rules),
        loads=rollout_workload.loads,
        free_parameters=frozenset(),
        devices=rollout_devices,
        learns=False,
        counts_games=True,
    ),
    "players": Host(
        module="engines.examining",
        probe_module="engines.searchers.probe",
        loader="engines.searchers.classic",
        groups=classic.groups,
        loads=classic.loads,
        free_parameters=training_workload.FREE_PARAMETERS,
        devices=lambda values_of: {"cpu"},
        learns=False,
        guest=_ALPHAZERO,
    ),
    "command": COMMAND,
}


def agent_of(job: TrialSpec) -> AgentSpec:
    return AGENTS[job.agent].given(job.program if isinstance(job, CommandJob) else None)


def assigned(job: RunJob) -> RunJob:
    return agent_of(job).assigned(job)


def cores_for(job: TrialSpec) -> int:
    return agent_of(job).cores(job.parameters)
