"""What has happened so far in each recent conversation: it pairs a failure with the retry that worked."""

from typing import Any

from cachebox import LRUCache

from langchain_toolmemory.core.call import Call, Retry
from langchain_toolmemory.core.tool_spec import leaf_name, parent_path, values_by_path
from langchain_toolmemory.redaction.scanner import MASK

MAX_CONVERSATIONS = 5000
MAX_TOOLS = 8

Conversation = tuple[str | None, str | None]


class ThreadHistory:
    __slots__ = ("_failures", "succeeded")

    def __init__(self) -> None:
        self.succeeded: tuple[str, ...] = ()
        self._failures: dict[str, tuple[str, Any, list[str]]] = {}

    def _note_success(self, tool: str) -> None:
        if self.succeeded[-1:] != (tool,):
            self.succeeded = (*_without(self.succeeded, tool), tool)[-MAX_TOOLS:]

    def follow(self, call: Call) -> None:
        """Fills in the call's `after` and `retry`, and moves on."""
        if self.succeeded and call.caller:
            call.after = _without(self.succeeded, call.tool)
        if call.failed:
            if len(self._failures) >= MAX_TOOLS:
                self._failures.clear()
            self._failures[call.tool] = (call.id, call.args, [])
        elif call.status == "success":
            self._note_success(call.tool)
            if self._failures:
                if failure := self._failures.pop(call.tool, None):
                    call.retry = _retry(*failure, call.args)
                for _, _, between in list(self._failures.values()):
                    if call.tool not in between and len(between) < MAX_TOOLS:
                        between.append(call.tool)


class ThreadHistories:
    def __init__(self) -> None:
        self._histories: LRUCache[Conversation, ThreadHistory] = LRUCache(MAX_CONVERSATIONS)

    def __contains__(self, conversation: Conversation) -> bool:
        return conversation in self._histories

    def of(self, conversation: Conversation) -> ThreadHistory:
        history = self._histories.get(conversation)
        if history is None:
            history = self._histories[conversation] = ThreadHistory()
        return history

    def clear(self) -> None:
        self._histories.clear()


def _without(names: tuple[str, ...], name: str) -> tuple[str, ...]:
    return tuple(other for other in names if other != name) if name in names else names


def _retry(failure_id: str, failed_args: Any, between: list[str], args: Any) -> Retry:
    before, after = dict(values_by_path(failed_args)), dict(values_by_path(args))
    changed = [
        path
        for path in before | after
        if path not in before or path not in after or repr(before[path]) != repr(after[path])
    ]
    renamed = {}
    for old in before.keys() - after.keys():
        same = [
            new
            for new in after.keys() - before.keys()
            if parent_path(new) == parent_path(old) and after[new] == before[old]
        ]
        # Flags and blanks are equal by coincidence too often to show that two names mean the same.
        if len(same) == 1 and before[old] not in (None, True, False, "", MASK) and not old.endswith("[]"):
            renamed[old] = leaf_name(same[0])
    return Retry(failure_id, changed, [path for path in after if path not in before], renamed, between)
