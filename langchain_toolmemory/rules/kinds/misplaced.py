"""A parameter with the right name, at the wrong depth."""

from collections.abc import Collection, Iterator
from typing import Any

from langchain_toolmemory.core.tool_spec import ToolSchema, is_name, leaf_name, parent_path
from langchain_toolmemory.rules.base import CallView, Claim, Fix, Ground, RuleKind, ToolFacts
from langchain_toolmemory.rules.error_parsing import ParsedError
from langchain_toolmemory.rules.traits import PRESENT, Traits, Worked


class Misplaced(RuleKind):
    name = "misplaced"
    supersedes = ("required", "forbidden", "needs")
    several_at_once = True

    def stated(self, call: CallView, error: ParsedError, worked: Worked) -> Iterator[tuple[Claim, Ground]]:
        declared = call.definition.parameters if call.definition else {}
        for path in {
            value.path for value in call.values if value.path not in declared and not value.path.endswith("[]")
        }:
            homes = [other for other in declared if leaf_name(other) == leaf_name(path) and not other.endswith("[]")]
            if len(homes) == 1 and not call.traits.has(homes[0]) and declared[homes[0]].required:
                yield Claim(self.name, path, (homes[0],)), "schema"

    def retried(self, fix: Fix, path: str) -> Iterator[Claim]:
        if (home := fix.retry.moved.get(path)) and not fix.after.declared(path):
            yield Claim(self.name, path, (home,))

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        return claim if tool.worked.never(claim.parameter, PRESENT) else None

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        return traits.has(claim.parameter)

    def covers(self, claim: Claim) -> Collection[str]:
        return *claim.accepts, claim.parameter, *filter(None, [parent_path(claim.accepts[0])])

    def sentence(self, claim: Claim) -> str:
        name, home = leaf_name(claim.parameter), parent_path(claim.accepts[0])
        return (
            f"`{name}` goes inside `{home}`."
            if home
            else f"`{name}` goes at the top level, not inside `{parent_path(claim.parameter)}`."
        )

    def repair(self, claim: Claim, args: dict[str, Any], definition: ToolSchema | None, *, own: bool) -> dict[str, Any]:
        name, here, home = leaf_name(claim.parameter), parent_path(claim.parameter), parent_path(claim.accepts[0])
        inner = args.get(here or home, {})
        if (here and home) or not is_name(here or home) or not isinstance(inner, dict):
            return args
        if home and name in args and name not in inner:
            return {key: value for key, value in args.items() if key != name} | {home: inner | {name: args[name]}}
        if here and name in inner and name not in args:
            rest = {key: value for key, value in inner.items() if key != name}
            return {key: value for key, value in (args | {here: rest}).items() if key != here or rest} | {
                name: inner[name]
            }
        return args


KIND = Misplaced()
