"""The command line: a thin layer over the API. Results go to stdout, and all else to stderr."""

import atexit
import gc
import io
import os
import sys

import typer

from explore.cli import games, results, sweeps
from explore.cli.options import BAD_INPUT, FAILED
from explore.errors import InputError, SweepError

app = typer.Typer(
    help="Explores the design space of a self-play game engine, and accounts for the cost.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for group in (sweeps, results, games):
    app.add_typer(group.app)


def main() -> None:
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # a match may run beside a sweep, or a rival
    # The libraries that a command imports are a great many objects, and none of them is garbage.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # the locale's may lack the letters of a name
    try:
        app(prog_name="explore")
    except (InputError, SweepError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
