"""A script that runs its arguments as a program, and leaves none of that program's processes alive.

On Linux it is a subreaper, so even a daemon stays below it, where it can be found and metered. It
kills all its descendants when the program ends, or when its own stdin closes, as happens if its
worker dies. A byte on stdin sends them SIGTERM.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading

import psutil

NOT_STARTED, SIGNALLED = 127, 128  # exit statuses, as in a shell; a signal adds its number
_PR_SET_CHILD_SUBREAPER = 36


def _signal_descendants(number: int) -> None:
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def _follow_stdin() -> None:
    while os.read(sys.stdin.fileno(), 1):
        _signal_descendants(signal.SIGTERM)
    _signal_descendants(signal.SIGKILL)


def adopt_orphans() -> None:
    """Makes this process the parent of any descendant whose own parent ends, where Linux allows."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def main(command: list[str]) -> int:
    """Runs `command`, and returns its exit status, NOT_STARTED, or SIGNALLED plus a signal."""
    adopt_orphans()
    signal.signal(signal.SIGTERM, lambda *_: None)  # the supervisor has to outlive the program
    try:
        program = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        return NOT_STARTED
    threading.Thread(target=_follow_stdin, daemon=True).start()
    while (ended := os.wait())[0] != program.pid:  # reaps adopted orphans meanwhile
        pass
    program.returncode = status = os.waitstatus_to_exitcode(ended[1])
    with contextlib.suppress(OSError):  # where orphans are not adopted, this finds most of them
        os.killpg(program.pid, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            _signal_descendants(signal.SIGKILL)
            os.wait()
    return status if status >= 0 else SIGNALLED - status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
