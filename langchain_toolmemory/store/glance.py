"""One connection that is kept open for the two questions that agents ask most: is this thread new, and is this
cached result still valid? Without the pool and a worker thread, each costs a fraction of a usual query.
"""

import threading
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Engine

from langchain_toolmemory.core import forking
from langchain_toolmemory.store.backends import Backend


class Glancer:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.reset_after_fork()
        forking.reset_in_children(self)

    def reset_after_fork(self) -> None:
        self._using = threading.Lock()
        self._driver: Any = None

    def connect(self, engine: Engine) -> None:
        """Never on an agent's path."""
        with self._using:
            if self._driver is None:
                pooled = engine.raw_connection()
                self._driver = pooled.driver_connection
                pooled.detach()

    def number(self, sql: str, parameters: Sequence[str], deadline: float) -> int | None:
        """None if the connection is absent, busy or broken. Raises `TimeoutError` at the deadline."""
        if not self._using.acquire(blocking=False):
            return None
        try:
            return self._driver and self._backend.glance(self._driver, sql, parameters, deadline)
        except BaseException as error:
            self._disconnect()  # its answer may still come, and be taken for the next question's
            if isinstance(error, TimeoutError) or not isinstance(error, Exception):
                raise
            return None
        finally:
            self._using.release()

    def dispose(self) -> None:
        if self._using.acquire(timeout=1.0):
            self._disconnect()
            self._using.release()

    def _disconnect(self) -> None:
        driver, self._driver = self._driver, None
        if driver:
            driver.close()
