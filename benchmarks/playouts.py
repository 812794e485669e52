"""Random Hive playouts from the start, beside OpenSpiel's, whose whole games also run in C++."""

from collections.abc import Iterator

import numpy as np
import pyspiel

from benchmarks.comparison import Comparison, rates
from engines.games.hive import HIVE
from engines.search.playouts import play_out

# Its default board is its fastest. A game that leaves the board ends there.
_BASE_GAME = {"uses_mosquito": False, "uses_ladybug": False, "uses_pillbug": False}


def compare() -> Iterator[Comparison]:
    game, rng = HIVE.game({}), np.random.default_rng(0)
    peer = pyspiel.load_game("hive", _BASE_GAME)
    bots = [pyspiel.make_uniform_random_bot(side, side) for side in (0, 1)]

    def open_spiel() -> int:
        states = [peer.new_initial_state() for _ in range(40)]
        for state in states:
            pyspiel.evaluate_bots(state, bots, 0)
        return sum(state.move_number() for state in states)

    ours, theirs = rates(lambda: play_out(game, game.start(1000, rng), rng)[1], open_spiel)
    yield Comparison("Random Hive moves a CPU second", ours, "OpenSpiel", theirs, least=25)
