"""Async methods. Logic is written once, synchronously, and awaited on a worker thread."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def async_version(method: Callable[P, R]) -> Callable[P, Coroutine[Any, Any, R]]:
    async def run(*args: P.args, **kwargs: P.kwargs) -> R:
        # By name, so that a subclass's override is the one that runs.
        bound: Callable[..., R] = getattr(args[0], method.__name__)
        return await asyncio.to_thread(bound, *args[1:], **kwargs)

    run.__name__ = f"a{method.__name__}"
    run.__doc__ = f"`{method.__name__}`, without blocking the event loop."
    run.__wrapped__ = method  # type: ignore[attr-defined]
    return run


def on_event_loop() -> bool:
    return asyncio._get_running_loop() is not None
