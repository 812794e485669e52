"""Studies with a planted truth, brought in by `import` like anyone else's."""

import itertools

import numpy as np
import pandas as pd

import explore
from explore.api.report import load_study_data
from explore.store.database import Database
from reports.findings import Findings, Goals

AXES = {"board": ["flat", "cells", "planes"], "depth": [2, 4, 8], "mirror": [False, True]}
HOSTILE = ["<script>document.title='hacked'</script>", "$\\frac{1$ & <b>", "=SUM(A1)", "_x 棋"]


def runs(strength, *, axes=AXES, seeds=3, spread=0.03, games=200, checkpoints=(3,), seed=0):
    """Returns a grid's results, at the true rate that `strength(design, checkpoint)` gives."""
    rng, rows = np.random.default_rng(seed), []
    for *values, repeat in itertools.product(*axes.values(), range(seeds)):
        design, luck = dict(zip(axes, values, strict=True)), rng.normal(0, spread)
        for number in checkpoints:
            wins = rng.binomial(games, np.clip(strength(design, number) + luck, 0, 1))
            hours = design.get("depth", 1) ** 1.5 * 2.0**number
            results = {"wins": wins, "losses": games - wins, "node_hours": hours}
            rows.append(design | {"repeat": repeat, "checkpoint": number} | results)
    return pd.DataFrame(rows)


def learner(design, checkpoint):
    """Returns a true rate, to which depth adds only on cells, and the mirror adds nothing."""
    gain = 0.1 + 0.1 * (design["board"] == "cells") * np.log2(design["depth"])
    return 0.5 + gain * checkpoint / 3


def hostile_runs():
    """Returns runs whose names and values are HTML, TeX and formulas."""
    axes = {HOSTILE[0]: HOSTILE[1:], HOSTILE[2]: HOSTILE[:2]}

    def strength(design, checkpoint):
        return 0.4 + 0.15 * checkpoint * (set(design.values()) == {HOSTILE[0], HOSTILE[2]})

    return runs(strength, axes=axes, checkpoints=range(4)).assign(energy_kwh=lambda f: f.node_hours)


def imported(folder, frame, name="made-up"):
    """Imports `frame` as a study, and returns the path of its database."""
    frame.to_csv(folder / "runs.csv", index=False)
    explore.import_csv(folder / "runs.csv", study=name, db=folder / "studies.db")
    return folder / "studies.db"


def findings(db, name=None, **goals):
    database = Database(db)
    return Findings(load_study_data(database, database.study(name)), Goals(**goals))
