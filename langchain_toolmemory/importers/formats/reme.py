"""ReMe's dumps, and its single call records."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import xxhash

from langchain_toolmemory.errors import InputError
from langchain_toolmemory.importers.imported_call import ImportedCall, as_bytes, list_in, time_in
from langchain_toolmemory.recording.returned_errors import UNEXPLAINED

NAME = "ReMe records"


def matches(record: Mapping[str, Any]) -> bool:
    return not {"tool_call_results", "tool_name", "memory_type"}.isdisjoint(record)


def read(record: Mapping[str, Any]) -> Iterator[ImportedCall]:
    """ReMe's other kinds of memory hold none."""
    if "tool_call_results" in record:
        yield from (_reme_call(one, record.get("when_to_use")) for one in list_in(record, "tool_call_results"))
    elif "tool_name" in record:
        yield _reme_call(record, None)


def _reme_call(record: Any, tool: Any) -> ImportedCall:
    name = (record.get("tool_name") or tool) if isinstance(record, Mapping) else None
    if not isinstance(name, str) or not name:
        raise InputError('a ReMe record has no "tool_name"')
    if not isinstance(success := record.get("success"), bool | None):
        raise InputError(f'"success" is {success!r}, not true or false')
    at, args, output = time_in(record), record.get("input"), record.get("output")
    duration, tokens, score = (_amount(record, field) for field in ("time_cost", "token_cost", "score"))
    if score and score > 1:
        raise InputError(f'"score" is {score}, not from 0 to 1')
    summary, evaluation = (str(record.get(field) or "") or None for field in ("summary", "evaluation"))
    return ImportedCall(
        fingerprint=xxhash.xxh3_128_digest(as_bytes((name, at, args, output, success, duration))),
        tool=name,
        args=args,
        output=None if success is False else output,
        error=str(output or UNEXPLAINED) if success is False else None,
        status="success" if success else None,
        at=at,
        duration=duration,
        tokens=None if tokens is None else int(tokens),
        score=score if score or summary or evaluation else None,  # ReMe writes 0 until it has judged
        summary=summary,
        evaluation=evaluation,
        metadata=metadata if isinstance(metadata := record.get("metadata"), Mapping) else None,
    )


def _amount(record: Mapping[str, Any], field: str) -> float | None:
    if (value := record.get(field)) in (None, ""):
        return None
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(amount := float(value)) and amount < 1e15:
            return amount if amount >= 0 else None  # -1 is ReMe's "unknown"
    raise InputError(f'"{field}" is {value!r}, not a number')
