"""The agents that learn nothing, `rollouts` and `players`: their settings, and their work.

A trial of one of these only plays its evaluation games, and its own moves are its cost. Their
players and their probe are in `players`. Seconds here are those of the reference core.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from engines.events import Phase
from engines.games import spec_of
from engines.games.spec import GameSpec
from engines.jobs import PhaseLoad, TrialSpec
from engines.player_specs import Baseline
from engines.settings import Setting, Values, declared_settings, setting, settings_from

PLAYER = "player"  # the parameter of `agent: players` that picks a baseline
ALPHAZERO = "alphazero"  # its value for a trained player, which is also that agent's name
_DEFAULT_PLAYER = "uct"

_SETUP_SECONDS = 0.003
_SECONDS_PER_PLY = 200e-6  # of a batch of evaluation games
_SECONDS_PER_PLAYER_CALL = 30e-6
_SECONDS_PER_COMPILED_CALL = 15e-6
_SECONDS_PER_TENSOR_STEP, _SECONDS_PER_TENSOR_GAME = 350e-6, 0.3e-6  # of a batch; of a game in it
_UNFORCED_SHARE = 0.8  # of moves; a forced move needs no rollouts


@dataclass(frozen=True)
class RolloutSettings:
    """The parameters of `agent: rollouts`."""

    simulated_games: int = setting(
        100,
        "Random games for each decision, shared evenly among the legal moves.",
        low=1,
        high=1_000_000,
        smoke_limit=4,
    )
    batch_size: int = setting(
        5000, "The most games that one call of the engine advances.", low=1, high=1_000_000
    )


@dataclass(frozen=True)
class BackendSettings:
    """More parameters of `agent: rollouts`, in a game whose rules are also tensor operations."""

    backend: str = setting(
        "compiled", "The engine that plays the simulated games.", choices=("compiled", "tensor")
    )
    device: str = setting(
        "cpu",
        "Where the tensor engine runs. `auto` is `cuda` if there is a GPU, and else `cpu`.",
        choices=("cpu", "cuda", "auto"),
        unread_if={"backend": ("compiled",)},
    )


def player_settings(game: GameSpec) -> dict[str, Setting]:
    """Returns the parameters of `agent: players`: `player`, and every baseline's settings."""
    text = "Which plays. Each reads only its own settings."
    choice = Setting(_DEFAULT_PLAYER, text, choices=(*game.baselines, ALPHAZERO))
    return {PLAYER: choice} | declared_settings(*game.baselines.values())


def chosen_baseline(game: GameSpec, parameters: Values) -> Baseline:
    """Returns the baseline that the `parameters` of an `agent: players` design describe."""
    return settings_from(game.baselines[str(parameters.get(PLAYER, _DEFAULT_PLAYER))], parameters)


def player_loads(job: TrialSpec) -> list[PhaseLoad]:
    """Returns the work in each phase of an `agent: players` trial. THINK counts its moves."""
    spec = spec_of(job.game)
    baseline = chosen_baseline(spec, job.parameters)
    steps = baseline.steps_per_move(spec.typical_moves, _moves_per_game(job))
    demands = {
        "steps": spec.step_seconds * steps,
        "batches": _SECONDS_PER_PLAYER_CALL / job.evaluation.games,
    }
    traits = {PLAYER: baseline.kind, **vars(baseline)}
    return _loads(job, "moves", 1, demands, traits, traits)


def rollout_loads(job: TrialSpec) -> list[PhaseLoad]:
    """Returns the work in each phase of an `agent: rollouts` trial. THINK counts its rollouts."""
    spec, plies = spec_of(job.game), _moves_per_game(job)
    settings = settings_from(RolloutSettings, job.parameters)
    engine = settings_from(BackendSettings, job.parameters)
    rollouts_per_move = _UNFORCED_SHARE * settings.simulated_games
    pooled = job.evaluation.games * rollouts_per_move  # all the games' rollouts run together
    batch = min(settings.batch_size, pooled)
    demands = {"steps": plies * spec.step_seconds, "calls": _SECONDS_PER_COMPILED_CALL / batch}
    if engine.backend == "tensor":
        # The last steps of each decision are for its longest rollouts alone.
        longest = spec.ply_range(job.evaluation.rules)[1]
        calls = (plies / batch + longest / pooled) * _SECONDS_PER_TENSOR_STEP
        demands = {"steps": plies * _SECONDS_PER_TENSOR_GAME, "calls": calls}
    rate_traits = vars(settings) | {"device": engine.device}
    work_traits = {"simulated_games": settings.simulated_games}
    kind = f"{engine.backend} playouts"
    return _loads(job, kind, rollouts_per_move, demands, rate_traits, work_traits)


def _moves_per_game(job: TrialSpec) -> float:
    """Returns each side's moves in an evaluation game, which is also the mean of the plies left."""
    evaluation = job.evaluation
    return max(1, spec_of(job.game).typical_plies(evaluation.rules) - evaluation.opening_plies) / 2


def _loads(
    job: TrialSpec,
    kind: str,
    units_per_move: float,
    demands: Mapping[str, float],
    rate_traits: Values,
    work_traits: Values,
) -> list[PhaseLoad]:
    """Returns a trial's loads. The arguments after `job` describe its THINK, as in PhaseLoad."""
    spec, evaluation, moves_per_game = spec_of(job.game), job.evaluation, _moves_per_game(job)
    opponents, games = evaluation.opponents, evaluation.games
    moves = len(opponents) * games * moves_per_game
    reply_demands = {
        "plies": _SECONDS_PER_PLY / games,
        "opponents": spec.reply_seconds(opponents, moves_per_game) / len(opponents),
    }
    lengths = spec.length_range(evaluation.rules), {**work_traits, **evaluation.rules}
    return [
        PhaseLoad(Phase.SETUP, "setup", 1, {"fixed": _SETUP_SECONDS}),
        PhaseLoad(Phase.THINK, kind, moves * units_per_move, demands, rate_traits, *lengths),
        PhaseLoad(Phase.EVALUATE, "replies", moves, reply_demands, {"games": games}, *lengths),
    ]
