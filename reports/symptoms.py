"""Signs, in a trial's own records, of why it did badly."""

import pandas as pd

from measure.intervals import Z, arcsine
from measure.results import is_untrained
from reports.pooling import PooledResults

_NEARLY_ALL, _OVERFLOWING = 0.9, 0.1


def symptoms(pools: PooledResults) -> pd.DataFrame:
    """Whether each trial shows each. The columns' names are for people to read."""
    trials, finals = pools.study.trials.set_index("trial"), pools.finals.set_index("trial")
    rows, by_trial = pools.rows, pools.study.iterations.groupby("trial")
    untrained = rows[is_untrained(rows)].set_index("trial").strength
    peaks = rows.strength.groupby(rows.trial).max().reindex(finals.index)
    fall = arcsine(peaks) - arcsine(finals.strength)
    signs = {
        "no better than untrained": ~is_untrained(finals)
        & (finals.strength <= untrained.reindex(finals.index)),
        "fell from its peak": fall > Z * (2 * finals.games.astype(float)) ** -0.5,
        "never trained": (trials.train_steps == 0) & (trials.state == "complete"),
        "starved of CPU": trials.starved,
        "self-play nearly all draws": by_trial.draw_share.mean() > _NEARLY_ALL,
        "gate accepted nothing": by_trial.gate_accepted.mean() == 0,
        "moves outside the window": by_trial.overflow_share.mean() > _OVERFLOWING,
    }
    return pd.DataFrame(
        {
            name: sign.astype("boolean").reindex(trials.index).fillna(False)
            for name, sign in signs.items()
        }
    ).astype(bool)
