"""Masks a batch of records, and follows secrets through their conversations.

What one call passes as a password, the request or another call may hold under no telling name.
"""

from collections.abc import Collection, Sequence

from cachebox import LRUCache

from langchain_toolmemory.core.call import map_contents
from langchain_toolmemory.recording.call_log import LogEntry
from langchain_toolmemory.recording.retries import Conversation
from langchain_toolmemory.redaction.masker import SHORTEST_DISTINCTIVE, Masker
from langchain_toolmemory.redaction.preview import Previewer
from langchain_toolmemory.redaction.scanner import Scanner

_CONVERSATIONS = 1000
_KEPT_EACH = 100
_SPLIT = 8


class Secrets:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._known: LRUCache[Conversation, list[str]] = LRUCache(_CONVERSATIONS)

    def mask(self, entries: Sequence[LogEntry], previewers: Sequence[Previewer]) -> None:
        suspects, maskers = self._suspects(previewers), {}
        for at, previewer in enumerate(previewers):
            if at in suspects or previewer.secrets:
                maskers[at] = masker = Masker(previewer, self._scanner if at in suspects else None)
        known = self._note([(entries[at], masker) for at, masker in maskers.items()])
        for at, entry in enumerate(entries if maskers or self._known else ()):
            conversation = entry.call.conversation
            if (secrets := known.get(conversation) or self.known(conversation)) or at in maskers:
                masker = maskers.get(at) or Masker(previewers[at], None)
                masker.secrets.update(secrets)
                entry.call = map_contents(entry.call, masker.leaf)

    def known(self, conversation: Conversation) -> list[str]:
        return self._known.get(conversation, [])

    def forget(self, callers: Collection[str]) -> None:
        for conversation in [one for one in self._known.copy() if one[0] in callers]:
            self._known.pop(conversation, None)

    def _suspects(self, previewers: Sequence[Previewer]) -> set[int]:
        # Few scans, because each gives up the GIL, and beside a busy agent it takes 5 ms to get that back.
        texts = ["\n".join(previewer.texts) for previewer in previewers]
        found, spans = set[int](), [range(len(texts))]
        for span in spans:
            if self._scanner.suspects("\n".join(texts[span.start : span.stop])):
                if len(span) <= 1:
                    found.update(span)
                else:
                    size = -(-len(span) // _SPLIT)
                    spans += [span[start : start + size] for start in range(0, len(span), size)]
        return found

    def _note(self, found: Sequence[tuple[LogEntry, Masker]]) -> dict[Conversation, list[str]]:
        """Returns what these conversations know, since one batch can hold more of them than are remembered."""
        known: dict[Conversation, list[str]] = {}
        for entry, masker in found:
            conversation = entry.call.conversation
            before = known.get(conversation) or self.known(conversation)
            new = [secret for secret in masker.secrets if len(secret) >= SHORTEST_DISTINCTIVE and secret not in before]
            if new and entry.call.caller:
                entry.revealed, before = new, [*before, *new][-_KEPT_EACH:]
                self._known[conversation] = before
            known[conversation] = before
        return known
