"""Pairs each failure with the next success of the same tool in its conversation."""

from typing import Any, NamedTuple

from cachebox import LRUCache

from langchain_toolmemory.core.call import Call, Retry
from langchain_toolmemory.core.tool_spec import leaf_name, parent_path, values_by_path
from langchain_toolmemory.redaction.scanner import MASK

MAX_CONVERSATIONS = 5000

_MAX_TOOLS = 8

Conversation = tuple[str | None, str | None]


class _Failure(NamedTuple):
    id: str
    args: Any
    between: list[str]


class RetryPairer:
    def __init__(self) -> None:
        self._open: LRUCache[Conversation, dict[str, _Failure]] = LRUCache(MAX_CONVERSATIONS)

    def follow(self, call: Call) -> None:
        """Fills in the call's `retry`. Calls must come in the order in which they ended."""
        if call.failed:
            failures = self._open.setdefault(call.conversation, {})
            if len(failures) >= _MAX_TOOLS:
                failures.clear()
            failures[call.tool] = _Failure(call.id, call.args, [])
        elif call.status == "success" and self._open and (waiting := self._open.get(call.conversation)):
            if failure := waiting.pop(call.tool, None):
                call.retry = _retry(failure, call.args)
            for other in list(waiting.values()):
                if call.tool not in other.between and len(other.between) < _MAX_TOOLS:
                    other.between.append(call.tool)

    def clear(self) -> None:
        self._open.clear()


def _retry(failure: _Failure, args: Any) -> Retry:
    before, after = _by_path(failure.args), _by_path(args)
    changed = [path for path in before | after if repr(before.get(path)) != repr(after.get(path))]
    retry = Retry(failure.id, changed, [path for path in after if path not in before], between=failure.between)
    for old in before.keys() - after.keys():
        same = [new for new in retry.added if after[new] == before[old] and not (old + new).endswith("[]")]
        # Flags and blanks are equal by coincidence too often to show that two names mean the same.
        if len(same) == 1 and leaf_name(same[0]) == leaf_name(old):
            retry.moved[old] = same[0]
        elif (
            len(same) == 1
            and parent_path(same[0]) == parent_path(old)
            and before[old][0] not in (None, True, False, "", MASK)
        ):
            retry.renamed[old] = leaf_name(same[0])
    return retry


def _by_path(args: Any) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for path, value in values_by_path(args):
        found.setdefault(path, []).append(value)
    return found
