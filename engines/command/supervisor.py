"""Runs its arguments as a program, and sees to it that nothing which that starts is left.

On Linux it adopts orphans, so even a daemon stays below it, where it can be metered and found. It
ends them all when the program ends, or when its own stdin closes, as it does if its worker dies.
A byte on stdin asks them to stop. Its exit status is the program's, or 128 and a signal's number.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading

import psutil

NOT_STARTED, SIGNALLED = 127, 128
_PR_SET_CHILD_SUBREAPER = 36


def _signal_all(number: int) -> None:
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def _obey() -> None:
    while os.read(sys.stdin.fileno(), 1):
        _signal_all(signal.SIGTERM)
    _signal_all(signal.SIGKILL)


def main(words: list[str]) -> int:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    signal.signal(signal.SIGTERM, lambda *_: None)  # it has to outlive them
    try:
        program = subprocess.Popen(words, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        print(f"{words[0]}: {error.strerror}", file=sys.stderr)
        return NOT_STARTED
    threading.Thread(target=_obey, daemon=True).start()
    while (ended := os.wait())[0] != program.pid:
        pass
    program.returncode = status = os.waitstatus_to_exitcode(ended[1])
    with contextlib.suppress(OSError):  # where orphans are not adopted, this finds most of them
        os.killpg(program.pid, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            _signal_all(signal.SIGKILL)
            os.wait()
    return status if status >= 0 else SIGNALLED - status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
