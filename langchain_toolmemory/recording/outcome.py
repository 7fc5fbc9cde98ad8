"""Decides how a call ended, from what it raised or returned."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from langchain_toolmemory.core.call import FailureKind, Status
from langchain_toolmemory.core.messages import tool_result
from langchain_toolmemory.errors import logger
from langchain_toolmemory.recording.failure_kinds import failure_kind_of
from langchain_toolmemory.recording.returned_errors import as_message, described_error, returned_error

FailurePredicate = Callable[[Any], bool | None]


class Outcome(msgspec.Struct, gc=False):
    status: Status
    content: Any = None
    error: str | None = None
    kind: FailureKind | None = None
    certain: bool = False
    """For a success, the user's own predicate says so. For a failure, more than plain wording does."""


def outcome_of(
    output: Any = None,
    error: BaseException | str | None = None,
    failed: FailurePredicate | None = None,
    args: object = None,
) -> Outcome:
    if isinstance(error, BaseException):
        return _raised(error, output, args)
    content, flagged = tool_result(output)
    if error or flagged:
        message = str(error) if error else as_message(content)
        kind = failure_kind_of(message, None, args)
        return Outcome(
            "timeout" if flagged and kind == "timeout" else "error", content if error else None, message, kind, True
        )
    verdict = _ask(failed, content) if failed else None
    if verdict is False:
        return Outcome("success", content, certain=True)
    found = returned_error(content)
    if found is None and not verdict:
        return Outcome("success", content)
    message = found.message if found else as_message(content)
    return Outcome(
        "error", content, message, failure_kind_of(message, None, args), bool(verdict or (found and found.certain))
    )


def _raised(error: BaseException, output: Any, args: object) -> Outcome:
    # By name, so that the engine needs no framework. LangGraph pauses or redirects a run by raising.
    names = {base.__name__ for base in type(error).__mro__}
    if "GraphBubbleUp" in names:
        return Outcome("interrupted", output)
    if not isinstance(error, Exception) or "CancelledError" in names:
        return Outcome("cancelled", output)
    kind = failure_kind_of(message := described_error(error), error, args)
    return Outcome("timeout" if kind == "timeout" else "error", output, message, kind, True)


def _ask(failed: FailurePredicate, content: Any) -> bool | None:
    # Agents turn objects into JSON text; the predicate gets the object either way.
    if isinstance(content, str) and content.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            content = msgspec.json.decode(content)
    try:
        verdict = failed(content)
    except Exception as error:
        logger.warning("A failure predicate raised %s; the call counts as failed.", type(error).__name__)
        return True
    return None if verdict is None else bool(verdict)
