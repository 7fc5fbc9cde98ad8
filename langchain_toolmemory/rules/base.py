"""What a kind of rule is.

A kind says which traits of a call it looks at, what a failure claims, and whether successes leave a claim standing.
Counting proofs, weighing chance and deciding who is told are done once for all kinds, elsewhere.
"""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, ClassVar, Literal, NamedTuple

from msgspec import Struct

from langchain_toolmemory.core.call import FailureKind, Mention, Retry
from langchain_toolmemory.core.tool_spec import Parameter, ToolSchema, child_path
from langchain_toolmemory.rules.error_parsing import ParsedError
from langchain_toolmemory.rules.traits import Traits, Value, Worked

Ground = Literal["schema", "stated", "retry"]


class Claim(Struct, frozen=True, omit_defaults=True):
    """A would-be rule. Only its kind knows what `accepts` and `rejects` mean."""

    kind: str
    parameter: str
    accepts: tuple[str, ...] = ()
    rejects: tuple[str, ...] = ()


class CallView(Struct, gc=False):
    """One call, as the log holds it."""

    args: Any
    values: list[Value]
    definition: ToolSchema | None
    mentions: Mapping[str, Mention]
    after: Sequence[str] | None
    """The tools that had succeeded in its thread, if it has one."""
    traits: Traits

    def declared(self, path: str) -> Parameter | None:
        return self.definition.parameters.get(path) if self.definition else None


class Fix(NamedTuple):
    """A failure, and the retry that worked."""

    before: Traits
    after: CallView
    retry: Retry
    failure: FailureKind
    named: Collection[str]
    """The parameters and tools that the error named."""
    signature: str


class ToolFacts(NamedTuple):
    name: str
    definition: ToolSchema | None
    worked: Worked
    only_reads: Callable[[str], bool]
    """Of this tool or another, by name."""

    def declared(self, path: str) -> Parameter | None:
        return self.definition.parameters.get(path) if self.definition else None


class Disclosure(IntEnum):
    """What a rule's sentence gives away, which decides who may be told."""

    PATTERN = 0
    CONTENT = 1
    """A caller's value, a word from a result, or a writing tool to call."""
    QUOTE = 2
    """The tool's own wording."""


class RuleKind:
    name: ClassVar[str]
    prefixes: ClassVar[tuple[str, ...]] = ()
    """Of its traits."""
    personal: ClassVar[bool] = False
    """Its traits are drawn from callers' values, so erasure does not keep their counts."""
    explains: ClassVar[tuple[FailureKind, ...]] = ("arguments", "other")
    supersedes: ClassVar[tuple[str, ...]] = ()
    """Kinds that go unsaid for the same parameter, since this one says it better."""
    statements_needed: ClassVar[int] = 1
    several_at_once: ClassVar[bool] = False
    """A retry still counts if it made this same change to several parameters."""
    one_answer: ClassVar[bool] = False
    """Two different claims about one parameter cancel each other."""

    def of_value(self, value: Value) -> Iterable[str]:
        return ()

    def of_text(self, text: str) -> Iterable[str]:
        """Of a string that the log holds whole."""
        return ()

    def of_mention(self, mention: Mention) -> Iterable[str]:
        """Of what the thread had shown of a value."""
        return ()

    def of_call(self, call: CallView) -> Iterable[tuple[str, str]]:
        """Pairs of a parameter and a trait."""
        return ()

    def stated(self, call: CallView, error: ParsedError, worked: Worked) -> Iterable[tuple[Claim, Ground]]:
        """What the error or the schema says was wrong."""
        return ()

    def retried(self, fix: Fix, path: str) -> Iterable[Claim]:
        """What it shows that the retry changed this parameter. The path is empty if it changed none."""
        return ()

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        """The claim in the form to tell, or None if a success contradicts it or there is no way out to offer."""
        raise NotImplementedError

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        raise NotImplementedError

    def sentence(self, claim: Claim) -> str:
        raise NotImplementedError

    def disclosure(self, claim: Claim, tool: ToolFacts) -> Disclosure:
        return Disclosure.PATTERN

    def covers(self, claim: Claim) -> Collection[str]:
        """The parameters that it is about. A retry that proves it changes no other."""
        return (claim.parameter,)

    def question(self, claim: Claim) -> object:
        """Equal for claims that `one_answer` sets against each other."""
        return claim.parameter

    def repair(self, claim: Claim, args: dict[str, Any], definition: ToolSchema | None, *, own: bool) -> dict[str, Any]:
        """A copy that follows the rule, if its meaning cannot have changed. `own`: this caller proved the rule."""
        return args

    def suspicion(self, path: str, trait: str, failures: int, tool: ToolFacts) -> str | None:
        """For `check` alone: what to say of a trait that has never worked, and has failed this often."""
        return None


def rewritten(args: Any, path: str, change: Callable[[Any], Any], here: str = "") -> Any:
    """A copy with `change` applied to each value at this path."""
    if here == path:
        return change(args)
    if isinstance(args, list) and path.startswith(f"{here}[]"):
        return [rewritten(item, path, change, f"{here}[]") for item in args]
    if isinstance(args, dict) and path.startswith(here):
        return {name: rewritten(item, path, change, child_path(here, str(name))) for name, item in args.items()}
    return args


def quoted(text: str, limit: int = 120) -> str:
    line = " ".join("".join(character if character.isprintable() else " " for character in text).split())
    return json.dumps(line if len(line) <= limit else f"{line[: limit - 1]}…", ensure_ascii=False)
