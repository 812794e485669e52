"""Random Hive playouts from the start, beside OpenSpiel's, whose rollouts run wholly in C++."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np
import pyspiel

from benchmarks.comparison import Comparison, rates
from engines.games.hive import HIVE
from engines.search.playouts import play_out

# Its default board is its fastest. A game that leaves the board ends there.
_BASE_GAME = {"uses_mosquito": False, "uses_ladybug": False, "uses_pillbug": False}
_SAMPLED_GAMES, _ROLLOUTS = 2000, 200


def compare() -> Iterator[Comparison]:
    game, rng = HIVE.game({}), np.random.default_rng(0)
    peer = pyspiel.load_game("hive", _BASE_GAME)
    bots = [pyspiel.make_uniform_random_bot(side, side) for side in (0, 1)]
    games = [peer.new_initial_state() for _ in range(_SAMPLED_GAMES)]
    for state in games:
        pyspiel.evaluate_bots(state, bots, 0)
    plies = fmean(state.move_number() for state in games)  # its rollouts do not say

    rollouts = pyspiel.RandomRolloutEvaluator(_ROLLOUTS, 0)
    search = pyspiel.MCTSBot(peer, rollouts, 1.4, 1, 100, False, 0, False)  # one simulation

    def open_spiel() -> int:
        search.mcts_search(peer.new_initial_state())
        return round(_ROLLOUTS * plies)

    ours, theirs = rates(lambda: play_out(game, game.start(1000, rng), rng)[1], open_spiel)
    yield Comparison("Random Hive moves a CPU second", ours, "OpenSpiel", theirs, least=25)
