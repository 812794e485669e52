"""What several test modules share."""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import safetensors.numpy
import sqlalchemy as sa
import torch

import explore
from engines.arrays import Buffers
from engines.games import checks
from explore import InputError, cli

PATIENCE_SECONDS = 180
ROOT = Path(__file__).parent.parent
HIVE_SPACE = ROOT / "spaces" / "hive.yaml"
CONFIGS = sorted((ROOT / "configs").glob("*.yaml"))
CLUSTER_PROFILES = [path for path in CONFIGS if "\nkind: " in path.read_text()]
NODE_PROFILES = [path for path in CONFIGS if path not in CLUSTER_PROFILES]
CONNECT_FOUR = ROOT / "examples" / "connect_four" / "game.py"
BREAKTHROUGH = ROOT / "examples" / "breakthrough" / "game.py"
TRANSFORMER = CONNECT_FOUR.with_name("transformer.py")
# Makes that example a game with one board and no choices, as every game of 0.1.0 was.
ONE_BOARD = "observe = planes\ndel BOARDS, ACTION_ENCODINGS, SYMMETRIES"
EXPLORE = [sys.executable, "-m", "explore"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

# Four designs that take a fraction of a second each.
TINY_SPACE = """\
name: tiny
game: hive
parameters:
  board: [simple, hybrid]
  depth: [1, 2]
  filters: 4
  window: 5
  episodes: 4
  simulations: 4
  max_plies: 12
  at_limit: queen_pressure
budget: {iterations: 2}
evaluate:
  games: 10
  simulations: 2
  checkpoints: 2
  rules: {max_plies: 12, at_limit: queen_pressure}
"""
# Overrides that make any space's trials take a moment.
QUICK = {"parameters": "{depth: 1, filters: 4, episodes: 4, simulations: 4}", "repeats": 1}
QUICK |= {"budget": "{iterations: 1}", "evaluate": "{games: 4, checkpoints: 1, simulations: 2}"}


def edited(folder, more, source=CONNECT_FOUR, name="mine.py"):
    """Saves a copy of a file with `more` code at its end, and returns the path."""
    (path := folder / name).write_text(f"{source.read_text()}\n{more}\n")
    return str(path)


def sweep(space, folder, **options):
    """Runs a space's trials alone, with its study in `folder`."""
    options = {"rating": 0, "report": False, "quiet": True, "workers": 1} | options
    return explore.run(space, db=folder / "studies.db", out=folder, **options)


def without_metadata(weights):
    """A checkpoint's tensors alone, since its description differs with its design."""
    return safetensors.numpy.save(safetensors.numpy.load(weights))


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def labelled_positions(game):
    return read_jsonl(ROOT / "tests" / "data" / f"{game}-positions.jsonl")


def random_game(game, seed, plies):
    return checks.random_game(game, np.random.default_rng(seed), plies)


def command(*arguments, cwd, status=0):
    """Runs the command line in this process, and checks its exit status and for a traceback."""
    stdout, returncode = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), 0
    with _file_as_stderr() as stderr, pytest.MonkeyPatch.context() as patch:
        patch.chdir(cwd)
        patch.setattr(sys, "argv", ["explore", *map(str, arguments)])
        patch.setattr(sys, "stdout", stdout)
        patch.setattr(sys, "stderr", stderr)
        try:
            cli.main()
        except SystemExit as ending:
            returncode = ending.code or 0
        stdout.seek(0), stderr.seek(0)
        done = subprocess.CompletedProcess(arguments, returncode, stdout.read(), stderr.read())
    return _checked(done, status)


@contextlib.contextmanager
def _file_as_stderr():
    """Yields a file that gets all that workers and C libraries write to their standard error."""
    saved = os.dup(2)
    with tempfile.TemporaryFile("a+", buffering=1, encoding="utf-8") as file:
        os.dup2(file.fileno(), 2)
        try:
            yield file
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def command_process(*arguments, cwd, status=0):
    """Does what `command` does in a new interpreter, for tests of the process itself."""
    done = subprocess.run([*EXPLORE, *map(str, arguments)], cwd=cwd, capture_output=True, text=True)
    return _checked(done, status)


def _checked(done, status):
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def url_of(db):
    """SQLAlchemy's, for a file or a server."""
    if isinstance(db, Path):
        return f"sqlite:///{db}"
    return db.replace("postgresql:", "postgresql+psycopg:")


def execute(db, statement):
    engine = sa.create_engine(url_of(db), poolclass=sa.NullPool, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        result = connection.execute(sa.text(statement))
        return result.all() if result.returns_rows else None


def encode(encoding, positions):
    return encoding.encode(positions, Buffers())


def children(game, state):
    """The state after each legal move."""
    moves = game.positions(state[None]).moves
    return game.play(np.tile(state, (len(moves), 1)), moves)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(InputError):  # the study may not exist yet
            if condition():
                return
        time.sleep(0.2)
    pytest.fail("waited in vain")


def table(folder, name, study=None):
    return explore.export(name, db=folder / "studies.db", study=study)


def states(folder):
    return list(table(folder, "trials").state)


def wait_for_phase(folder, phase, attempt=1, study=None):
    wanted = f"phase == '{phase}' and attempt == {attempt}"
    wait_for(lambda: len(table(folder, "ledger", study).query(wanted)))


def workers_of(driver):
    """Or of a Dask worker."""
    found = []
    with contextlib.suppress(psutil.NoSuchProcess):
        for child in psutil.Process(driver.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                found += [child] * ("explore.sweep.worker" in child.cmdline())
    return found


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def last_weights(folder, study=None, db=None):
    """By design and repeat, for TINY_SPACE's axes."""
    rows = explore.export("checkpoints", db=db or folder / "studies.db", study=study)
    return {
        (row.board, row.depth, row.repeat): (folder / row.weights).read_bytes()
        for row in rows.itertuples()
    }


class Trap:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)
