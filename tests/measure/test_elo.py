import csv
import itertools
import math

import numpy as np
import pytest

from measure.elo import PairResult, fit_elo, overdispersion, score_of
from tests.helpers import ROOT

PUBLISHED = ROOT.parent / "shared" / "data" / "az-hive-tournament.csv"


def ratings_by_name(results, anchor="random", **options):
    return {row.agent: row for row in fit_elo(results, anchor, **options).table()}


def round_robin(elos, rng, games=40):
    wins = {
        (str(a), str(b)): rng.binomial(games, score_of(elos[a] - elos[b]))
        for a, b in itertools.combinations(range(len(elos)), 2)
    }
    return [PairResult(*pair, won, 0, games - won) for pair, won in wins.items()]


@pytest.mark.skipif(not PUBLISHED.exists(), reason="AZ-Hive's results are not ours to ship")
def test_az_hives_round_robin():
    rows = csv.DictReader(PUBLISHED.read_text().splitlines())
    results = [
        PairResult(r["player"], r["opponent"], int(r["wins"]), 0, int(r["losses"])) for r in rows
    ]
    ratings = [(row.agent, round(row.elo, 1)) for row in fit_elo(results, "random").table()]
    assert ratings == [
        ("minimax", 508.4),
        ("mcts", 354.0),
        ("net_24h", 249.7),
        ("net_4h", 123.1),
        ("random", 0),
        ("untrained", -64.7),
    ]


def test_two_players_have_a_closed_form():
    ratings = ratings_by_name([PairResult("random", "a", 10, 30, 60)])
    half_width = 1.959964 * 400 / math.log(10) * math.sqrt(1 / 75 + 1 / 25)
    elo = 400 * math.log10(75 / 25)
    assert ratings["a"][1:] == pytest.approx((elo, elo - half_width, elo + half_width, False))
    assert ratings["random"] == ("random", 0, 0, 0, False)


def test_the_intervals_hold_the_truth_nineteen_times_in_twenty():
    truth, rng, held = {"random": 0, "a": -80, "b": 150, "c": 400}, np.random.default_rng(0), []
    for _ in range(400):
        results = []
        for first, second in itertools.combinations(truth, 2):
            wins = rng.binomial(40, 1 / (1 + 10 ** ((truth[second] - truth[first]) / 400)))
            results.append(PairResult(first, second, wins, 0, 40 - wins))
        ratings = ratings_by_name(results)
        held += [ratings[name].elo_low < truth[name] < ratings[name].elo_high for name in "abc"]
    assert np.mean(held) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("games", [1, 100, 1_000_000])
def test_clean_sweeps_give_finite_ratings_in_order_and_say_so(games):
    names = ["a", "b", "c", "random", "d"]
    sweeps = [PairResult(*pair, games, 0, 0) for pair in itertools.combinations(names, 2)]
    ratings = ratings_by_name(sweeps)
    assert list(ratings) == names
    assert np.isfinite([rating[1:4] for rating in ratings.values()]).all()
    assert [rating.rests_on_sweep for rating in ratings.values()] == [True] * 3 + [False, True]


@pytest.mark.parametrize("others", [[], ["b", "c"], list("bcdefgh")])
def test_a_sweep_rates_above_a_near_sweep(others):
    level = [
        PairResult(*pair, 50, 0, 50) for pair in itertools.combinations(["random", *others], 2)
    ]
    swept = [PairResult("a", other, 100, 0, 0) for other in others]

    def rate(*counts):
        return ratings_by_name([PairResult("a", "random", *counts), *swept, *level])["a"].elo

    assert rate(100, 0, 0) > rate(99, 1, 0) > rate(99, 0, 1)


def test_a_sweep_that_other_games_bridge_needs_no_help():
    results = [("a", "random", 50, 0, 0), ("a", "b", 40, 0, 10), ("b", "random", 40, 0, 10)]
    ratings = ratings_by_name(map(PairResult._make, results))
    assert not ratings["a"].rests_on_sweep
    expected = sum(
        50 / (1 + 10 ** ((ratings[n].elo - ratings["a"].elo) / 400)) for n in ("b", "random")
    )
    assert expected == pytest.approx(90)


def test_players_who_never_met_the_rest_are_refused():
    with pytest.raises(ValueError, match="no chain of games"):
        fit_elo([PairResult("a", "random", 1, 0, 1), PairResult("b", "c", 1, 0, 1)], "random")


def test_a_prior_is_so_many_drawn_games_for_each_player():
    games = [
        PairResult("a", "b", 10, 0, 0),
        PairResult("a", "c", 7, 0, 3),
        PairResult("b", "c", 2, 1, 7),
    ]
    drawn = [pairing._replace(draws=pairing.draws + 1) for pairing in games]
    with_prior, expected = fit_elo(games, "b", prior_draws=2), fit_elo(drawn, "b")
    assert with_prior.elos == pytest.approx(expected.elos)
    assert with_prior.covariance == pytest.approx(expected.covariance)
    lead = ratings_by_name(games[:1], "b", prior_draws=2)["a"]
    assert lead.elo == pytest.approx(400 * math.log10(11)) and not lead.rests_on_sweep


def test_lopsided_pairs_do_not_hide_overdispersion():
    rng, elos = np.random.default_rng(0), np.linspace(0, 3000, 30)
    noisy = [round_robin(elos, rng, games=10) for _ in range(10)]
    tripled = [[PairResult(a, b, 3 * w, 0, 3 * n) for a, b, w, _, n in each] for each in noisy]
    assert np.mean([overdispersion(fit_elo(each, "0"), each) for each in noisy]) < 1.15
    assert 2.2 < np.mean([overdispersion(fit_elo(each, "0"), each) for each in tripled]) < 3.3


def test_overdispersion_is_near_one_by_luck_and_large_when_wins_go_in_a_circle():
    fair = round_robin(np.linspace(0, 300, 20), np.random.default_rng(0))
    circle = [PairResult(a, b, 32, 0, 8) for a, b in ["01", "12", "20"]]
    assert 1 <= overdispersion(fit_elo(fair, "0"), fair) < 1.3
    assert overdispersion(fit_elo(circle, "0"), circle) == pytest.approx(
        6 * (32 * np.log(1.6) + 8 * np.log(0.4))
    )


def test_each_players_games_are_counted_without_the_prior():
    results = [PairResult("a", "b", 10, 0, 0), PairResult("c", "a", 7, 1, 3)]
    assert fit_elo(results, "b", prior_draws=2).games == {"a": 21, "b": 10, "c": 11}
