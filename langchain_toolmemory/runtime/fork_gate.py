"""Holds a fork back until no SQLite connection is in use, and closes them all first.

SQLite keeps its locks in process-wide tables. A child that inherits an open connection believes that a
thread which no longer exists holds them, and either waits for ever or writes without them.
"""

import os
import threading
from typing import Protocol
from weakref import WeakSet

_LONGEST_WAIT = 10.0


class Holder(Protocol):
    def dispose(self) -> None:
        """Closes its connections."""


class _Gate:
    def __init__(self) -> None:
        self.holders: WeakSet[Holder] = WeakSet()
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._users: dict[int, int] = {}
        self._forking = False

    def __enter__(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            while self._forking and thread not in self._users:
                self._changed.wait()
            self._users[thread] = self._users.get(thread, 0) + 1

    def __exit__(self, *_: object) -> None:
        thread = threading.get_ident()
        with self._changed:
            if (remaining := self._users.pop(thread, 1) - 1) > 0:
                self._users[thread] = remaining
            elif self._forking:
                self._changed.notify_all()

    def close(self) -> None:
        self._changed.acquire()
        self._forking = True
        self._changed.wait_for(lambda: self._users.keys() <= {threading.get_ident()}, _LONGEST_WAIT)
        for holder in list(self.holders):
            holder.dispose()

    def open(self) -> None:
        self._forking = False
        self._changed.notify_all()
        self._changed.release()


gate = _Gate()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=gate.close, after_in_parent=gate.open, after_in_child=gate.reset)
