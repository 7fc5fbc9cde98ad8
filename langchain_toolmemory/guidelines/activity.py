"""How one tool has been doing lately, in bounded space. Figures, quotes and alerts are read off it."""

from collections.abc import Iterable, Sequence
from itertools import chain

import msgspec
from msgspec import Struct

from langchain_toolmemory.core.call import Call, FailureKind
from langchain_toolmemory.core.caller import is_alone
from langchain_toolmemory.core.tool_spec import ToolSchema
from langchain_toolmemory.guidelines.audience import witness_of
from langchain_toolmemory.guidelines.lines import Line
from langchain_toolmemory.recording.outages import CODES, SUCCESS, outages
from langchain_toolmemory.rules.error_parsing import call_signature
from langchain_toolmemory.rules.evidence import Witness
from langchain_toolmemory.rules.traits import hashed

RECENT_CALLS = 200
_SAMPLES_EACH = 20
_MAX_ERRORS = 20


class ErrorGroup(Struct, omit_defaults=True):
    """Failures with one signature."""

    category: FailureKind
    after_calls: int
    count: int = 0


class Sample(Struct, array_like=True, gc=False):
    witness: Witness
    code: str
    seconds: float | None
    tokens: int | None
    error: str = ""
    """A hash of its signature."""
    undated: bool = False


def outages_in(samples: Iterable[Sample]) -> list[range]:
    """Undated failures that stand side by side may have been months apart."""
    return outages("".join([SUCCESS if sample.undated else sample.code for sample in samples]))


class Activity(Struct, omit_defaults=True):
    definition: ToolSchema | None = None
    calls: int = 0
    last_at: float = 0.0
    outcomes: str = ""
    """One code for each recent call."""
    errors: dict[str, ErrorGroup] = msgspec.field(default_factory=dict, name="kinds")
    samples: list[Sample] = []
    """Recent calls, but only so many of each caller's, so that one who loops cannot set the figures."""
    parameters: list[str] = []
    """The paths that successes have had."""
    summary: list[Line] = []
    examples: list[Line] = []
    """Chosen from all callers' calls together."""
    summarized_calls: int = 0
    summarized_at: float = 0.0
    summarized_rate: float | None = None

    @property
    def schema(self) -> str | None:
        return self.definition.schema if self.definition else None

    @property
    def invented(self) -> bool:
        """No such tool exists: a model made the name up, perhaps from a caller's words."""
        return bool(self.outcomes) and not self.outcomes.strip(CODES["unknown_tool"])

    def add(self, calls: Sequence[Call]) -> None:
        codes, samples = [], []
        for call in calls:
            code, error = CODES[call.failure_kind] if call.failure_kind else SUCCESS, ""
            codes.append(code)
            if not is_alone(call.caller or ""):
                if call.failure_kind:
                    error = self._add_error(call, call.failure_kind)
                samples.append(
                    Sample(witness_of(call.caller or call.id), code, call.duration, call.tokens, error, call.undated)
                )
            self.calls += 1
        self.outcomes = (self.outcomes + "".join(codes))[-RECENT_CALLS:]
        self.last_at = max([self.last_at, *(call.started_at.timestamp() for call in calls[-1:] if not call.undated)])
        kept, each = list[Sample](), dict[str, int]()
        for sample in chain(reversed(samples), reversed(self.samples)):
            caller = sample.witness.caller
            count = each[caller] = each.get(caller, 0) + 1
            if count <= _SAMPLES_EACH:
                kept.append(sample)
            if len(kept) == RECENT_CALLS:
                break
        self.samples = kept[::-1]

    def _add_error(self, call: Call, kind: FailureKind) -> str:
        signature = call_signature(call)
        if signature not in self.errors and len(self.errors) >= _MAX_ERRORS:
            del self.errors[min(self.errors, key=lambda other: self.errors[other].count)]
        self.errors.setdefault(signature, ErrorGroup(kind, 0 if call.undated else self.calls)).count += 1
        return hashed(signature)
