"""Plays a bout: games between checkpoints and classic opponents, outside any trial."""

import numpy as np

from engines.agents import AGENTS
from engines.arena import openings, play_match
from engines.events import Emit, MatchJob, Played, Trained
from engines.games import spec_of
from engines.players import Player
from engines.stopwatch import Stopwatch


def play(bout: MatchJob, stopwatch: Stopwatch, emit: Emit) -> None:
    spec, evaluation, rng = spec_of(bout.game), bout.evaluation, np.random.default_rng(bout.seed)
    game = spec.game(evaluation.rules)

    def player(entrant: Trained | str) -> Player:
        if isinstance(entrant, str):
            return spec.classic(entrant).player(game, rng, stopwatch.pulse)
        loaded = AGENTS[entrant.agent].load(spec, entrant.parameters, entrant.weights)
        return loaded(game, evaluation, rng, stopwatch.pulse)

    starts = openings(game, evaluation.games, evaluation.opening_plies, rng)
    emit(Played(play_match(game, starts, player(bout.player), player(bout.opponent))))
