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
        return None
    _hooked_in.add(pid)
    atexit.register(_drain)
    multiprocessing, billiard = sys.modules.get("multiprocessing"), sys.modules.get("billiard.process")
    on_main_thread = os.name == "posix" and threading.current_thread() is threading.main_thread()
    if billiard and billiard.current_process().name != "MainProcess":
        return _hook_celery_child(on_main_thread)
    if multiprocessing and multiprocessing.parent_process():
        # Its children leave through os._exit, which skips atexit.
        multiprocessing.util.Finalize(None, _drain, exitpriority=0)
        # And leaving `with Pool()` ends its workers with SIGTERM.
        if on_main_thread and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            _catch_sigterm()
    return None


def _hook_celery_child(on_main_thread: bool) -> None:
    """It leaves through os._exit, from its own handler of SIGTERM or when it is recycled."""
    if signals := sys.modules.get("celery.signals"):
        signals.worker_process_shutdown.connect(lambda **_: _drain(), weak=False)
    if on_main_thread and callable(theirs := signal.getsignal(signal.SIGTERM)):
        signal.signal(signal.SIGTERM, lambda number, frame: (_drain(), theirs(number, frame)))  # type: ignore[func-returns-value]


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
