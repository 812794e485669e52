import pandas as pd
import pytest
from matplotlib.image import imread

from reports.pareto_plot import draw_pareto
from reports.results import best_designs, pareto_front, with_rates
from reports.summary import spent

COLUMNS = ["trial", "checkpoint", "state", "depth", "wins", "draws", "losses", "node_hours"]
CHECKPOINTS = with_rates(
    pd.DataFrame(
        [
            (0, 0, "complete", 4, 3, 0, 7, 0.1),
            (0, 1, "complete", 4, 9, 0, 1, 1.0),
            (1, 0, "complete", 4, 5, 0, 5, 0.2),
            (1, 1, "complete", 4, 5, 0, 5, 1.0),
            (2, 0, "complete", None, 4, 0, 6, 0.3),
            (2, 1, "complete", None, 6, 4, 0, 2.0),
            (3, 0, "paused", 8, 10, 0, 0, 3.0),
        ],
        columns=COLUMNS,
    )
)


def ledger(*rows):
    frame = pd.DataFrame(rows, columns=["trial", "attempt", "node_hours", "energy_mwh"])
    kinds = {"trial": "Int64", "attempt": "Int64", "energy_mwh": float}
    return frame.astype(kinds).assign(energy_method="estimated")


def test_repeats_are_pooled_and_unfinished_trials_left_out():
    best = best_designs(CHECKPOINTS, ["depth"], "win_rate")
    assert best[["trials", "games", "win_rate", "untrained_win_rate"]].to_numpy().tolist() == [
        [[0, 1], 20, 0.7, 0.4],
        [[2], 10, 0.6, 0.4],
    ]
    assert best_designs(CHECKPOINTS, ["depth"], "score").trials.tolist() == [[2], [0, 1]]
    assert best_designs(CHECKPOINTS, [], "win_rate").games.tolist() == [30]


def test_the_front_is_over_checkpoints():
    front = pareto_front(CHECKPOINTS, "win_rate")
    assert front[["trial", "checkpoint"]].to_numpy().tolist() == [[0, 0], [1, 0], [0, 1], [3, 0]]


def test_unknown_energy_is_never_counted_as_zero():
    rows = ledger((0, 1, 1, 2), (1, 1, 1, None))
    assert spent(rows) == (2, None, None)


@pytest.mark.parametrize(("rows", "metric"), [(7, "win_rate"), (7, "score"), (1, "win_rate")])
def test_the_plot_shows_the_front_under_any_name(tmp_path, rows, metric):
    checkpoints, path = CHECKPOINTS.head(rows), tmp_path / "pareto.png"
    front = pareto_front(checkpoints, metric)
    draw_pareto(
        checkpoints, front, ["depth"], path, study=r"$\bad{$", metric=metric, opponent="random"
    )
    pixels = (imread(path)[..., :3] * 255).round()
    assert (pixels == [0xD5, 0x5E, 0x00]).all(axis=2).sum() > 300 * len(front)
