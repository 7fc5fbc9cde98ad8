"""One tool call, as the log keeps it. Every text in it is already masked and bounded."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple, get_args

from msgspec import Meta, Struct
from msgspec.structs import replace

Status = Literal["success", "error", "timeout", "cancelled", "interrupted"]
STATUSES: tuple[Status, ...] = get_args(Status)
FAILURES: tuple[Status, ...] = ("error", "timeout")

FailureKind = Literal["arguments", "empty", "outage", "timeout", "rate_limit", "auth", "unknown_tool", "other"]
TRANSIENT: tuple[FailureKind, ...] = ("outage", "timeout", "rate_limit")

CHARACTERS_PER_TOKEN = 4
REQUEST, NOWHERE = "<request>", "<nowhere>"

_FINGERPRINT = re.compile(r"(?<=^mcp-)[0-9a-f]{8}$")  # each tool of an unnamed MCP server has its own
_CONTENTS = ("args", "original_args", "output", "error", "request", "metadata", "summary", "evaluation", "names")


class ToolKey(NamedTuple):
    """A tool's identity. `origin` is empty unless it has an MCP server or a label."""

    name: str
    origin: str = ""

    @property
    def source(self) -> tuple[str, str]:
        """Equal for tools that may read the same data, as far as their origins and the prefixes of their names show."""
        return _FINGERPRINT.sub("", self.origin), self.name.rpartition("__")[0]

    def __str__(self) -> str:
        return f"{self.name} ({self.origin})" if self.origin else self.name


class Retry(Struct, omit_defaults=True):
    """How a successful call differs from the failure just before it."""

    of: str
    changed: list[str] = []
    added: list[str] = []
    renamed: dict[str, str] = {}
    """The new name of each path that kept its value and its place."""
    moved: dict[str, str] = {}
    """The new path of each that kept its value and its name."""
    between: list[str] = []
    """Other tools that succeeded meanwhile."""


class Mention(Struct, array_like=True, gc=False):
    """What a thread had shown of one argument's value, before the call."""

    source: str = ""
    """`REQUEST`, `NOWHERE` or the tool that first returned it. Empty if the thread is not wholly known."""
    used_by: tuple[str, ...] = ()
    """The tools that had succeeded with it as an argument, latest last."""
    status: str = ""
    """As the latest of those reported it."""


class Call(Struct, omit_defaults=True, kw_only=True, gc=False):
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
    failure_kind: FailureKind | None = None
    mentions: dict[str, Mention] | None = None
    names: str | None = None
    """For a look-up, the names in its whole result, one to a line."""
    tool_call_id: str | None = None
    run_id: str | None = None
    trace_id: str | None = None
    undated: bool = False
    """Its source gave no time, so `started_at` is that of the import, and only keeps the order."""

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


def map_contents(call: Call, change: Callable[[Any], Any]) -> Call:
    """A copy with `map_leaves` applied to all that a caller, a tool or a model wrote."""
    return replace(call, **{name: map_leaves(getattr(call, name), change) for name in _CONTENTS})
