"""Recognises a failure that a tool returned instead of raising.

A result may also be *about* a failure: a log line, a linter's findings, the record of a job. Those are successes.
"""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec


class ReturnedError(NamedTuple):
    message: str
    certain: bool = True
    """False where only plain wording says so. Such a result is counted and learned from, but never edited."""


UNEXPLAINED = "The tool reported a failure."

_SHORT = 400
_LONGEST_ENVELOPE = 100_000
_CLASS = r"(?:\w+\.)*\w*(?:Error|Exception|Timeout|Denied|NotFound)"
_CERTAIN = re.compile(
    rf"\s*(?:[❌⛔🚫✗]\s*)?(?:(?:[Ee]rror|(?!The |This |One |No )[A-Z]\w* (?:\w+ )?(?:[Ee]rror|[Ee]xception)"
    rf"|{_CLASS})(?: \(?-?\d+\)?)?[:：]"
    rf"|(?:Error|ERROR) (?:\w+ing|while|occurred|during|in tool|from)\b|{_CLASS}\(.*\)\s*$|<\w*[Ee]rror[ >]"
    r"|Traceback \(most recent call last\)|An? (?:\w+ )?(?:error|exception) (?:has )?occurred|fatal: "
    r"|\(\w[\w.]*Error\) "
    r"|<tool_use_error>|(?:错误|錯誤|エラー|오류|Ошибка|Fehler|Erreur|Errore?|Erro) ?[:：])",
    re.DOTALL,
).match
_LIKELY = re.compile(
    r"\s*(?:[❌⛔🚫✗]|(?:Failed|Unable) to |Could ?n[o']t |Can(?:not|'t) (?:find|open|read|access|connect|create|parse)"
    r"|Invalid \w|Missing \w|Unknown (?:tool|command|function|parameter|argument|field)|No such \w|Permission denied"
    r"|Access denied|Unauthorized\b|Rate limit (?:exceeded|reached)|Too many requests|Service unavailable"
    r"|(?:HTTP )?[45]\d\d:? (?:Bad|Unauth|Forbid|Not |Too |Internal|Service|Gateway|Client|Server|Conflict|Unprocess)"
    r"|(?!No )(?:[^\s:]+ ){1,5}(?:failed(?: with|:|\.?$)|timed out|(?:is |was )?not (?:found|valid|provided)\b"
    r"|does not exist|must be (?:one of|provided|specified)|is required\b)|success: false\nerror: \S)"
).match
_NOT_THE_TOOLS_OWN = re.compile(
    r"Exception: an? |[^\n]*\(\d[\d,]* (?:events|occurrences|users)\)|(?s:.*)\n\W*(?:INFO|WARN(?:ING)?|DEBUG)\b"
    r"|(?:No|Standard|Mean|Squared|Absolute|Relative|Last|Latest|Total|Common)\b[\w ]{0,20} [Ee]rror:"
    r"|[\w ]*[Ee]rror: [\d.]+%?\s*$|(?:\d+|Build|Job|Tests?|Pipeline|Run|Deploy\w*|Workflow"
    r"|Payment)\b[^\n:]{0,30} failed"
).match
_EXIT = re.compile(
    r"(?i)(?:^|\n)\W{0,2}(?:(?:command|process) [\w ]{0,20})?exit(?:ed with)?[ _](?:code|status):? (-?\d+)\W*$"
).search
_OPENS_WITH_EXIT = re.compile(r"(?i)(?:command failed with )?exit[ _]code:? (-?\d+)\b").match
_REPR_ENVELOPE = re.compile(
    r"\{'(?:error|exception)': (?!None|False|''|0|\[\]|\{\})|\{'(?:ok|success)': False, 'error'"
).match

_VERDICTS = ("ok", "success", "successful", "succeeded")
_ERRORS = ("error", "Error", "errorMessage", "error_message", "errmsg", "exception", "errors")
_STATUSES = ("status", "status_code", "statusCode", "code", "result")
_EXITS = ("exit_code", "exitCode", "returncode", "return_code", "exit_status")
_FLAGS = ("isError", "is_error")
_EXPLANATIONS = {"message", "msg", "detail", "title", "reason", "body"}
_IDS = {"id", "job_id", "jobId", "run_id", "task_id", "uuid", "_id"}
_TELLING = frozenset({*_VERDICTS, *_ERRORS, *_STATUSES, *_EXITS, *_FLAGS, "detail", "message"})
_ENVELOPE = _TELLING | _EXPLANATIONS | {"type", "instance", "documentation_url", "request_id", "timestamp", "headers"}
_may_tell = re.compile(
    r'"(?:[Ee]rr|ok"|succe|status|code"|result"|exit|return_?code|is_?[Ee]rror|exception|detail"|message")'
).search
_NO_ERROR = re.compile(r"(?i)0|ok|none|null|false|success|no errors?").fullmatch


def returned_error(content: Any) -> ReturnedError | None:
    if not isinstance(content, str):
        fields = content if isinstance(content, dict) else getattr(content, "__dict__", None)
        if isinstance(content, BaseException):
            return ReturnedError(described_error(content))
        return _in_fields(fields, content) if isinstance(fields, dict) else None
    if content[:20].lstrip()[:1] == "{":
        if len(content) > _LONGEST_ENVELOPE or not _may_tell(content):
            return ReturnedError(content) if _REPR_ENVELOPE(content) else None
        with suppress(ValueError, RecursionError):
            return _in_fields(msgspec.json.decode(content), content)
        return ReturnedError(content) if _REPR_ENVELOPE(content) else None
    return _in_text(content)


def _in_text(text: str) -> ReturnedError | None:
    tail = text[-80:]
    if exited := _OPENS_WITH_EXIT(text) or ("xit" in tail and _EXIT(tail.removesuffix("\n"))):
        return ReturnedError(text) if int(exited[1]) else None
    head = text[:2000]
    certain = _CERTAIN(head)
    brief = len(text) <= _SHORT or head.startswith(("Failed to", "Unable to"))
    likely = brief and not certain and _LIKELY(head[:200])
    return ReturnedError(text, bool(certain)) if (certain or likely) and not _NOT_THE_TOOLS_OWN(head) else None


def _in_fields(fields: dict[Any, Any], whole: object) -> ReturnedError | None:
    if _TELLING.isdisjoint(fields):
        return None
    verdict = next((fields[name] for name in _VERDICTS if isinstance(fields.get(name), bool)), None)
    state = fields.get("status") or fields.get("state")
    is_record = isinstance(state, str) and not _IDS.isdisjoint(fields)
    if verdict or (is_record and verdict is None):
        return None
    others = [value for name, value in fields.items() if name not in _ENVELOPE and value]
    if error := next((fields[name] for name in _ERRORS if _is_error(fields.get(name), name, fields)), None):
        return ReturnedError(as_message(whole if error is True else error))
    exit_codes = [code for code in map(fields.get, _EXITS) if type(code) is int]
    statuses = {str(status).lower() for status in map(fields.get, _STATUSES) if isinstance(status, str | int)}
    explained = not _EXPLANATIONS.isdisjoint(fields)
    failed = (
        any(fields.get(name) is True for name in _FLAGS)
        or any(exit_codes)
        or (
            verdict is False
            and (explained or not others or (len(others) == 1 and "data" in fields))
            and state != "running"
        )
        or ("error" in statuses and (explained or not others))
        or (explained and not others and any(re.fullmatch(r"fail(ed|ure)?|[45]\d\d", status) for status in statuses))
    )
    if failed:
        return ReturnedError(as_message(whole))
    said = fields.get("detail") or fields.get("message") or fields.get("result")
    return _in_text(said) if len(fields) == 1 and isinstance(said, str) else None


def _is_error(value: object, name: str, fields: dict[Any, Any]) -> bool:
    """A number is a measurement or a code. `errors` beside anything else are findings, or a partial result."""
    if name == "errors":
        alone = not any(item for key, item in fields.items() if key not in _ENVELOPE)
        listed = value if isinstance(value, list) else []
        findings = any(isinstance(item, dict) and "line" in item for item in listed)
        return alone and not findings and bool(listed) and (len(fields) > 1 or isinstance(listed[0], dict))
    if isinstance(value, dict):
        return bool(value) and str(value.get("code")) not in ("0", "200")
    return value is True or (
        isinstance(value, str | list | BaseException) and bool(value) and not _NO_ERROR(str(value))
    )


def as_message(value: object) -> str:
    if isinstance(value, str):
        return value or UNEXPLAINED
    try:
        return msgspec.json.encode(value).decode()
    except (TypeError, ValueError, RecursionError):
        return described_error(value) if isinstance(value, BaseException) else UNEXPLAINED


def described_error(error: BaseException) -> str:
    try:
        message = str(error)
    except Exception:
        message = ""
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
