"""The errors that explicit reads and writes raise. An agent's tool call never sees them."""

import logging

logger = logging.getLogger("langchain_toolmemory")


class ToolMemoryError(Exception):
    """Base of every error raised by this package."""


class StoreUnavailableError(ToolMemoryError):
    """The database is locked, read-only, full or absent. Trying again later may work."""


class IncompatibleStoreError(ToolMemoryError):
    """The database or dump was written by a newer release."""


class InputError(ToolMemoryError, ValueError):
    """An argument, option or file is not usable. Nothing was changed."""


class RejectedError(ToolMemoryError):
    """The database works, but refuses this particular data."""


def missing_extra(extra: str, needed_for: str) -> InputError:
    return InputError(
        f'{needed_for} needs the "{extra}" extra. From a clone of the project, run: pip install ".[{extra}]"'
        f' (as a dependency: "langchain-toolmemory[{extra}]").'
    )
