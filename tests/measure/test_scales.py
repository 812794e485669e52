"""The model of strength on numbers that are no rates."""

import numpy as np
import pytest

from benchmarks.metrics import KINDS, calibrate
from measure.objective import MAXIMIZE, MINIMIZE, usual_direction
from measure.scales import NumberScale, link_for


@pytest.mark.parametrize("kind", ["Elo", "a loss that diverges"])
def test_the_models_claims_hold_on_made_up_studies(kind):
    assert min(calibrate(KINDS[kind], range(5)).values()) >= 0.8


@pytest.mark.parametrize(
    ("values", "sign", "is_share", "link"),
    [
        ([0.31, 0.3, 0.33, 0.32, 1e9], -1, False, "log"),
        ([-3, 0, 2], -1, False, "identity"),
        ([0, 0.9, 0.95, 1], 1, True, "logit"),
        ([900, 900], 1, False, "identity"),
        ([0], 1, False, "identity"),
    ],
)
def test_a_scale_keeps_the_order_and_gives_its_values_back(values, sign, is_share, link):
    values = np.array(values, float)
    assert link_for(values, sign, is_share=is_share) == link
    scale = NumberScale.fit(values, np.zeros(len(values), int), np.zeros(1), sign, link)
    logits = scale.logit(values)
    assert scale.value(logits) == pytest.approx(values, rel=1e-6, abs=1e-9) and scale.point > 0
    assert np.argsort(logits).tolist() == np.argsort(sign * values).tolist()
    assert np.abs(logits).max() < 6  # however far off a result is


@pytest.mark.parametrize("diverged", [1, 10, 20, 30])
def test_runs_that_diverged_leave_the_resolution_as_it_is_however_many(diverged):
    rng = np.random.default_rng(0)
    sound, absurd = rng.normal(0.3, 0.01, 20), 10 ** rng.uniform(2, 9, diverged)
    alone, mixed = (
        NumberScale.fit(values, np.zeros(len(values), int), np.zeros(1), -1, "log")
        for values in (sound, np.append(sound, absurd))
    )
    assert mixed.point == pytest.approx(alone.point)


def test_a_name_gives_a_direction_only_if_it_is_clear():
    names = ["val/Loss", "meanReward", "neg_loss", "loss_accuracy", "glossary"]
    assert list(map(usual_direction, names)) == [MINIMIZE, MAXIMIZE, None, None, None]
