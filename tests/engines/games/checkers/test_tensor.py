import numpy as np
import pytest
import torch

from engines.games.checkers import CHECKERS
from tests.helpers import labelled_positions, needs_gpu

every_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
FREE = 3  # the row of the pieces that may move; loading narrows it to those that can


def assert_agree_to_the_end(game, states, device):
    """At each step, every legal move of every game must lead to the same position in both."""
    rng, device = np.random.default_rng(0), torch.device(device)
    rules, outcomes, steps = CHECKERS.tensor_game(game, device), [], 0
    games = rules.load(states)
    while len(states):
        legal, expected = rules.legal(games), game.status(states)[1]
        np.testing.assert_array_equal(legal.outcomes.cpu(), expected)
        is_live = np.isnan(expected)
        outcomes += expected[~is_live].tolist()
        _, moves, offsets = game.positions(states)
        counts = np.diff(offsets)
        assert np.array_equal(legal.counts.cpu()[is_live], counts[is_live])

        owners = np.repeat(np.arange(len(states)), counts)
        numbers = torch.from_numpy(np.arange(len(moves)) - offsets[owners]).to(device)
        parents = games[:, owners]
        theirs = rules.play(parents, rules.legal(parents), numbers)
        ours = game.play(states[owners], moves)
        differing_rows = (rules.load(ours) != theirs).any(1).nonzero().flatten().tolist()
        assert set(differing_rows) <= {FREE}

        chosen = rng.integers(offsets[:-1][is_live], offsets[1:][is_live])
        states, games, steps = ours[chosen], theirs[:, chosen], steps + len(chosen)
    return outcomes, steps


@every_device
def test_the_engines_agree_on_every_move_of_ten_thousand_random_games(device):
    game = CHECKERS.game({})
    starts = game.start(10_000, np.random.default_rng(0))
    outcomes, steps = assert_agree_to_the_end(game, starts, device)
    assert len(outcomes) == 10_000 and set(outcomes) == {-1, 0, 1} and steps > 600_000


@every_device
def test_they_agree_from_the_labelled_positions_and_under_other_draw_rules(device):
    game = CHECKERS.game({"quiet_plies": 4, "max_plies": 25})
    fens = [row["fen"] for row in labelled_positions("checkers")]
    states = np.array([game.notation.parse_position(game, fen) for fen in fens]).repeat(8, 0)
    outcomes, _ = assert_agree_to_the_end(game, states, device)
    assert 100 < outcomes.count(0) < 700
