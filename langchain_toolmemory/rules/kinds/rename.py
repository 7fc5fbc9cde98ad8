"""A parameter under the wrong name."""

from collections.abc import Collection, Iterator
from typing import Any

from langchain_toolmemory.core.tool_spec import ToolSchema, child_path, leaf_name, parent_path
from langchain_toolmemory.rules.base import Claim, Fix, RuleKind, ToolFacts, rewritten
from langchain_toolmemory.rules.traits import PRESENT, Traits


class Rename(RuleKind):
    name = "rename"
    supersedes = ("required", "forbidden", "needs")
    several_at_once = one_answer = True

    def retried(self, fix: Fix, path: str) -> Iterator[Claim]:
        # If both are real parameters, the retry may have asked a different question: an order's id for a user's.
        if (new := fix.retry.renamed.get(path)) and (new in fix.named or not fix.after.declared(path)):
            yield Claim(self.name, path, (new,))

    def settle(self, claim: Claim, tool: ToolFacts) -> Claim | None:
        return claim if tool.worked.never(claim.parameter, PRESENT) else None

    def broken_by(self, claim: Claim, traits: Traits) -> bool:
        return traits.has(claim.parameter)

    def covers(self, claim: Claim) -> Collection[str]:
        return child_path(parent_path(claim.parameter), claim.accepts[0]), claim.parameter

    def sentence(self, claim: Claim) -> str:
        return f"Use `{claim.accepts[0]}`, not `{claim.parameter}`."

    def repair(self, claim: Claim, args: dict[str, Any], definition: ToolSchema | None, *, own: bool) -> dict[str, Any]:
        old, [new] = leaf_name(claim.parameter), claim.accepts

        def renamed(holder: Any) -> Any:
            if not isinstance(holder, dict) or new in holder:
                return holder
            return {new if name == old else name: value for name, value in holder.items()}

        return dict(rewritten(args, parent_path(claim.parameter), renamed))


KIND = Rename()
