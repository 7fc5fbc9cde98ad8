"""A scripted chat model, for examples and for testing an agent without a provider.

It shows that the plumbing works. It learns nothing, so it can never show that guidance helps.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolCall
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import Field, SkipValidation

Reply = str | ToolCall | list[ToolCall] | AIMessage


class Seen(NamedTuple):
    messages: list[BaseMessage]
    tools: list[dict[str, Any]]
    """As a provider would be sent them: `name`, `description` and `parameters`."""


def call(name: str, /, **args: Any) -> ToolCall:
    return ToolCall(name=name, args=args, id=None, type="tool_call")


class ScriptedModel(BaseChatModel):
    """Gives the replies of `script` in order after each user message, then says "Done.".

    `script` may instead be a function from what the model is shown to its reply.
    """

    script: SkipValidation[Sequence[Reply] | Callable[[Seen], Reply]] = Field(default=(), repr=False)
    seen: list[Seen] = Field(default_factory=list, repr=False)

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[Any, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools])

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        self.seen.append(seen := Seen(messages, [tool.get("function", tool) for tool in kwargs.get("tools", ())]))
        reply = self.script(seen) if callable(self.script) else _next(self.script, messages)
        if isinstance(reply, str | AIMessage):
            message = AIMessage(reply) if isinstance(reply, str) else reply.model_copy()
        else:
            calls = reply if isinstance(reply, list) else [reply]
            message = AIMessage("", tool_calls=[{**one, "id": one["id"] or uuid4().hex} for one in calls])
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _agenerate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return self._generate(messages, **kwargs)


def _next(script: Sequence[Reply], messages: list[BaseMessage]) -> Reply:
    step = 0
    for message in reversed(messages):
        if message.type == "human":
            break
        step += message.type == "ai"
    return script[step] if step < len(script) else "Done."
