"""What a study knows of a program before it runs."""

from dataclasses import dataclass, replace

from engines.agent_spec import AgentSpec
from engines.command.program import BUDGET_SECONDS, Program
from engines.events import CommandJob, Phase, RunJob, TrialSpec
from engines.games.shape import GridShape
from engines.games.spec import GameSpec
from engines.settings import NoSettings, Value
from engines.workload import Load

WHOLE = 1000  # a trial's work
_SETUP_SECONDS = 0.01
_SEEDS = 2**31  # which any library takes

# The program has the rules. All that is known here is their name.
_UNSEEN = GameSpec(
    package="",
    rules_version=0,
    sides=("First", "Second"),
    rule_settings=NoSettings,
    encoding_settings=NoSettings,
    shape=lambda values: GridShape(0, 0, 0, 0, 0),
    typical_plies=lambda values: 1,
    ply_range=lambda values: (1, 1),
    typical_moves=1,
    step_seconds=0,
)


def _loads(job: TrialSpec) -> list[Load]:
    """Nothing can be counted, so the time is regressed on the parameters.

    The model follows a number by its doublings from 1, so a smaller one counts as a choice.
    """
    assert isinstance(job, CommandJob) and job.budget.seconds
    is_told = BUDGET_SECONDS in job.program.placeholders  # else it may run until it is stopped
    seconds = job.budget.seconds + (0 if is_told else job.program.grace_seconds)
    traits: dict[str, Value] = {}
    for name, value in job.parameters.items():
        if isinstance(value, bool | str) or abs(value) < 1:
            traits[f"{name} is"] = str(value)
        else:
            traits[name] = value
    demands = {"program": job.program.needs.cores * seconds / WHOLE}
    return [
        Load(Phase.SETUP, "setup", 1, {"fixed": _SETUP_SECONDS}),
        Load(Phase.TRAIN, "program", WHOLE, demands, traits, is_budgeted=True),
    ]


@dataclass(frozen=True)
class _Command(AgentSpec):
    def given(self, program: Program | None) -> AgentSpec:
        if program is None:
            return self
        return replace(
            self,
            groups=lambda game: (dict(program.parameters),),
            devices=lambda values_of: {"cuda" if program.needs.gpu else "cpu"},
            cores=lambda values: program.needs.cores,
            can_resume=program.can_resume,
            overrun_seconds=program.grace_seconds,
        )

    def rules_of(self, game: str) -> GameSpec:
        return _UNSEEN

    def assigned(self, job: RunJob) -> RunJob:
        """Its one iteration is the program's run, which may end before the time does."""
        return replace(job, seed=job.seed % _SEEDS, budget=replace(job.budget, iterations=1))


COMMAND = _Command(
    module="engines.command.trial",
    probe_module=None,
    loader=None,
    groups=lambda game: (),
    loads=_loads,
    free_parameters=frozenset(),
    devices=lambda values_of: {"cpu"},
    learns=True,
)
