"""The settings of a rollout player."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from engines.events import Phase
from engines.games import spec_of
from engines.games.spec import GameSpec
from engines.jobs import Evaluation, PhaseLoad, TrialSpec
from engines.player_specs import Baseline
from engines.settings import Setting, Value, Values, declared_settings, setting, settings_from
from engines.stopwatch import ProgressFn

if TYPE_CHECKING:
    from numpy.random import Generator

    from engines.arrays import Moves, States
    from engines.games.game import Game
    from engines.player_specs import PlayerFactory
    from engines.players import Player


@dataclass(frozen=True)
class RolloutSettings:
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
    """For a game whose rules are also written as tensor operations."""

    backend: str = setting(
        "compiled",
        "The engine that plays the simulated games.",
        choices=("compiled", "tensor"),
    )
    device: str = setting(
        "cpu",
        "Where the tensor engine runs. `auto` is `cuda` if there is a GPU, and else `cpu`.",
        choices=("cpu", "cuda", "auto"),
    )


def rollout_devices(values_of: Callable[[str], list[Value]]) -> set[Value]:
    """The compiled engine runs on the CPU, whatever `device` says."""
    backends = set(values_of("backend"))
    devices = set(values_of("device") if "tensor" in backends else [])
    return devices if backends == {"tensor"} else devices | {"cpu"}


# Counts the work in a search player's trial, and prices it on the reference core.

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


def baseline_loads(job: TrialSpec, thinking: Thinking) -> list[PhaseLoad]:
    spec, test = spec_of(job.game), job.evaluation
    moves = len(test.opponents) * test.games * moves_a_game(job)
    replying = {
        "plies": _SECONDS_PER_PLY / test.games,
        "opponents": spec.reply_seconds(test.opponents, moves_a_game(job)) / len(test.opponents),
    }
    kind, units, demands, traits, work_traits = thinking
    lengths = spec.length_range(test.rules), {**work_traits, **test.rules}
    return [
        PhaseLoad(Phase.SETUP, "setup", 1, {"fixed": _SETUP_SECONDS}),
        PhaseLoad(Phase.THINK, kind, moves * units, demands, traits, *lengths),
        PhaseLoad(Phase.EVALUATE, "replies", moves, replying, {"games": test.games}, *lengths),
    ]


# Counts the work in a rollout player's thinking, and prices it on the reference core.

_SECONDS_PER_COMPILED_CALL = 15e-6
_SECONDS_PER_TENSOR_STEP, _SECONDS_PER_TENSOR_GAME = 350e-6, 0.3e-6  # of a batch; of a game in it
_UNFORCED_SHARE = 0.8  # of moves


def rollout_loads(job: TrialSpec) -> list[PhaseLoad]:
    spec, test, plies = spec_of(job.game), job.evaluation, moves_a_game(job)
    rolling, chosen = (
        settings_from(RolloutSettings, job.parameters),
        settings_from(BackendSettings, job.parameters),
    )
    games = _UNFORCED_SHARE * rolling.simulated_games
    at_once = test.games * games
    batch = min(rolling.batch_size, at_once)
    demands = {"steps": plies * spec.step_seconds, "calls": _SECONDS_PER_COMPILED_CALL / batch}
    if chosen.backend == "tensor":
        # The last steps of each decision are for its longest games alone.
        calls = (plies / batch + spec.ply_range(test.rules)[1] / at_once) * _SECONDS_PER_TENSOR_STEP
        demands = {"steps": plies * _SECONDS_PER_TENSOR_GAME, "calls": calls}
    thinking = Thinking(
        kind=f"{chosen.backend} playouts",
        units=games,
        demands=demands,
        rate_traits=vars(rolling) | {"device": chosen.device},
        work_traits={"simulated_games": rolling.simulated_games},
    )
    return baseline_loads(job, thinking)


# The agent `players`: any of a game's classic players, with its settings as parameters.

PLAYER, ALPHAZERO = "player", "alphazero"
_DEFAULT = "uct"
_STEPS_AT_A_TIME = 50_000
_SECONDS_PER_BATCH = 30e-6


def players_settings(game: GameSpec) -> tuple[dict[str, Setting]]:
    text = "Which plays. Each reads only its own settings."
    choice = Setting(_DEFAULT, text, choices=(*game.baselines, ALPHAZERO))
    return ({PLAYER: choice} | declared_settings(*game.baselines.values()),)


def load(spec: GameSpec, parameters: Values, weights: bytes) -> "PlayerFactory":
    """Its pulse counts moves."""
    import numpy as np

    baseline = _classic(spec, parameters)

    def player(
        game: "Game", test: Evaluation, rng: "Generator", on_progress: ProgressFn
    ) -> "Player":
        inner = baseline.player(game, rng, on_progress)
        steps = baseline.steps_per_move(spec.typical_moves, spec.typical_plies(test.rules) / 2)
        size = max(1, int(_STEPS_AT_A_TIME / steps))

        def choose(states: "States") -> "Moves":
            moves = []
            for first in range(0, len(states), size):
                moves.append(inner(states[first : first + size]))
                on_progress(len(moves[-1]))
            return np.concatenate(moves)

        return choose

    return player


def players_loads(job: TrialSpec) -> list[PhaseLoad]:
    spec = spec_of(job.game)
    baseline = _classic(spec, job.parameters)
    steps = baseline.steps_per_move(spec.typical_moves, moves_a_game(job))
    demands = {
        "steps": spec.step_seconds * steps,
        "batches": _SECONDS_PER_BATCH / job.evaluation.games,
    }
    traits = {PLAYER: baseline.kind, **vars(baseline)}
    return baseline_loads(job, Thinking("moves", 1, demands, traits, traits))


def _classic(spec: GameSpec, parameters: Values) -> Baseline:
    return settings_from(spec.baselines[str(parameters.get(PLAYER, _DEFAULT))], parameters)
