"""The agent `players`: any of a game's classic players, with its settings as parameters."""

from typing import TYPE_CHECKING

from engines.contenders import Classic
from engines.events import TrialSpec
from engines.games import spec_of
from engines.games.spec import GameSpec
from engines.protocol import Evaluation
from engines.searchers import workload
from engines.settings import Setting, Values, declared, pick
from engines.stopwatch import Pulse
from engines.workload import Load

if TYPE_CHECKING:
    from numpy.random import Generator

    from engines.agent_spec import Loaded
    from engines.arrays import Moves, States
    from engines.games.game import Game
    from engines.players import Player

PLAYER, GUEST = "player", "alphazero"
_DEFAULT = "uct"
_STEPS_AT_A_TIME = 50_000
_SECONDS_PER_BATCH = 30e-6


def groups(game: GameSpec) -> tuple[dict[str, Setting]]:
    text = "Which plays. Each reads only its own settings."
    choice = Setting(_DEFAULT, text, choices=(*game.classics, GUEST))
    return ({PLAYER: choice} | declared(*game.classics.values()),)


def load(spec: GameSpec, parameters: Values, weights: bytes) -> "Loaded":
    """Its pulse counts moves."""
    import numpy as np

    classic = _classic(spec, parameters)

    def player(game: "Game", test: Evaluation, rng: "Generator", pulse: Pulse) -> "Player":
        inner = classic.player(game, rng, pulse)
        steps = classic.steps_a_move(spec.typical_moves, spec.typical_plies(test.rules) / 2)
        size = max(1, int(_STEPS_AT_A_TIME / steps))

        def choose(states: "States") -> "Moves":
            moves = []
            for first in range(0, len(states), size):
                moves.append(inner(states[first : first + size]))
                pulse(len(moves[-1]))
            return np.concatenate(moves)

        return choose

    return player


def loads(job: TrialSpec) -> list[Load]:
    spec = spec_of(job.game)
    classic = _classic(spec, job.parameters)
    steps = classic.steps_a_move(spec.typical_moves, workload.moves_a_game(job))
    demands = {
        "steps": spec.step_seconds * steps,
        "batches": _SECONDS_PER_BATCH / job.evaluation.games,
    }
    traits = {PLAYER: classic.kind, **vars(classic)}
    return workload.loads(job, workload.Thinking("moves", 1, demands, traits, traits))


def _classic(spec: GameSpec, parameters: Values) -> Classic:
    return pick(spec.classics[str(parameters.get(PLAYER, _DEFAULT))], parameters)
