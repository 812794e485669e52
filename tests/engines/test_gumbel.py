"""Gumbel search against the paper's formulas, written out plainly."""

import numpy as np
import pytest
from scipy.special import softmax

from engines import ragged
from engines.games.hive import HIVE
from engines.search import SearchSettings
from engines.search.guided import GumbelSearch, halving_schedule
from tests.engines.toy_game import know_nothing, piles, sticks
from tests.helpers import children, random_game


def arbitrary_evaluator(positions):
    """Priors and values that are arbitrary, but the same whenever a position comes up."""
    priors, values = [], []
    for state, count in zip(positions.states, np.diff(positions.offsets), strict=True):
        rng = np.random.default_rng(state.astype(np.uint32))
        priors.append(softmax(2 * rng.normal(size=count)))
        values.append(rng.uniform(-1, 1))
    return np.concatenate(priors, dtype=np.float32), np.float32(values)


class Node:
    def __init__(self, game, state):
        (side,), (self.outcome,) = game.status(state[None])
        self.game, self.state, self.sign, self.tried = game, state, 1 - 2 * side, {}
        self.returns = [self.outcome]
        if np.isnan(self.outcome):
            priors, (value,) = arbitrary_evaluator(game.positions(state[None]))
            self.priors, self.returns = priors.astype(float), [self.sign * float(value)]

    def visits(self):
        moves = range(len(self.priors))
        return np.array([len(self.tried[m].returns) if m in self.tried else 0 for m in moves])

    def logits(self):
        """logits + σ(completed Q)."""
        visits, moves = self.visits(), list(self.tried)
        found = [self.sign * np.mean(self.tried[move].returns) for move in moves]
        mean = np.average(found, weights=self.priors[moves]) if moves else 0
        mixed = (self.sign * self.returns[0] + visits.sum() * mean) / (1 + visits.sum())
        values = np.full(len(visits), mixed)
        values[moves] = found
        scaled = (values - values.min()) / max(np.ptp(values), 1e-8)
        return np.log(self.priors) + (50 + visits.max()) * 0.1 * scaled

    def simulate(self, move=None):
        if not np.isnan(self.outcome):
            self.returns.append(self.outcome)
            return
        if move is None:
            move = np.argmax(softmax(self.logits()) - self.visits() / (1 + self.visits().sum()))
        if move in self.tried:
            self.tried[move].simulate()
        else:
            self.tried[move] = Node(self.game, children(self.game, self.state)[move])
        self.returns.append(self.tried[move].returns[-1])

    def best_with(self, visits, noise):
        return np.argmax(np.where(self.visits() == visits, noise + self.logits(), -np.inf))


@pytest.mark.parametrize(("considered", "simulations"), [(16, 8), (4, 40), (5, 23)])
@pytest.mark.parametrize("name", ["hive", "sticks"])
def test_the_search_is_the_papers(name, considered, simulations):
    game = (
        HIVE.game({"max_plies": 22, "at_limit": "graded"}) if name == "hive" else sticks(again=True)
    )
    states = random_game(game, 1, 21)[::3] if name == "hive" else piles(1, 4, 9, 30)
    settings = SearchSettings(simulations=simulations, considered_moves=considered)
    search = GumbelSearch(game, settings, batch_size=len(states))
    found = search.run(states, arbitrary_evaluator, np.random.default_rng(0))
    noises = -np.log(np.random.default_rng(0).standard_exponential(len(found.visits), np.float32))
    for row, state in enumerate(states):
        own, root = slice(*found.roots.offsets[row : row + 2]), Node(game, state)
        for visits in halving_schedule(min(considered, len(root.priors)), simulations):
            root.simulate(root.best_with(visits, noises[own]))
        assert found.visits[own].tolist() == root.visits().tolist()
        assert found.choices[row] - own.start == root.best_with(root.visits().max(), noises[own])
        np.testing.assert_allclose(found.policies[own], softmax(root.logits()), atol=1e-5)


def test_halving_spends_a_budget_evenly_over_its_phases():
    """16 moves and 200 simulations: 3 visits each, then 6 for eight, 12 for four, 25 for two."""
    reached = np.bincount(halving_schedule(16, 200))
    assert reached.tolist() == [16] * 3 + [8] * 6 + [4] * 12 + [2] * 28  # and the rest to the two


def test_with_equal_values_moves_are_drawn_from_the_prior():
    def biased(positions):
        return np.tile(np.float32([0.8, 0.2]), len(positions.states)), know_nothing(positions)[1]

    search = GumbelSearch(sticks(again=False), SearchSettings(simulations=2), batch_size=5000)
    found = search.run(piles(*[100] * 5000), biased, np.random.default_rng(0))
    assert np.mean(found.moves == 1) == pytest.approx(0.8, abs=0.02)
    np.testing.assert_allclose(
        ragged.row_maxima(found.policies, found.roots.offsets), 0.8, atol=1e-6
    )


def two_moves(values, **settings):
    """The policy's share for the first of two moves, whose priors are 0.8 and 0.2."""

    def evaluate(positions):  # the side to move after a move has minus its value
        left = positions.states[:, 0]
        priors = np.tile(np.float32([0.8, 0.2]), len(left))
        return priors, -np.float32([0, *values])[100 - left]

    settings = SearchSettings(simulations=2, **settings)
    search = GumbelSearch(sticks(again=False), settings, batch_size=1)
    explored, best = (search.run(piles(100), evaluate, r) for r in (np.random.default_rng(0), None))
    return explored.policies[0], best.policies[0]


def test_a_prior_temperature_flattens_the_priors_only_in_self_play():
    assert two_moves([0, 0], prior_temperature=2) == pytest.approx((2 / 3, 0.8))


@pytest.mark.parametrize(("least", "share"), [(1e-8, 1), (0.005, 1), (0.5, 0.02)])
def test_values_that_span_less_than_the_least_range_get_that_share_of_the_weight(least, share):
    expected = softmax([np.log(0.8), np.log(0.2) + 51 * 0.1 * share])[0]
    assert two_moves([0, 0.01], min_value_range=least)[0] == pytest.approx(expected, rel=1e-4)
