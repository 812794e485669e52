"""The match that a new model must win to replace the old."""

import numpy as np

from engines.arena import openings, play_match
from engines.events import Tally
from engines.games.game import Game
from engines.nets.model import Model
from engines.players import SearchPlayer
from engines.search.guided import guided_search
from engines.search.settings import SearchSettings
from engines.settings import Values, pick
from engines.stopwatch import Pulse
from engines.training.settings import GateSettings


def score_against(
    challenger: Model,
    incumbent: Model,
    game: Game,
    parameters: Values,
    rng: np.random.Generator,
    pulse: Pulse,
) -> float:
    gate = pick(GateSettings, parameters)
    trees = min(gate.gate_games, incumbent.device.games_at_once)
    search = guided_search(game, pick(SearchSettings, parameters), trees=trees)
    starts = openings(game, gate.gate_games, gate.opening_plies, rng)
    players = (SearchPlayer(search, model.evaluator(pulse)) for model in (challenger, incumbent))
    return Tally.of(*play_match(game, starts, *players)).score
