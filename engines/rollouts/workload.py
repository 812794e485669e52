"""Counts the work in a rollout player's thinking, and prices it on the reference core."""

from engines.events import TrialSpec
from engines.games import spec_of
from engines.rollouts.settings import BackendSettings, RolloutSettings
from engines.searchers import workload
from engines.settings import pick
from engines.workload import Load

_SECONDS_PER_COMPILED_CALL = 15e-6
_SECONDS_PER_TENSOR_STEP, _SECONDS_PER_TENSOR_GAME = 350e-6, 0.3e-6  # of a batch; of a game in it
_UNFORCED_SHARE = 0.8  # of moves


def loads(job: TrialSpec) -> list[Load]:
    spec, test, plies = spec_of(job.game), job.evaluation, workload.moves_a_game(job)
    rolling, chosen = pick(RolloutSettings, job.parameters), pick(BackendSettings, job.parameters)
    games = _UNFORCED_SHARE * rolling.simulated_games
    at_once = test.games * games
    batch = min(rolling.batch_size, at_once)
    demands = {"steps": plies * spec.step_seconds, "calls": _SECONDS_PER_COMPILED_CALL / batch}
    if chosen.backend == "tensor":
        # The last steps of each decision are for its longest games alone.
        calls = (plies / batch + spec.ply_range(test.rules)[1] / at_once) * _SECONDS_PER_TENSOR_STEP
        demands = {"steps": plies * _SECONDS_PER_TENSOR_GAME, "calls": calls}
    thinking = workload.Thinking(
        kind=f"{chosen.backend} playouts",
        units=games,
        demands=demands,
        rate_traits=vars(rolling) | {"device": chosen.device},
        work_traits={"simulated_games": rolling.simulated_games},
    )
    return workload.loads(job, thinking)
