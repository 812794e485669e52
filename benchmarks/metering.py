"""What `explore.meter` adds to a job of one minute, in a new process."""

import subprocess
import sys
from collections.abc import Iterator

from benchmarks.comparison import Comparison

_SECONDS = 60
# The job sleeps, so all the CPU time in it is the meter's. Before and after it, wall time counts.
_JOB = f"""
import time
started = time.perf_counter()
import explore
with explore.meter() as cost:
    entered, cpu = time.perf_counter(), time.process_time()
    for number in range(6):
        with cost.phase(str(number)):
            time.sleep({_SECONDS} / 6)
    during, leaving = time.process_time() - cpu, time.perf_counter()
print(entered - started + during + time.perf_counter() - leaving)
"""


def compare() -> Iterator[Comparison]:
    seconds = float(subprocess.check_output([sys.executable, "-c", _JOB]))
    what = "Seconds that metering takes, with its imports"
    yield Comparison(what, seconds, "the job", _SECONDS, max_ratio=0.01)
