"""A forked child inherits locks and queues, but not the threads that would release them."""

import os
import threading
from collections.abc import Callable
from typing import Protocol
from weakref import WeakSet


class Resettable(Protocol):
    def reset_after_fork(self) -> None: ...


_watched: WeakSet[Resettable] = WeakSet()


def reset_in_children(target: Resettable) -> None:
    _watched.add(target)


def after_fork(action: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


def _reset_all() -> None:
    for target in list(_watched):
        target.reset_after_fork()


after_fork(_reset_all)


class Lock:
    """A re-entrant lock that a forked child finds free."""

    def __init__(self) -> None:
        self.reset_after_fork()
        reset_in_children(self)

    def reset_after_fork(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()
