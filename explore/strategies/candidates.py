"""The designs that a model weighs: all of a small domain, or a changing few of a large one."""

import numpy as np

from explore.strategies.history import History
from explore.strategies.outlook import Outlook

_MOST = 96
_NEWCOMERS = 8  # at each choice: so many from anywhere, and so many from near the leaders
_LEADERS, _NUDGE = 4, 0.15


class Candidates:
    def __init__(self, history: History, rng: np.random.Generator) -> None:
        self._history, self._rng, domain = history, rng, history.domain
        self._is_whole = domain.size <= _MOST
        self.designs = [
            *map(history.number, domain if self._is_whole else domain.draws(rng, _MOST))
        ]

    def renew(self, outlook: Outlook) -> None:
        """Newcomers replace those with least hope."""
        if self._is_whole:
            return
        history, rng, ends = self._history, self._rng, outlook.ends
        hopes = ends.means + 1.5 * np.sqrt(ends.variances)
        ranked = outlook.designs[np.argsort(-hopes)].tolist()
        kept = [design for design in ranked if history.can_start(design)][: _MOST - 2 * _NEWCOMERS]
        leaders = outlook.designs[np.argsort(-ends.means)[:_LEADERS]]
        points = history.points(rng.choice(leaders, _NEWCOMERS))
        is_redrawn = np.isnan(points) | (rng.random(points.shape) * points.shape[1] < 1)
        nudged = (points + _NUDGE * rng.standard_normal(points.shape)).clip(0, 1)
        near = map(history.domain.design_at, np.where(is_redrawn, rng.random(points.shape), nudged))
        newcomers = [*near, *history.domain.draws(rng, _NEWCOMERS)]
        self.designs = kept + [history.number(each) for each in newcomers if each is not None]
