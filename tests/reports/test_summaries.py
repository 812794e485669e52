import io

import pandas as pd

from measure.results import leading_trials, total_cost, with_rates
from measure.text import unescape_cell, write_csv
from reports.plotting import shortened, spaced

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


def test_text_stays_text_in_a_spreadsheet():
    write_csv(file := io.StringIO(), ["@name", "loss", "flag", "gap"], [["=1+1", -1.5, True, None]])
    assert file.getvalue() == "'@name,loss,flag,gap\n'=1+1,-1.5,true,\n"
    assert [unescape_cell(cell) for cell in ("'=1+1", "'tis")] == ["=1+1", "'tis"]


def test_labels_are_moved_apart_and_shortened_in_the_middle():
    assert spaced([0, 1, 50, 99, 100], 10, 0, 100) == [0, 10, 50, 90, 100]
    assert (shortened("residual-net-large", 10), shortened("small", 10)) == ("resid…arge", "small")
