"""What an adapter tells the engine about the run that a call belongs to."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec import Struct

from langchain_toolmemory.core.call import FailureKind
from langchain_toolmemory.core.caller import Identity


class Step(Struct, gc=False):
    """An earlier tool call of the same thread."""

    tool: str
    args: Any
    result: str | None
    """None if it was too large to keep."""
    failure: FailureKind | None = None


class Message(Struct, frozen=True, gc=False):
    """A message on its way to the model. Notes go on a request, or on the summary that replaced some."""

    role: Literal["request", "summary", "reply", "other"]
    text: str = ""
    id: str | None = None


class CallContext(Struct, gc=False):
    identity: Identity
    request: str | None = None
    agent: str | None = None
    project: str | None = None
    metadata: Mapping[str, Any] | None = None
    secrets: Sequence[str] = ()
    """From the run's settings, for a tool may echo them."""
    steps: Sequence[Step | str | None] | None = None
    """The thread so far, where the adapter can read it: calls, what people said, and None for a part that is lost."""
