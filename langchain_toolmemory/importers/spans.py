"""Finds the calls in a trace. A tool's span says little by itself, so the rest comes from the spans around it."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import xxhash
from msgspec import Struct

from langchain_toolmemory.core.call import Status
from langchain_toolmemory.core.clock import read_time
from langchain_toolmemory.core.messages import fields_of, role_of, text_of
from langchain_toolmemory.importers.imported_call import ImportedCall, Part, as_bytes, decoded, first_of, mappings_in
from langchain_toolmemory.recording.returned_errors import as_message

_MESSAGE_REPR = re.compile(r"(?s)content=(.*) name='[^']*'(?: id='[^']*')? tool_call_id='([^']*)'(.*)").fullmatch
_ENDINGS: dict[str, Status] = {
    "GraphInterrupt": "interrupted",
    "ParentCommand": "interrupted",
    "CancelledError": "cancelled",
}
_TRACERS_OWN = ("langgraph_", "checkpoint_", "ls_", "lc_", "LANGSMITH_", "LANGCHAIN_", "langfuse_", "_")
_THREAD_KEYS = ("thread_id", "session_id", "conversation_id", "langfuse_session_id")
_USER_KEYS = ("user_id", "langgraph_auth_user_id", "langfuse_user_id")


class Span(Struct, kw_only=True):
    """Fields that a record does not give are None, since a span may be sent in pieces."""

    id: str
    trace: str
    parent: str | None = None
    tool: str | None = None
    possible_tool: str | None = None
    """Its name, from a tracer that does not say which spans are tools."""
    start: float | None = None
    end: float | None = None
    input: Any = None
    output: Any = None
    error: str | None = None
    tokens: float | None = None
    tool_call_id: Any = None
    caller: Any = None
    thread: Any = None
    agent: Any = None
    metadata: Mapping[str, Any] | None = None
    said: Sequence[tuple[str, str]] | None = None
    """The user's and the system's messages in its input, with their roles."""
    specifications: Mapping[str, Mapping[str, Any]] | None = None
    asked: Sequence[tuple[Any, Any, Any]] = ()
    """The calls in a model's reply: id, tool and arguments."""

    def with_metadata(self, metadata: Any) -> "Span":
        """Takes up a LangChain run's metadata, which every tracer passes on."""
        if isinstance(metadata, Mapping):
            self.caller = self.caller or first_of(metadata, *_USER_KEYS)
            self.thread = self.thread or first_of(metadata, *_THREAD_KEYS)
            self.agent = self.agent or metadata.get("lc_agent_name")
            own = (key for key in metadata if not str(key).startswith(_TRACERS_OWN))
            self.metadata = {key: metadata[key] for key in own if key not in (*_USER_KEYS, *_THREAD_KEYS)} or None
        return self

    def part(self) -> Part:
        return Part(self.trace, self, self.start)


def span_time(value: Any) -> float | None:
    return read_time(value) if value else None


def said_in(value: Any, *, root: bool = False) -> list[tuple[str, str]] | None:
    """Only at the root of a trace is bare text taken for the user's."""
    value = decoded(value)
    if isinstance(value, Mapping):
        value = first_of(value, "messages", "contents", "input", "question", "query")
    if isinstance(value, str):
        return [("user", value)] if root else None
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list) and mappings_in(value[0]):
        value = value[0]  # a batch of one prompt
    said = []
    for message in value if isinstance(value, list) else ():
        fields = {"role": "user", "content": message} if isinstance(message, str) and root else fields_of(message)
        parts = [part.get("text", part.get("content")) for part in mappings_in(fields.get("parts"))]
        if role_of(fields) in ("user", "system") and (text := text_of(fields.get("content") or parts)):
            said.append((role_of(fields), text))
    return said or None


def trace_calls(pieces: Iterable[Span]) -> Iterator[ImportedCall]:
    spans: dict[str, Span] = {}
    for piece in pieces:
        whole = spans.setdefault(piece.id, piece)
        for name in Span.__struct_fields__ if whole is not piece else ():
            if (value := getattr(piece, name)) is not None:
                setattr(whole, name, value)
    ordered = sorted(spans.values(), key=lambda span: span.start or 0)
    specifications = {name: one for span in ordered for name, one in (span.specifications or {}).items()}
    # Such a span is a tool's if one of its name returned a tool's message, or was offered to the model.
    marked = {span.tool for span in ordered}
    tools = {
        span.possible_tool for span in ordered if span.possible_tool and first_of(decoded(span.output), "tool_call_id")
    }
    for span in ordered:
        if span.possible_tool not in marked and (span.possible_tool in tools or span.possible_tool in specifications):
            span.tool = span.tool or span.possible_tool
    # A trace that serves two users must not lend one's name to the other's calls.
    sole = {name: _sole(getattr(span, name) for span in ordered) for name in ("caller", "thread")}
    latest, heard = next((span.said for span in ordered if span.said), None), set[str]()
    asked: Sequence[tuple[Any, Any, Any]] = ()
    for span in ordered:
        latest, asked = span.said or latest, span.asked or asked
        if not span.tool or (span.end is None and span.output is None and span.error is None):
            continue
        lineage = _lineage(span, spans)
        if any(
            outer.tool == span.tool and decoded(outer.input) in (None, decoded(span.input)) for outer in lineage[1:]
        ):
            continue  # two instrumentations saw one call
        said = latest or []
        output, failed, call_id = _result(span.output)
        error = span.error or (as_message(output or "") if failed else None)
        yield ImportedCall(
            fingerprint=xxhash.xxh3_128_digest(as_bytes((span.trace, span.id))),
            tool=span.tool,
            args=_arguments(span, span.tool_call_id or call_id, asked),
            output=None if error else output,
            error=error and (error.partition("Traceback (most recent call last)")[0].strip() or error),
            status=next((status for name, status in _ENDINGS.items() if name in (error or "")[:50]), None),
            at=span.start,
            duration=max(span.end - span.start, 0) if span.start and span.end else None,
            tokens=int(span.tokens) if span.tokens else None,
            request=next((text for role, text in reversed(said) if role == "user"), None),
            said=[text for _, text in said if text not in heard],
            caller=next((one.caller for one in lineage if one.caller), sole["caller"]),
            thread_id=next((one.thread for one in lineage if one.thread), sole["thread"]),
            agent=next((str(one.agent) for one in lineage if one.agent), None),
            metadata=span.metadata,
            specification=specifications.get(span.tool),
            tool_call_id=span.tool_call_id or call_id,
            run_id=span.id,
            trace_id=span.trace,
        )
        heard.update(text for _, text in said)


def _arguments(span: Span, call_id: Any, asked: Sequence[tuple[Any, Any, Any]]) -> Any:
    """A span may leave them out, or give a lone one without its name. The model's reply has them whole."""
    if isinstance(args := decoded(span.input), Mapping):
        # A decorator logs how the function was called.
        wrapped = args.keys() <= {"args", "kwargs", "sanitize_inputs_outputs"} and not args.get("args")
        return args["kwargs"] if wrapped and isinstance(args.get("kwargs"), Mapping) else args
    for its_id, tool, text in asked:
        whole = decoded(text)
        if (
            tool == span.tool
            and isinstance(whole, Mapping)
            and (its_id == call_id if call_id else [*whole.values()] == [span.input])
        ):
            return whole
    return args


def _sole(values: Iterable[Any]) -> Any:
    distinct = {str(value): value for value in values if value}
    return next(iter(distinct.values())) if len(distinct) == 1 else None


def _lineage(span: Span, spans: Mapping[str, Span]) -> list[Span]:
    """The span and those that enclose it, innermost first."""
    found = {span.id: span}
    while (parent := spans.get(span.parent or "")) and parent.id not in found:
        found[parent.id] = span = parent
    return list(found.values())


def _result(output: Any) -> tuple[Any, bool, Any]:
    """What the model read, whether it is flagged as an error, and the call's id: out of whatever wraps them."""
    value = decoded(output)
    if isinstance(value, str):
        if printed := _MESSAGE_REPR(value):
            with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
                return ast.literal_eval(printed[1]), "status='error'" in printed[3], printed[2]
        return value, False, None
    if messages := mappings_in(first_of(first_of(value, "update"), "messages")):  # a LangGraph Command
        value = messages[-1]
    fields = fields_of(value) if isinstance(value, Mapping) else {}
    if "content" in fields and "tool_call_id" in fields:
        return text_of(fields["content"]) or fields["content"], fields.get("status") == "error", fields["tool_call_id"]
    if fields.keys() <= {"content", "isError", "structuredContent", "_meta"} and mappings_in(fields.get("content")):
        return text_of(fields["content"]), fields.get("isError") is True, None
    return output, False, None
