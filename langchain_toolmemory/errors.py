"""The errors that explicit reads and writes raise. An agent's tool call never sees them."""

import logging
from types import TracebackType

logger = logging.getLogger("langchain_toolmemory")


class ToolMemoryError(Exception):
    """Base of every error raised by this package."""


class StoreUnavailableError(ToolMemoryError):
    """The database is locked, read-only, full or absent. Trying again later may work."""


class UnwritableStoreError(StoreUnavailableError):
    """The database's file or folder cannot be written. Waiting will not help."""


class IncompatibleStoreError(ToolMemoryError):
    """The database or dump was written by a newer release."""


class InputError(ToolMemoryError, ValueError):
    """An argument, option or file is not usable. Nothing was changed."""


class RejectedError(ToolMemoryError):
    """The database works, but refuses this particular data."""


class ModelError(ToolMemoryError):
    """The model failed, refused, timed out, gave unusable output, or the day's budget is spent."""


class UnusableAnswerError(ModelError):
    """The provider refused this prompt, or the answer was not in the form asked for. Other prompts may work."""


class EmbeddingError(ToolMemoryError):
    """The embedding model failed."""


_warned: set[str] = set()
_MAX_WARNINGS = 1000


def warn_once(message: str) -> None:
    if message not in _warned and len(_warned) < _MAX_WARNINGS:
        _warned.add(message)
        logger.warning("%s", message)


class ErrorBoundary:
    """Goes round our work on an agent's path: whatever goes wrong in it, the agent carries on without that work."""

    def __init__(self, work: str) -> None:
        self._work = work

    def __enter__(self) -> None:
        return None

    def __exit__(self, _: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if not isinstance(error, Exception):
            return False
        if not isinstance(error, StoreUnavailableError):  # the writer reports outages
            while traceback and traceback.tb_next:
                traceback = traceback.tb_next
            place = traceback and f" in {traceback.tb_frame.f_code.co_qualname}"
            # Only our own errors are quoted: another's message may hold a caller's data.
            reason = str(error) if isinstance(error, ToolMemoryError) else f"It raised {type(error).__name__}{place}."
            warn_once(f"Skipped {self._work}; the agent carries on. {reason}")
        return True


def missing_extra(extra: str, needed_for: str) -> InputError:
    return InputError(
        f'{needed_for} needs the "{extra}" extra. From a clone of the project, run: pip install ".[{extra}]"'
        f' (as a dependency: "langchain-toolmemory[{extra}]").'
    )
