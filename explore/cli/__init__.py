"""The command line: a thin layer over the API. Results go to stdout, and all else to stderr."""

import atexit
import gc
import io
import os
import sys

from explore.cli.commands import EXIT_BAD_INPUT, EXIT_FAILED, app
from explore.errors import InputError, SweepError
from explore.streams import ignoring_write_errors
from measure.text import escape_controls


def main() -> None:
    """Runs the command in `sys.argv`, and turns an error into its message and an exit status."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # a match may run beside a sweep, or a rival
    # The libraries that a command imports are a great many objects, and none of them is garbage.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # the locale's may lack the letters of a name
    sys.stderr = ignoring_write_errors(sys.stderr)
    try:
        app(prog_name="explore")
    except (InputError, SweepError, OSError) as error:
        print(escape_controls(str(error), keep="\n"), file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_FAILED)
