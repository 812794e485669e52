"""Starts a sweep's workers as forks of the test process, which saves each one seconds of imports.

A fork runs the product's own worker over the product's own pipes, and can be watched and killed
like any other. Its memory includes the test process's, so a test of memory, or of how a worker
starts, is marked `spawns`.
"""

import gc
import os
import signal
import subprocess
import sys
import traceback

import torch

from engines.events import Phase
from engines.jobs import CommandJob
from engines.stopwatch import Stopwatch
from explore.sweep import worker

IS_SAFE = sys.platform == "linux" and not torch.cuda.is_available()
_warmed_up = set()


def fork_worker(executor, environment):
    """Replaces `LocalExecutor._spawn`."""
    for job in executor._warm_up:  # once here, so that no fork has to import or load anything
        if not isinstance(job, CommandJob) and repr(job) not in _warmed_up:
            _warmed_up.add(repr(job))
            worker.run_job(job, Stopwatch(_ignore, Phase.SETUP), _ignore)
    # Popen forks and connects the pipes. The worker then runs in place of the command.
    return subprocess.Popen(
        ["false"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: _serve(environment),
    )


def _serve(environment):
    try:
        gc.freeze()  # or collecting would copy all of the parent's memory
        gc.enable()
        inherited = sys.stdin, sys.stdout, sys.stderr  # noqa: F841 (freeing one closes a number)
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        sys.stdin, sys.stdout, sys.stderr = os.fdopen(0), os.fdopen(1, "w"), os.fdopen(2, "w")
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.environ.update(environment)
        sys.argv = ["worker", str(os.getppid())]
        worker.main()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _ignore(event):
    pass
