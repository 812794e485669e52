"""How sure a figure is."""

from statistics import NormalDist
from typing import Any

import numpy as np

CONFIDENCE = 0.95
Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


def wilson(wins: Any, games: Any) -> tuple[Any, Any]:
    """The Wilson interval of a win rate, for numbers or arrays of them."""
    centre = (wins + Z**2 / 2) / (games + Z**2)
    radius = Z * np.sqrt(wins * (games - wins) / games + Z**2 / 4) / (games + Z**2)
    rate = wins / games  # rounding must not leave it outside, at 0 or 1
    return np.clip(centre - radius, 0, rate), np.clip(centre + radius, rate, 1)
