"""Decides how a call ended, from what it raised or returned.

Framework types are recognised by name, so that the command line starts without importing LangChain.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from http import HTTPStatus
from typing import Any

import msgspec

from langchain_toolmemory.core.call import Status
from langchain_toolmemory.core.messages import tool_result
from langchain_toolmemory.errors import logger

FailurePredicate = Callable[[Any], bool | None]

UNEXPLAINED = "The tool reported a failure."

_REPORTING = re.compile(
    r"\s*(?:(?P<json>\{)|(?:(?i:error)|[\w.]*(?:Error|Exception)):)|Error (?:executing|calling|invoking) "
).match


class Outcome(msgspec.Struct, gc=False):
    status: Status
    content: Any = None
    error: str | None = None
    vouched_for: bool = False
    """The user's own predicate calls it a success."""


class _Verdict(msgspec.Struct):
    error: Any = None
    ok: Any = None
    success: Any = None


_decode_verdict = msgspec.json.Decoder(_Verdict).decode


def ancestry(value: object) -> frozenset[str]:
    kind: type = type(value)
    return _ancestry(kind)


@lru_cache(maxsize=512)
def _ancestry(kind: type) -> frozenset[str]:
    return frozenset(base.__name__ for base in kind.__mro__)


def outcome_of(
    output: Any = None, error: BaseException | str | None = None, failed: FailurePredicate | None = None
) -> Outcome:
    if isinstance(error, BaseException):
        status = _status_of(error)
        return Outcome(status, output, _described(error) if status in ("error", "timeout") else None)
    content, flagged = tool_result(output)
    if error:
        return Outcome("error", content, str(error))
    if flagged:
        return Outcome("error", None, _as_text(content))
    verdict = _ask(failed, content) if failed else None
    if verdict is False:
        return Outcome("success", content, vouched_for=True)
    message = _reported_error(content)
    if message is None and not verdict:
        return Outcome("success", content)
    return Outcome("error", content, message or _as_text(content))


def outcome_of_hit(output: Any) -> Outcome:
    """Only successes are cached, so there is nothing to judge."""
    return Outcome("success", tool_result(output)[0])


def _status_of(error: BaseException) -> Status:
    names = ancestry(error)
    # LangGraph pauses or redirects a run by raising, so both reach us looking like failures.
    if "GraphBubbleUp" in names:
        return "interrupted"
    if "Exception" not in names or "CancelledError" in names:
        return "cancelled"
    mcp_timeout = getattr(getattr(error, "error", None), "code", None) == HTTPStatus.REQUEST_TIMEOUT
    return "timeout" if mcp_timeout or any("Timeout" in name for name in names) else "error"


def _described(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def _reported_error(content: Any) -> str | None:
    if isinstance(content, str):
        if (opening := _REPORTING(content, 0, 200)) is None or not opening["json"]:
            return opening and content
        try:
            verdict = _decode_verdict(content)
        except (ValueError, RecursionError):
            return None
    elif isinstance(content, dict):
        verdict = _Verdict(content.get("error"), content.get("ok"), content.get("success"))
    elif isinstance(fields := getattr(content, "__dict__", None), dict):
        verdict = _Verdict(fields.get("error"), fields.get("ok"), fields.get("success"))
    else:
        return None
    # A number under "error" is a measurement or a code, as in {"mean": 3.1, "error": 0.2}.
    if isinstance(verdict.error, str | dict | list | BaseException) and verdict.error:
        return _as_text(verdict.error)
    if verdict.error is True or verdict.ok is False or verdict.success is False:
        return _as_text(content)
    return None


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


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value or UNEXPLAINED
    try:
        return msgspec.json.encode(value).decode()
    except (TypeError, ValueError, RecursionError):
        return _described(value) if isinstance(value, BaseException) else UNEXPLAINED
