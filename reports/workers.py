"""Shares work out among forked copies of this process, where that is safe."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_PROCESSES = 4
_inherited: list[Any] = []  # a fork gets the work this way, so it need not be picklable


@contextmanager
def mapped(work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Iterator[Result]]:
    """The results in order. The caller is free to do something else before it takes them."""
    may_fork = sys.platform == "linux" and threading.active_count() == 1
    may_fork &= not multiprocessing.current_process().daemon
    processes = min(len(os.sched_getaffinity(0)), len(items), _MOST_PROCESSES) if may_fork else 1
    if processes < 2:
        yield map(work, items)
        return
    pool = ProcessPoolExecutor(
        processes, multiprocessing.get_context("fork"), _inherit, (work, items)
    )
    try:
        yield pool.map(_do, range(len(items)))
    finally:
        pool.shutdown(cancel_futures=True)


def _inherit(*task: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    gc.freeze()  # or a collection would copy all the parent's pages
    _inherited[:] = task


def _do(number: int) -> Any:
    work, items = _inherited
    return work(items[number])
