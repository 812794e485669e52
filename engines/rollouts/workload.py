"""Counts the work in a rollout player's trial, and prices it on the reference core."""

from engines.contenders import named
from engines.events import Job, Phase
from engines.games import GAMES
from engines.rollouts.settings import BackendSettings, RolloutSettings
from engines.settings import Values, pick
from engines.workload import Load

_SETUP_SECONDS = 0.003
_SECONDS_PER_PLY = 200e-6  # of a batch of evaluation games
_SECONDS_PER_COMPILED_CALL = 15e-6
_SECONDS_PER_TENSOR_STEP, _SECONDS_PER_TENSOR_GAME = 350e-6, 0.3e-6  # of a batch; of a game in it
_UNFORCED_SHARE = 0.8  # of moves


def loads(job: Job) -> list[Load]:
    spec, test = GAMES[job.game], job.evaluation
    rolling, chosen = pick(RolloutSettings, job.parameters), pick(BackendSettings, job.parameters)
    plies, (quickest, longest) = spec.typical_plies(test.rules), spec.ply_range(test.rules)
    own_moves = max(1, plies - test.opening_plies) / 2  # in a game; and the plies left, on average
    moves = len(test.opponents) * test.games * own_moves
    at_once = _UNFORCED_SHARE * test.games * rolling.simulated_games
    batch = min(rolling.batch_size, at_once)
    thinking = {"steps": own_moves * spec.step_seconds, "calls": _SECONDS_PER_COMPILED_CALL / batch}
    if chosen.backend == "tensor":
        # The last steps of each decision are for its longest games alone.
        calls = (own_moves / batch + longest / at_once) * _SECONDS_PER_TENSOR_STEP
        thinking = {"steps": own_moves * _SECONDS_PER_TENSOR_GAME, "calls": calls}
    steps = sum(named(name).steps_a_move(spec.typical_moves, own_moves) for name in test.opponents)
    replying = {
        "plies": _SECONDS_PER_PLY / test.games,
        "opponents": spec.step_seconds * steps / len(test.opponents),
    }

    def load(
        phase: Phase, kind: str, units: float, demands: dict[str, float], traits: Values
    ) -> Load:
        lengths = {"simulated_games": rolling.simulated_games, **test.rules}
        return Load(
            phase, kind, units, demands, traits, (quickest / plies, longest / plies), lengths
        )

    games = _UNFORCED_SHARE * moves * rolling.simulated_games
    traits = vars(rolling) | {"device": chosen.device}
    return [
        Load(Phase.SETUP, "setup", 1, {"fixed": _SETUP_SECONDS}),
        load(Phase.THINK, f"{chosen.backend} playouts", games, thinking, traits),
        load(Phase.EVALUATE, "replies", moves, replying, {"games": test.games}),
    ]
