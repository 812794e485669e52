"""The share of each ledger entry that goes into a resumed attempt."""

import pandas as pd

from explore.store.costs import RetainedCosts

# Attempt 1 left a snapshot at 16 s, 2 left none, 3 left one at 22 s, and 4 went on from that.
ATTEMPTS = [(1, 0, 0, 0), (2, 2, 8, 16), (3, 2, 8, 16), (4, 3, 11, 22)]
ENTRIES = [
    # attempt, checkpoint, phase, seconds, and the share that goes into attempts 4 and 2
    (1, 0, "evaluate", 1, 1, 1),
    (1, 1, "train", 10, 1, 1),
    (1, 1, "stalled", 50, 0, 0),
    (1, 2, "self_play", 6, 0.6, 0.6),
    (1, 2, "train", 4, 0.6, 0.6),
    (1, 2, "evaluate", 1, 0, 0),
    (1, 3, "train", 1, 0, 0),
    (2, 2, "train", 3, 0, 1),
    (3, 2, "train", 4, 1, 0),
    (3, 2, "evaluate", 1, 1, 0),
    (3, 3, "train", 8, 0.25, 0),
    (4, 3, "train", 18, 1, 0),
]


def test_a_chain_of_attempts_worked_out_on_paper():
    starts = ["from_checkpoint", "from_iterations", "from_train_seconds"]
    costs = RetainedCosts(pd.DataFrame(ATTEMPTS, columns=["attempt", *starts]).assign(trial=7))
    columns = ["attempt", "checkpoint", "phase", "wall_seconds", 4, 2]
    entries = pd.DataFrame(ENTRIES, columns=columns).assign(trial=7)
    for attempt in (4, 2):
        assert costs.shares(entries, pd.Series({7: attempt})).tolist() == entries[attempt].tolist()
    assert costs.shares(entries, pd.Series({7: 5})).sum() == 0  # which started afresh
