"""Results that may be failures, though nothing says so for certain.

The log counts them as successes, since a page can be about errors and a job's status can be "failed". The cache
passes them over, since that costs only a miss.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec

_OPENING = re.compile(
    r"(?i)\W{0,4}(?:an? |the )?(?:\w+ )?(?:error|exception|failed|failure|traceback|timeout|timed out|unavailable"
    r"|unable to|could ?n[o']t|can ?not|can't|rate.?limit|too many requests|[45]\d\d (?-i:[A-Z][a-z]+ [A-Z]))"
)
_STATUS_FIELDS = ("status", "status_code", "statusCode", "code")
_ERROR_FIELDS = ("errors", "isError", "is_error")
_FAILING_STATUS = re.compile(r"(?i)error|fail(?:ed|ure)?|timeout|unavailable|[45]\d\d")
_LONGEST_ENVELOPE = 20_000


def may_be_failure(content: Any) -> bool:
    if isinstance(content, str):
        if not content[:20].lstrip().startswith("{"):
            return bool(_OPENING.match(content, 0, 100))
        with suppress(ValueError, RecursionError):
            content = msgspec.json.decode(content) if len(content) <= _LONGEST_ENVELOPE else None
    fields = content if isinstance(content, Mapping) else getattr(content, "__dict__", {})
    statuses = (str(status) for status in map(fields.get, _STATUS_FIELDS) if isinstance(status, str | int))
    flags = (flag for flag in map(fields.get, _ERROR_FIELDS) if isinstance(flag, bool | list | dict))
    return any(map(_FAILING_STATUS.fullmatch, statuses)) or any(flags)
