"""The speed and energy of real trials' self-play and training, as their ledger has them."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

import explore
from benchmarks.comparison import SPACES
from engines.events import BUDGETED_PHASES
from measure.units import JOULES_PER_MWH

_BRIEF_EVALUATION = {
    "evaluate.games": 2,
    "evaluate.checkpoints": 1,
    "evaluate.opponents": "[random]",
    "objective.opponent": "random",
}


def training_costs(name: str, overrides: Mapping[str, object], **options: Any) -> pd.DataFrame:
    """Runs a shipped space with `explore.run`'s `options`, and returns its trials.

    Each has its `speed` in new samples a second, and its `joules` for 1,000 of them.
    """
    space = explore.load_space(SPACES / f"{name}.yaml", {**_BRIEF_EVALUATION, **overrides})
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder, "studies.db")
        explore.run(space, db=db, out=folder, rating=0, report=False, quiet=True, **options)
        trials, iterations, ledger = (
            explore.export(table, db=db) for table in ("trials", "iterations", "ledger")
        )
    trials = trials.set_index("trial")
    samples = iterations.groupby("trial").samples.sum()
    mwh = ledger[ledger.phase.isin(BUDGETED_PHASES)].groupby("trial").energy_mwh.sum()
    joules = 1000 * JOULES_PER_MWH * mwh / samples
    return trials.assign(speed=samples / trials.train_seconds, joules=joules)
