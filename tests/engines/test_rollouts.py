import numpy as np
import pytest

from engines.arena import play_games, random_openings
from engines.baselines.players import compiled_simulator, make_simulator, rollout_player
from engines.events import GameCounts
from engines.games.checkers import CHECKERS
from engines.players import random_player
from engines.stopwatch import no_progress
from tests.engines.toy_game import piles, sticks
from tests.helpers import children, needs_gpu

every_engine = pytest.mark.parametrize(
    "engine",
    [
        pytest.param({"backend": "compiled"}, id="compiled"),
        pytest.param({"backend": "tensor"}, id="tensor"),
        pytest.param({"backend": "tensor", "device": "cuda"}, id="cuda", marks=needs_gpu),
    ],
)


def exact_mean(game, state):
    """Of uniformly random play, for side 0."""
    (outcome,) = game.status(state[None])[1]
    if not np.isnan(outcome):
        return outcome
    return np.mean([exact_mean(game, child) for child in children(game, state)])


@every_engine
@pytest.mark.parametrize("batch_size", [300, 100_000])
def test_simulated_games_have_the_mean_that_enumeration_gives(engine, batch_size):
    game, done = CHECKERS.game({"max_plies": 7}), []
    fens = ["B:W18:B9,10", "W:W18,19:BK10", "W:W22,23:B14", "B:W5:B", "B:W15:BK6"]
    states = np.array([game.notation.parse_position(game, fen) for fen in fens])
    counts, rng = np.array([4000, 4000, 4000, 7, 0]), np.random.default_rng(0)
    simulate = make_simulator(CHECKERS, game, engine | {"batch_size": batch_size}, rng, done.append)
    totals, exact = simulate(states, counts), [exact_mean(game, state) for state in states[:3]]
    assert totals[:3] / counts[:3] == pytest.approx(exact, abs=4 / 4000**0.5)
    assert min(exact) < -0.2 and max(exact) > 0.2
    assert totals[3:].tolist() == [-7, 0]
    assert sum(done) == counts.sum() and max(done) <= batch_size


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(("again", "pile", "best"), [(False, 4, 1), (False, 2, 2), (True, 3, 2)])
def test_it_takes_the_move_that_random_games_favour(side, again, pile, best):
    game, rng = sticks(again=again), np.random.default_rng(0)
    states = piles(*[pile] * 10, side=side)
    means = [(1 - 2 * side) * exact_mean(game, child) for child in children(game, states[0])]
    player = rollout_player(game, compiled_simulator(game, 64, rng, no_progress), 400, rng)
    assert np.argmax(means) + 1 == best
    assert set(player(states)) == {best}


@pytest.mark.parametrize("games", [3, 100])
def test_a_decision_gets_just_its_games_evenly_and_a_forced_move_none(games):
    game, rng, asked = CHECKERS.game({}), np.random.default_rng(0), []

    def all_lost(states, counts):
        asked.append(counts)
        return -counts

    start, forced = (game.notation.parse_position(game, f) for f in ("B:W21-32:B1-12", "B:W6:B1"))
    moves = rollout_player(game, all_lost, games, rng)(np.array([*[start] * 50, forced]))
    shares = asked[0][:-1].reshape(50, 7)
    assert set(shares.sum(1)) == {games} and np.ptp(shares) == 1 and asked[0][-1] == 0
    assert np.all(shares.max(0) > shares.min(0))  # no move is always the one left short
    legal = game.positions(start[None]).moves.tolist()
    assert all(row[legal.index(move)] for row, move in zip(shares, moves, strict=False))


def test_it_beats_random_at_checkers_on_both_sides():
    game, rng = CHECKERS.game({}), np.random.default_rng(0)
    player = rollout_player(game, compiled_simulator(game, 500, rng, no_progress), 64, rng)
    sides = play_games(game, random_openings(game, 60, 2, rng), player, random_player(game, rng))
    assert min(GameCounts.of(side).score for side in sides) > 0.85
