"""`python -m benchmarks [NAME ...]` prints a line for each figure, and fails if one misses."""

import math
import sys
from importlib import import_module

from benchmarks.comparison import restart_as_worker

NAMES: tuple[str, ...] = ("playouts", "tensor", "gumbel", "release", "inference", "minichess")
NAMES += ("voronoi", "rosters", "endurance", "thrift", "choosing", "feeding", "pipeline")
NAMES += ("metering", "waiting", "scaling", "memory", "pilots", "drift", "probes", "probe_bias")
NAMES += ("caps", "report", "calibration", "regret", "live", "extrapolation", "long_regret")
NAMES += ("own_game", "metrics", "importing", "tracking", "actors", "gpu")


def main(names: list[str]) -> int:
    """Runs the benchmarks in `names`, or all of them, and returns the exit status."""
    if unknown := set(names) - set(NAMES):
        print(f"unknown benchmark {min(unknown)!r}; use: {', '.join(NAMES)}", file=sys.stderr)
        return 2
    restart_as_worker()
    misses = 0
    for name in names or NAMES:
        for row in import_module(f"benchmarks.{name}").compare():
            result, verdict = "met" if row.is_met else "MISSED", ""
            if row.min_ratio > 0:
                verdict += f" (at least {row.min_ratio}: {result})"
            if row.max_ratio < math.inf:
                verdict += f" (at most {row.max_ratio}: {result})"
            print(f"{row.what}: {_format(row.ours)}", flush=True)
            print(f"    {row.ratio:.2f} × {row.peer}, {_format(row.theirs)}{verdict}", flush=True)
            misses += not row.is_met
    return int(misses > 0)


def _format(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.2f}"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
