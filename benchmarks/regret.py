"""Replays each strategy on the recorded studies, prints its regret, and draws docs/regret.png."""

from collections import Counter
from pathlib import Path
from statistics import fmean, variance
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from benchmarks.comparison import restart_as_worker
from benchmarks.recordings import GAMES, recording
from explore.strategies import GRID, STRATEGIES
from explore.strategies.replay import TabularBenchmark, mean_final_rate, replay_strategy
from measure.intervals import Z
from reports import plotting

_SEEDS, _SPENDS = 50, (0.05, 0.1, 0.2, 0.4)
_PICTURE = Path(__file__).parent.parent / "docs" / "regret.png"
_TITLES = {"hive": "Hive (tuned on)", "minichess": "Minichess (untouched)"}


class Regret(NamedTuple):
    """A mean regret, in percentage points."""

    mean: float
    margin: float  # of its 95% interval

    def __str__(self) -> str:
        return f"{self.mean:.1f} ± {self.margin:.1f}"


def regret(study: TabularBenchmark, strategy: str, spend: float) -> Regret:
    """Returns a strategy's regret by held-out seeds, allowing for replays that share a judge."""
    outcomes = [
        replay_strategy(study, strategy, spend, seed, hold_out=True) for seed in range(_SEEDS)
    ]
    rates = [mean_final_rate(trials) for trials in study.trials_by_design]
    worst, best = min(rates), max(rates)
    found = [worst if outcome.strength is None else outcome.strength for outcome in outcomes]
    judges = Counter((str(outcome.pick), outcome.strength) for outcome in outcomes)
    seed_variance = fmean(
        variance(mean_final_rate([trial]) for trial in seeds) for seeds in study.trials_by_design
    )
    shared = sum(count * (count - 1) for count in judges.values()) / _SEEDS**2
    error = (variance(found) / _SEEDS + seed_variance * shared) ** 0.5
    return Regret(100 * (best - fmean(found)), 100 * Z * error)


def _panel(axes: Axes, game: str) -> None:
    study, names = recording(game), [name for name in STRATEGIES if name != GRID]
    whole = regret(study, GRID, 1)
    print(f"{game}: the whole grid, {whole}", flush=True)
    axes.axhline(whole.mean, color=plotting.GREY, label="the whole grid")
    axes.axhspan(
        whole.mean - whole.margin, whole.mean + whole.margin, color=plotting.PALE, alpha=0.5
    )
    for place, (name, (colour, marker)) in enumerate(zip(names, plotting.SERIES, strict=False)):
        found = [regret(study, name, spend) for spend in _SPENDS]
        print(f"| `{name}` | {' | '.join(map(str, found))} |", flush=True)
        spends = 100 * np.array(_SPENDS) * 1.04 ** (place - len(names) // 2)  # side by side
        axes.errorbar(spends, *np.transpose(found), color=colour, marker=marker, label=name, lw=1.2)
    axes.set(title=_TITLES[game], xscale="log", xlabel="Spend (% of the whole grid)")
    axes.set_xticks([100 * spend for spend in _SPENDS], [f"{100 * spend:g}" for spend in _SPENDS])
    axes.minorticks_off()


def main() -> None:
    figure, panels = plt.subplots(1, len(GAMES), figsize=(9, 4), layout="constrained")
    for axes, game in zip(panels, GAMES, strict=True):
        _panel(axes, game)
    panels[0].set_ylabel("Regret on held-out seeds (points)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    figure.savefig(_PICTURE, dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    restart_as_worker()
    main()
