"""One tool call, as the log keeps it. Every text in it is already masked and bounded."""

import random
import time
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple, get_args

from msgspec import Meta, Struct
from msgspec.structs import replace

from langchain_toolmemory.core.errors import InputError
from langchain_toolmemory.core.forking import after_fork

Status = Literal["success", "error", "timeout", "cancelled", "interrupted"]
STATUSES: tuple[Status, ...] = get_args(Status)
FAILURES: tuple[Status, ...] = ("error", "timeout")

_CONTENTS = ("args", "original_args", "output", "error", "request", "metadata", "summary", "evaluation")
# Not os.urandom, which gives up the GIL at each call; nor the shared generator, which a program may seed.
_random = random.Random()
after_fork(_random.seed)


class ToolKey(NamedTuple):
    """A tool's identity. `origin` is empty unless it has an MCP server or a label."""

    name: str
    origin: str = ""

    def __str__(self) -> str:
        return f"{self.name} ({self.origin})" if self.origin else self.name


class Retry(Struct, omit_defaults=True):
    """How a successful call differs from the failure just before it."""

    of: str
    changed: list[str] = []
    added: list[str] = []
    renamed: dict[str, str] = {}
    between: list[str] = []


class CallRecord(Struct, omit_defaults=True, kw_only=True, gc=False):
    """One execution of a tool, or one cache hit."""

    id: str
    tool: str
    status: Status
    started_at: datetime
    origin: str = ""
    args: Any = None
    output: Any = None
    error: str | None = None
    cached: bool = False
    duration: Annotated[float, Meta(ge=0)] | None = None
    tokens: Annotated[int, Meta(ge=0)] | None = None
    tokens_estimated: bool = False
    score: Annotated[float, Meta(ge=0, le=1)] | None = None
    caller: str | None = None
    thread_id: str | None = None
    agent: str | None = None
    request: str | None = None
    metadata: dict[str, Any] | None = None

    saved: float | None = None
    """For a hit, the seconds that the original execution took."""
    original_args: Any = None
    """For a repaired call, what the model wrote."""
    summary: str | None = None
    evaluation: str | None = None
    scored_by: Literal["judge", "feedback"] | None = None
    guided: bool | None = None
    """False in a held-out thread; None where no guidance was attached."""

    run: str | None = None
    """Groups the calls of a run that has no thread."""
    after: tuple[str, ...] = ()
    """Other tools that had succeeded earlier in the thread, latest last."""
    retry: Retry | None = None
    schema: str | None = None
    args_hash: str | None = None
    result_hash: str | None = None

    @property
    def key(self) -> ToolKey:
        return ToolKey(self.tool, self.origin)

    @property
    def failed(self) -> bool:
        return self.status in FAILURES

    @property
    def counts(self) -> bool:
        """Hits, cancellations and interrupts say nothing about how the tool behaves."""
        return not self.cached and self.status not in ("cancelled", "interrupted")

    @property
    def conversation(self) -> tuple[str | None, str | None]:
        return self.caller, self.thread_id or self.run


def map_leaves(preview: Any, change: Callable[[Any], Any]) -> Any:
    """A copy with each key and each plain value changed."""
    if type(preview) is dict:
        return {change(name): map_leaves(item, change) for name, item in preview.items()}
    return [map_leaves(item, change) for item in preview] if type(preview) is list else change(preview)


def map_contents(call: CallRecord, change: Callable[[Any], Any]) -> CallRecord:
    """A copy with `map_leaves` applied to all that a caller, a tool or a model wrote."""
    return replace(call, **{name: map_leaves(getattr(call, name), change) for name in _CONTENTS})


def new_id() -> str:
    """Starts with the time, so that the index on ids grows at one end."""
    return f"{time.time_ns() // 1000:013x}{_random.getrandbits(48):012x}"


def checked_fraction(value: float, name: str) -> float:
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return float(value)


def checked_count(value: int, name: str) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**31:
        raise InputError(f"{name} must be a whole number, 0 or more, not {value!r}.")
    return value


def name_of(tool: Any) -> str:
    name = getattr(tool, "name", tool)
    if not isinstance(name, str) or not name:
        raise InputError(f"Expected a tool or its name, not {tool!r}.")
    return name


def names_in(tools: Any) -> tuple[str, ...]:
    """One name or several, or the tools themselves. A bare string is a name, not a list of letters."""
    listed = [tools] if isinstance(tools, str) or hasattr(tools, "name") else tools
    return tuple(dict.fromkeys(map(name_of, listed)))
