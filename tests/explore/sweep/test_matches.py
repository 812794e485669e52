"""The order of the rating matches, and the time that is kept for them."""

import math
import time
from types import SimpleNamespace

import pytest

from explore.sweep import rating
from explore.sweep.limits import Spend
from explore.sweep.matches import (
    CheckpointId,
    confirmation_round,
    ladder_round,
    unplayed,
)
from explore.sweep.rating import TimeShares
from measure.elo import PairResult, connected_to


@pytest.mark.parametrize(
    ("share", "min_finals_seconds", "seconds", "for_trials", "for_finals"),
    [
        (0.2, 15, 1000, 750, 950),
        (0.2, 300, 1000, 950, 950),
        (0.2, 15, 10, 8, 8),
        (0, 15, 10, 10, 10),
    ],
)
def test_a_cap_keeps_time_for_fresh_games_and_for_finals_that_fit(
    share, min_finals_seconds, seconds, for_trials, for_finals
):
    shares = TimeShares(share, lambda: min_finals_seconds, has_matches=share > 0)
    found = shares.left_for_trials(seconds), shares.left_for_finals(seconds)
    assert found == pytest.approx((for_trials, for_finals), abs=0.1)


@pytest.mark.parametrize(("nodes", "kept"), [(0, 50), (1, 1850)])
def test_ten_hours_in_a_queue_keep_nothing_more_for_fresh_games(monkeypatch, nodes, kept):
    budget, later = TimeShares(0.2, lambda: math.inf, has_matches=True), time.monotonic() + 36_000
    monkeypatch.setattr(rating, "time", SimpleNamespace(monotonic=lambda: later))
    budget.update(Spend(0, 0, nodes=nodes))
    assert budget.for_matches(1000) == pytest.approx(kept, abs=0.1)


def test_any_start_of_a_round_is_one_ladder_and_a_later_call_goes_on_from_it():
    leaders = [[[CheckpointId(3 * d + s, n) for n in range(4)] for s in range(3)] for d in range(2)]
    pairings = ladder_round(leaders, ["random", "minimax:depth=1", "uct:simulations=10"], 100, 5)
    assert {each.player.trial for each in pairings} == {0, 3, 1, 4, 2}
    for count in range(1, len(pairings)):
        results = [PairResult(*each.key[1:3], 1, 0, 1) for each in pairings[:count]]
        assert connected_to(results, "random") == results
    played = {each.key: each.games for each in pairings[:7]}
    assert list(unplayed(2 * pairings, played)) == pairings[7:] + pairings
    assert [each.player for each in confirmation_round(leaders, "random", 100)] == [
        CheckpointId(t, 3) for t in range(6)
    ]
