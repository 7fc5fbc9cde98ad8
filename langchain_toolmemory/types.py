"""What the public methods return: frozen pydantic models, ready for FastAPI, pandas or `model_dump_json()`."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

from langchain_toolmemory.core.call import FAILURES, FailureKind, Status

CacheVerdict = Literal["cache", "do not cache", "cannot tell", "no gain"]


class Result(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Retried(Result):
    """How a successful call differs from the failure just before it."""

    of: str
    """The failed call's id."""
    changed: list[str]
    """The parameters that differ."""


class CallRecord(Result):
    """One execution of a tool, or one cache hit. Its texts are masked, and cut if long."""

    id: str
    tool: str
    origin: str
    """The tool's MCP server or label; usually empty."""
    status: Status
    started_at: datetime | None
    """None for an imported call whose source gave no time."""
    args: Any
    output: Any
    error: str | None
    failure_kind: FailureKind | None
    cached: bool
    duration: float | None
    saved: float | None
    """For a cache hit, the seconds that the original execution took."""
    tokens: int | None
    tokens_estimated: bool
    score: float | None
    scored_by: Literal["judge", "feedback"] | None
    summary: str | None
    evaluation: str | None
    caller: str | None
    tenant: str | None
    thread_id: str | None
    agent: str | None
    request: str | None
    """The user's words that led to the call."""
    metadata: dict[str, Any] | None
    original_args: Any
    """For a repaired call, what the model wrote."""
    guided: bool | None
    """False in a held-out thread; None without `holdout`."""
    retry: Retried | None
    tool_call_id: str | None
    """The model's id for the call."""
    run_id: str | None
    """LangChain's id for the tool's run, or an imported span's id."""
    trace_id: str | None
    """In OpenTelemetry or LangSmith, if either was tracing."""

    @property
    def failed(self) -> bool:
        return self.status in FAILURES


class ToolStats(Result):
    """One tool's figures. Cache hits, cancellations and interrupts never move a rate or a latency.

    Durations are seconds, and quantiles have two digits. A rate or a mean of nothing is None.
    """

    tool: str
    origin: str
    calls: int
    successes: int
    failures: int
    cache_hits: int
    seconds_saved: float
    success_rate: float | None
    mean_duration: float | None
    p50_duration: float | None
    p95_duration: float | None
    mean_tokens: float | None
    mean_score: float | None


class GuidelineLine(Result):
    """One sentence of a guideline, with the reason for it."""

    id: str
    """For `guidelines.reject`. A note has none."""
    kind: str
    text: str
    evidence: str
    parameter: str
    calls: list[str]
    """The ids of some calls that taught it."""


class Guideline(Result):
    """One version of what models are told about a tool."""

    tool: str
    origin: str
    version: int
    created_at: datetime
    author: str
    pinned: bool
    lines: list[GuidelineLine]
    last_call_at: datetime | None = None
    """The time of the latest call that it rests on. After an import, that is earlier than `created_at`."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        return " ".join(line.text for line in self.lines)

    @property
    def evidence(self) -> list[tuple[str, str]]:
        return [(line.text, line.evidence) for line in self.lines]


class Proposal(Result):
    """A learned line that some callers are told only if an operator approves it."""

    id: str
    tool: str
    origin: str
    kind: str
    text: str
    reach: Literal["everyone", "tenants"]
    """Whom approval would tell: every caller, or only those of `tenants`."""
    tenants: list[str]
    """Those whose calls taught it."""
    callers: int
    """How many callers' did."""
    evidence: str
    failures: int
    """Recent failures that it would have warned of."""
    successes: int
    calls: list[str]
    """The ids of some calls that taught it."""


class Finding(Result):
    """One reason why a call will probably fail."""

    kind: str
    parameter: str
    message: str
    evidence: str
    published: bool = False
    """Whether it breaks a rule that this caller's model is told. If not, it may be only a suspicion."""
    failures: int = 0
    """Recent calls that failed in this way."""
    successes: int = 0
    """Calls that worked without doing so."""

    def __str__(self) -> str:
        return self.message


class ToolChoice(Result):
    """How well one tool is expected to serve a request."""

    tool: str
    expected_score: float
    uncertainty: float
    """The standard deviation of `expected_score`."""
    calls: int
    """How many recent calls it rests on."""


class Health(Result):
    """This process's records. `written + pending + dropped == submitted`."""

    submitted: int
    written: int
    pending: int
    dropped: int
    last_error: str | None


class Alert(Result):
    """A tool that has got worse."""

    tool: str
    origin: str
    kind: Literal["success", "latency", "tokens", "new_failure"]
    message: str


class Comparison(Result):
    """Means over threads. `low` to `high` is the 95% interval of guided minus held out."""

    guided: float | None
    held_out: float | None
    low: float | None = None
    high: float | None = None


class Impact(Result):
    """Guided threads against held-out ones."""

    guided_threads: int
    held_out_threads: int
    first_try_success: Comparison
    """The share of calls that succeeded, not counting those that followed a failure of the same tool."""
    seconds: Comparison
    tokens: Comparison


class CacheAdvice(Result):
    """Whether caching a tool would have paid, and would have been right."""

    verdict: CacheVerdict
    reason: str
    calls: int
    repeats: int
    """Calls with the arguments of an earlier success by the same caller."""
    calls_saved: int
    seconds_saved: float
    changes: int
    """Repeats whose result had changed."""
    changed_after: list[str]
    differs_by_caller: bool | None
    """None if no two callers ever made the same call."""
    suggestion: str | None
    """The `with_memory` line to put before the tools are given to the agent."""


class Advice(Result):
    """What could be set up better for one tool."""

    tool: str
    origin: str
    cache: CacheAdvice
    suggestions: list[str]
    alternatives: list[str]
    """A likely group for the middleware's `alternatives=`, this tool included."""


class Erased(Result):
    """How much an erasure deleted."""

    calls: int = 0
    cache_entries: int = 0
    facts: int = 0
    vectors: int = 0
    guideline_lines: int = 0


class Imported(Result):
    """How much an import added, and how many calls and facts it already had."""

    calls: int
    facts: int
    already_present: int
    skipped: dict[str, str] = Field(default_factory=dict)
    """Among several files, those that gave nothing, each with the reason."""


class Fact(Result):
    """Something lasting about a user, or an agent's note to itself."""

    id: str
    content: str
    owner: str = "user"
    """`"user"`, or the name of the agent whose note it is."""
    category: str = "general"
    project: str | None = None
    key: str | None = None
    """A newer fact with the same key replaces this one."""
    tags: list[str] = Field(default_factory=list)
    importance: float = 0.5
    expires_at: datetime | None = None
    source: str | None = None
    """The tool or agent that wrote it."""
    created_at: datetime
    updated_at: datetime
    earlier_wordings: list[str] = Field(default_factory=list)
    """What `update` replaced, latest last."""
    worded_at: list[datetime] = Field(default_factory=list)
    """When each of the last of those was written."""
    requests: list[str] = Field(default_factory=list)
    """Salted hashes of the requests that it came from, by which `forget` finds them in the log."""


class RememberResult(Result):
    """What `facts.remember` did."""

    action: Literal["created", "merged", "superseded", "blocked"]
    fact: Fact | None = None
    replaced: Fact | None = None
    neighbours: list[Fact] = Field(default_factory=list)
    """Close facts that were kept. One of them may contradict this one."""
    reason: str | None = None
    """Why it was blocked."""


class EditResult(Result):
    """What `facts.update` or `facts.forget_many` did with one id."""

    id: str
    action: Literal["updated", "deleted", "not found", "blocked"]
    fact: Fact | None = None
    reason: str | None = None


class SearchResult(Result):
    """The answer of `facts.search`, and the ids of the facts that it rests on."""

    summary: str
    ids: list[str]
