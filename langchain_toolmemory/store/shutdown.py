"""Gives pending records a last, bounded chance to land when a process ends."""

import atexit
import os
import signal
import sys
import threading
import time
from typing import Protocol
from weakref import WeakSet

EXIT_DEADLINE = 5.0


class Flushable(Protocol):
    def flush(self, timeout: float) -> bool: ...


_writers: WeakSet[Flushable] = WeakSet()
_hooked_in: set[int] = set()


def drain_at_exit(writer: Flushable) -> None:
    _writers.add(writer)
    if (pid := os.getpid()) in _hooked_in:
        return
    _hooked_in.add(pid)
    atexit.register(_drain)
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        # Its children leave through os._exit, which skips atexit.
        multiprocessing.util.Finalize(None, _drain, exitpriority=0)
        # And leaving `with Pool()` ends its workers with SIGTERM.
        on_main_thread = threading.current_thread() is threading.main_thread()
        if on_main_thread and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, _drain_and_terminate)


def _drain() -> None:
    deadline = time.monotonic() + EXIT_DEADLINE
    for writer in list(_writers):
        writer.flush(max(0.0, deadline - time.monotonic()))


def _drain_and_terminate(number: int, _: object) -> None:
    _drain()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
