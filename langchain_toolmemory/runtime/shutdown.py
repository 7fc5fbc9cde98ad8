"""Gives pending records a last, bounded chance to land when a process ends."""

import atexit
import os
import signal
import sys
import threading
import time
from typing import Protocol
from weakref import WeakSet

from langchain_toolmemory.runtime.background import start_thread
from langchain_toolmemory.runtime.forking import after_fork

EXIT_DEADLINE = 5.0


class Flushable(Protocol):
    def flush(self, timeout: float) -> bool: ...


_writers: WeakSet[Flushable] = WeakSet()
_hooked_in: set[int] = set()
_terminating = threading.Event()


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
        if on_main_thread and os.name == "posix" and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            _catch_sigterm()


def _catch_sigterm() -> None:
    # Python misses a signal that arrives just as the main thread starts to wait for a lock, and the pool would then
    # wait for this worker for ever. The wakeup pipe does not miss it, so a thread sends it again.
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    if (taken := signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)) != -1:
        signal.set_wakeup_fd(taken)
        return
    after_fork(lambda: (signal.set_wakeup_fd(-1), signal.signal(signal.SIGTERM, signal.SIG_DFL)))
    signal.signal(signal.SIGTERM, _drain_and_terminate)
    start_thread("toolmemory-sigterm", _resend_sigterm, signals, threading.get_ident())


def _resend_sigterm(signals: int, main_thread: int) -> None:
    while signal.SIGTERM not in os.read(signals, 64):
        pass
    while not _terminating.wait(0.1) and signal.getsignal(signal.SIGTERM) is _drain_and_terminate:
        signal.pthread_kill(main_thread, signal.SIGTERM)


def _drain() -> None:
    deadline = time.monotonic() + EXIT_DEADLINE
    for writer in list(_writers):
        writer.flush(max(0.0, deadline - time.monotonic()))


def _drain_and_terminate(number: int, _: object) -> None:
    _terminating.set()
    _drain()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
