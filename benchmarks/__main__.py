"""`python -m benchmarks [NAME ...]` prints a line for each figure, and fails if one misses."""

import math
import sys
from importlib import import_module

from benchmarks.comparison import as_a_worker

NAMES: tuple[str, ...] = ("playouts", "tensor", "gumbel", "self_play", "minichess", "voronoi")
NAMES += ("rosters", "endurance", "thrift", "choosing", "feeding", "pipeline")
NAMES += ("waiting", "scaling", "memory", "pilots", "probes", "probe_bias", "caps", "report")


def main(names: list[str]) -> int:
    if unknown := set(names) - set(NAMES):
        print(f"unknown benchmark {min(unknown)!r}; use: {', '.join(NAMES)}", file=sys.stderr)
        return 2
    as_a_worker()
    misses = 0
    for name in names or NAMES:
        for row in import_module(f"benchmarks.{name}").compare():
            bounds = [f"at least {row.least}"] * (row.least > 0)
            bounds += [f"at most {row.most}"] * (row.most < math.inf)
            verdict = "".join(
                f" ({bound}: {'met' if row.is_met else 'MISSED'})" for bound in bounds
            )
            print(f"{row.what}: {_shown(row.ours)}", flush=True)
            print(f"    {row.ratio:.2f} × {row.peer}, {_shown(row.theirs)}{verdict}", flush=True)
            misses += not row.is_met
    return int(misses > 0)


def _shown(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.2f}"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
