import pandas as pd

from measure.results import leading_trials, total_cost, with_rates

CHECKPOINTS = with_rates(
    pd.DataFrame(
        [
            (0, 0, "complete", 4, 3, 0, 7),
            (0, 1, "complete", 4, 9, 0, 1),
            (1, 0, "complete", 4, 5, 0, 5),
            (1, 1, "complete", 4, 5, 0, 5),
            (2, 0, "complete", None, 4, 0, 6),
            (2, 1, "complete", None, 6, 4, 0),
            (3, 0, "paused", 8, 10, 0, 0),
        ],
        columns=["trial", "checkpoint", "state", "depth", "wins", "draws", "losses"],
    )
)


def test_repeats_are_pooled_and_unfinished_trials_left_out():
    assert leading_trials(CHECKPOINTS, ["depth"], "win_rate") == [[0, 1], [2]]
    assert leading_trials(CHECKPOINTS, ["depth"], "score") == [[2], [0, 1]]
    assert leading_trials(CHECKPOINTS, [], "win_rate") == [[0, 1, 2]]


def test_what_is_unknown_is_never_counted_as_zero():
    ledger = pd.DataFrame({"node_hours": [1, 1], "energy_mwh": [2, None], "energy_method": "mixed"})
    assert total_cost(ledger) == (2, None, None)
    assert total_cost(ledger.assign(node_hours=[1, None], energy_mwh=2)) == (None, 4, "mixed")
