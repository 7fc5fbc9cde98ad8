"""Says, from the log alone, where a cache would have paid and whether it would have been right."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from keyword import iskeyword

from cachebox import LRUCache
from msgspec import Struct

from langchain_toolmemory.core.call import Call, ToolKey
from langchain_toolmemory.core.wording import counted
from langchain_toolmemory.recording.side_effects import Effect
from langchain_toolmemory.search.terms import name_words, terms
from langchain_toolmemory.types import CacheAdvice, CacheVerdict

_REMEMBERED = 200_000
_TTLS = (60, 300, 900, 3600)


class _Tally(Struct):
    calls: int = 0
    repeats: int = 0
    changes: int = 0
    unexplained: int = 0
    differs_by_caller: bool | None = None
    saved: dict[int, tuple[int, float]] = {}
    suspects: list[frozenset[str]] = []


class CacheAdviser:
    def __init__(self, effects: Mapping[ToolKey, Effect]) -> None:
        self._effects = effects
        self._tallies: dict[ToolKey, _Tally] = {}
        self._last: LRUCache[object, tuple[str, float, int]] = LRUCache(_REMEMBERED)
        self._first: LRUCache[object, tuple[str | None, str]] = LRUCache(_REMEMBERED)
        self._writes: LRUCache[str | None, dict[str, int]] = LRUCache(_REMEMBERED // 10)
        self._position = 0

    def note(self, call: Call) -> None:
        """Calls must come in order."""
        key, self._position = call.key, self._position + 1
        if not call.counts:
            return
        tally = self._tallies.get(key) or self._tallies.setdefault(key, _Tally())
        tally.calls += 1
        if call.status == "success" and call.args_hash and call.result_hash:
            self._compare(tally, call, call.result_hash)
        if self._effects.get(key) in ("writes", "unknown"):
            for who in (call.caller, "*"):
                self._writes.setdefault(who, {})[call.tool] = self._position

    def advice(self, key: ToolKey) -> CacheAdvice:
        tally = self._tallies.get(key, _Tally())
        best = max((count for count, _ in tally.saved.values()), default=0)
        ttl = next(ttl for ttl in _TTLS if tally.saved.get(ttl, (0, 0))[0] >= 0.9 * best)
        changers = _fewest_that_explain(tally.suspects)
        verdict, reason = self._verdict(key, tally, best)
        line = None
        if verdict == "cache":
            writers = sorted({*changers, *self._namesakes(key)})
            options = f"ttl={ttl}{f', invalidated_by={writers}' * bool(writers)}"
            if key.origin or not key.name.isidentifier() or iskeyword(key.name):  # it is one of a server's list
                line = f"tools = with_memory(tools, deterministic={[key.name]}, {options})"
            else:
                line = f"{key.name} = with_memory({key.name}, deterministic=True, {options})"
        count, seconds = tally.saved.get(ttl, (0, 0.0))
        return CacheAdvice(
            verdict=verdict,
            reason=reason,
            calls=tally.calls,
            repeats=tally.repeats,
            calls_saved=count,
            seconds_saved=seconds,
            changes=tally.changes,
            changed_after=changers,
            differs_by_caller=tally.differs_by_caller,
            suggestion=line,
        )

    def _compare(self, tally: _Tally, call: Call, result: str) -> None:
        at, arguments = call.started_at.timestamp(), (call.tool, call.origin, call.args_hash)
        first_caller, first_result = self._first.setdefault(arguments, (call.caller, result))
        if first_caller != call.caller:
            tally.differs_by_caller = tally.differs_by_caller or first_result != result
        who = call.conversation if call.undated else call.caller  # undated threads may have been months apart
        last = self._last.get((arguments, who))
        self._last[arguments, who] = result, at, self._position
        if last is None:
            return
        tally.repeats += 1
        if last[0] == result:
            for ttl in _TTLS:
                if at - last[1] < ttl:
                    count, seconds = tally.saved.get(ttl, (0, 0.0))
                    tally.saved[ttl] = count + 1, seconds + (call.duration or 0.0)
            return
        tally.changes += 1
        for writer in (call.caller, "*"):  # the caller's own writes are the likelier cause
            between = frozenset(tool for tool, at in self._writes.get(writer, {}).items() if at > last[2]) - {call.tool}
            if between:
                tally.suspects = [*tally.suspects[-200:], between]
                return
        tally.unexplained += 1

    def _verdict(self, key: ToolKey, tally: _Tally, saved: int) -> tuple[CacheVerdict, str]:
        effect = self._effects.get(key)
        if effect == "writes":
            return "do not cache", "Its name, description or hints say that it changes something."
        if effect == "varies":
            return "do not cache", "Its name suggests a result that changes by itself."
        if tally.unexplained:
            return "do not cache", f"Its result changed {counted(tally.unexplained, 'time')} with no write in between."
        if not saved:
            return "no gain", "No call was repeated within an hour with the same result."
        if effect != "reads":
            return ("cannot tell", "Results repeat, but nothing shows that it only reads. If you know so, cache it.")
        changed = "changed only after a write" if tally.changes else "never changed"
        return "cache", f"It appears only to read, and in {counted(tally.repeats, 'repeat')} its result {changed}."

    def _namesakes(self, key: ToolKey) -> set[str]:
        """Writers named after the same thing, which will change its results sooner or later."""
        subject = _subject(key.name)
        return {
            other.name
            for other, effect in self._effects.items()
            if effect == "writes" and other.origin == key.origin and subject & _subject(other.name)
        }


@lru_cache(maxsize=16_384)
def _subject(name: str) -> set[str]:
    return {term for word in name_words(name.rpartition("__")[2])[1:] if len(word) > 3 for term in terms(word)}


def _fewest_that_explain(suspects: list[frozenset[str]]) -> list[str]:
    chosen: list[str] = []
    while suspects:
        counts = Counter(tool for between in suspects for tool in between)
        most = {tool for tool, count in counts.items() if count == max(counts.values())}
        chosen += most
        suspects = [between for between in suspects if not between & most]
    return sorted(chosen)
