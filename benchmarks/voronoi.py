"""Times UCT on a 20 × 20 Voronoi board, beside playouts that SciPy scores, and beside LGP.

The searches have the slides' 4,000 simulations, from the empty board, where playouts are longest.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial import Voronoi

from benchmarks.comparison import Comparison, measure_rates
from engines.arrays import Doubles
from engines.games.voronoi import VORONOI
from engines.stopwatch import no_progress

_WIDTH, _SITES, _SIMULATIONS = 20, 10, 4000
_SEARCHES, _PLAYOUTS = 8, 400
_MIRRORS = np.array([[1, 1], [-1, 1], [1, -1], [-1, 1], [1, -1]])[:, None]
_SHIFTS = np.array([[0, 0], [0, 0], [0, 0], [2, 0], [0, 2]])[:, None]


def scipy_score(sites: Doubles) -> float:
    """Returns Red's area less Blue's for `sites` [_SITES, 2], of which the even ones are Red's.

    Mirror images close the cells at the edges. A ridge and its site make a triangle.
    """
    diagram = Voronoi((sites * _MIRRORS + _SHIFTS).reshape(-1, 2))
    ridges, ends = np.nonzero((diagram.ridge_points < _SITES) & (diagram.ridge_points % 2 == 0))
    corners = diagram.vertices[np.array(diagram.ridge_vertices)[ridges]]
    triangles = corners - sites[diagram.ridge_points[ridges, ends], None]
    return float(np.abs(np.linalg.det(triangles)).sum() - 1)


def compare() -> Iterator[Comparison]:
    """Yields UCT's rate beside SciPy's playouts, and LGP's beside UCT's."""
    game, rng = VORONOI.game({"discretisation": _WIDTH}), np.random.default_rng(0)
    grid = (np.indices((_WIDTH, _WIDTH)).reshape(2, -1).T + 0.5) / _WIDTH

    def bare_playouts() -> int:
        for _ in range(_PLAYOUTS):
            scipy_score(grid[rng.choice(len(grid), _SITES, replace=False)])
        return _PLAYOUTS

    def searches(kind: str) -> Callable[[], int]:
        player = VORONOI.baseline(f"{kind}:simulations={_SIMULATIONS}").player(
            game, rng, no_progress
        )
        assert callable(player)
        return lambda: _SIMULATIONS * len(player(game.start(_SEARCHES, rng)))

    ours, theirs = measure_rates(searches("uct"), bare_playouts)
    yield Comparison("Voronoi UCT simulations a CPU second", ours, "SciPy's playouts", theirs, 50)
    ours, theirs = measure_rates(searches("lgp"), searches("uct"))
    yield Comparison("LGP simulations a CPU second", ours, "UCT's", theirs, min_ratio=0.2)
