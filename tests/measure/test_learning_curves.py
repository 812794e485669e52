"""The model's curves past its last stage, and the finals' long seeds, on made-up studies."""

import numpy as np
import pytest

from benchmarks import extrapolation
from benchmarks.calibration import MadeUpStudy
from measure import finals
from measure.learning_curves import stage_weights


@pytest.mark.parametrize("name", ["crossing curves", "curves that level off", "no differences"])
def test_intervals_hold_at_eight_times_the_budget(name):
    found = extrapolation.calibrate(extrapolation.SHAPES[name], range(6))
    assert found["all intervals"] > 0.92 and found["half-width"] < 0.3


@pytest.fixture(scope="module")
def study():
    return MadeUpStudy(extrapolation.SHAPES["crossing curves"]._replace(repeats=2), 3)


def test_the_weights_and_the_designs_go_on_together(study):
    standings = study.standings()
    logits, weights = (each[:, :, -1] for each in standings.draws)
    assert (logits - weights @ standings.model.features.matrix.T).std() < 0.3 * logits.std()
    # A strategy compares designs by a like continuation, with no draws.
    quick = standings.model.posterior.means @ stage_weights(standings.model, 3)
    at_budget = standings.model.logits[:, -1]
    assert np.corrcoef(quick - at_budget, logits.mean(0) - at_budget)[0, 1] > 0.9


@pytest.mark.parametrize(
    ("budgets", "max_multiple", "doublings"),
    [
        (5, np.inf, 0),
        (12, np.inf, 1),
        (47, np.inf, 2),
        (48, np.inf, 3),
        (9999, np.inf, 3),
        (99, 5, 2),
    ],
)
def test_seeds_are_as_long_as_leaves_room_for_several(study, budgets, max_multiple, doublings):
    assert finals.seed_doublings(study.standings(), budgets, max_multiple) == doublings


@pytest.mark.parametrize(("share", "doublings"), [(0.5, 2), (1.5, 3)])
def test_long_seeds_narrow_the_forecast_and_confirm_it_only_at_the_horizon(share, doublings):
    study = MadeUpStudy(extrapolation.SHAPES["crossing curves"], 1)
    before = study.standings()
    after = study.play_finals(before, share)
    lengths = [*after.study.long_seeds.values()]
    assert set(lengths) == {doublings} and len(lengths) * 2**doublings <= 60 * share
    assert after.doublings.tolist() == [*range(-2, doublings + 1)]
    assert (after.confirmed(after.pick) is not None) == (doublings == 3)
    old, new = before.headline, after.headline
    assert new.high - new.low < 0.8 * (old.high - old.low)
    assert new.low < study.truth[after.pick, -1] < new.high
