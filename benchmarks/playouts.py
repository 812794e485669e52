"""Times random playouts from the start, beside OpenSpiel's, whose rollouts run wholly in C++.

In checkers both count each hop of a multi-jump as a move.
"""

from collections.abc import Iterator
from statistics import fmean

import numpy as np
import pyspiel

from benchmarks.comparison import Comparison, measure_rates
from engines.games import GAMES
from engines.search.uct import play_out

# OpenSpiel's default Hive board is its fastest. A game that leaves the board ends there.
_BASE_HIVE = {"uses_mosquito": False, "uses_ladybug": False, "uses_pillbug": False}
_SAMPLED_GAMES = 2000


def compare() -> Iterator[Comparison]:
    """Yields the moves a CPU second in Hive and in checkers, each beside OpenSpiel's."""
    yield _compare("hive", _BASE_HIVE, our_games=1000, their_games=200)
    yield _compare("checkers", {}, our_games=50_000, their_games=2000)


def _compare(name: str, options: dict[str, bool], our_games: int, their_games: int) -> Comparison:
    game, rng = GAMES[name].game({}), np.random.default_rng(0)
    peer = pyspiel.load_game(name, options)
    bots = [pyspiel.make_uniform_random_bot(side, side) for side in (0, 1)]
    games = [peer.new_initial_state() for _ in range(_SAMPLED_GAMES)]
    for state in games:
        pyspiel.evaluate_bots(state, bots, 0)
    plies = fmean(state.move_number() for state in games)  # its rollouts report no length

    rollouts = pyspiel.RandomRolloutEvaluator(their_games, 0)
    search = pyspiel.MCTSBot(peer, rollouts, 1.4, 1, 100, False, 0, False)  # one simulation

    def open_spiel() -> int:
        search.mcts_search(peer.new_initial_state())
        return round(their_games * plies)

    ours, theirs = measure_rates(
        lambda: play_out(game, game.start(our_games, rng), rng)[1], open_spiel
    )
    return Comparison(f"Random {name} moves a CPU second", ours, "OpenSpiel", theirs, min_ratio=25)
