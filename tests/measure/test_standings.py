import itertools

import numpy as np
import pytest

from measure.elo import PairResult, fit_elo, overdispersion, score_of
from measure.ranking import Standings


def round_robin(elos, rng, games=40):
    wins = {
        (str(a), str(b)): rng.binomial(games, score_of(elos[a] - elos[b]))
        for a, b in itertools.combinations(range(len(elos)), 2)
    }
    return [PairResult(*pair, won, 0, games - won) for pair, won in wins.items()]


def test_the_best_stays_among_those_that_may_be_and_the_weak_do_not():
    rng, elos, names = np.random.default_rng(0), [0, -300, *[200] * 6], list("1234567")
    fits = (fit_elo(round_robin(elos, rng), "0") for _ in range(200))
    kept = np.mean([Standings(*fit.above("0", names)).may_be_best() for fit in fits], axis=0)
    assert kept[0] == 0 and 0.94 < kept[1:].mean() < 1


def test_chances_follow_from_the_errors_of_the_differences():
    shared = np.full((3, 3), 1e6)  # the anchor's error is everyone's, and changes no order
    standings = Standings(np.array([100, 110, 0.0]), shared + np.eye(3) * 50)
    assert standings.chances_of_best() == pytest.approx([0.159, 0.841, 0], abs=0.03)
    assert standings.chances_on_front(np.array([2, 3, 1])) == pytest.approx([1, 0.841, 1], abs=0.03)


def test_lopsided_pairs_do_not_hide_a_misfit():
    rng, elos = np.random.default_rng(0), np.linspace(0, 3000, 30)
    noisy = [round_robin(elos, rng, games=10) for _ in range(10)]
    tripled = [[PairResult(a, b, 3 * w, 0, 3 * n) for a, b, w, _, n in each] for each in noisy]
    assert np.mean([overdispersion(fit_elo(each, "0"), each) for each in noisy]) < 1.15
    assert 2.2 < np.mean([overdispersion(fit_elo(each, "0"), each) for each in tripled]) < 3.3


def test_misfit_is_near_one_by_luck_and_large_when_wins_go_in_a_circle():
    fair = round_robin(np.linspace(0, 300, 20), np.random.default_rng(0))
    circle = [PairResult(a, b, 32, 0, 8) for a, b in ["01", "12", "20"]]
    assert 1 <= overdispersion(fit_elo(fair, "0"), fair) < 1.3
    assert overdispersion(fit_elo(circle, "0"), circle) == pytest.approx(
        6 * (32 * np.log(1.6) + 8 * np.log(0.4))
    )
