"""Answers one client's requests from its servers and our own tools.

With one server, a request that is not about tools goes to it untouched. With several, their lists are joined, and a
name that two of them use gets its server's name in front.
"""

import asyncio
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from typing import NamedTuple

from langchain_toolmemory.core.tool_spec import ToolSpec
from langchain_toolmemory.errors import warn_once
from langchain_toolmemory.integrations.mcp.guide import Call, Guide, spec_of
from langchain_toolmemory.integrations.mcp.own_tools import OwnTool
from langchain_toolmemory.integrations.mcp.transports import INVALID_PARAMS, NOT_FOUND, Json, failure
from langchain_toolmemory.integrations.mcp.upstream import START_TIMEOUT, Upstream

_LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
_PROTOCOLS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")


class _Tool(NamedTuple):
    definition: Json
    """Under the name that the client sees."""
    spec: ToolSpec
    owner: Upstream | OwnTool
    name: str


class Router:
    def __init__(self, servers: Sequence[Upstream], own: Sequence[OwnTool], guide: Guide) -> None:
        self._servers, self._own, self._guide = servers, own, guide
        self._tools: dict[str, _Tool] = {}
        self._owners: dict[tuple[str, str], tuple[Upstream, str]] = {}
        """The server and the real name of each prompt and resource."""
        self.tools_changed = True

    async def answer(self, method: str, params: Json | None) -> Json:
        if method == "initialize":
            return await self._initialize(params or {})
        if method == "tools/call" and params:
            return await self._call(params)
        if method == "tools/list":
            return await self._list_tools(params)
        if len(self._servers) == 1:
            return await self._servers[0].request(method, params)
        if method in _LISTS:
            return {"result": {_LISTS[method]: [item for item, _, _ in await self._joined(method)]}}
        if method in ("ping", "logging/setLevel"):
            await asyncio.gather(
                *(one.request(method, params) for one in self._servers if "logging" in one.capabilities)
            )
            return {"result": {}}
        return await self._routed(method, params or {})

    async def _initialize(self, params: Json) -> Json:
        timeout = START_TIMEOUT if len(self._servers) > 1 else None
        responses = await asyncio.gather(*(server.initialize(params, timeout) for server in self._servers))
        results = [response["result"] for response in responses if "result" in response]
        if responses and not results:
            return responses[0]
        capabilities: Json = {"tools": {}} if self._own else {}
        for name, given in (pair for server in self._servers for pair in server.capabilities.items()):
            before = capabilities.get(name) or {}
            capabilities[name] = (
                {**given, **{key: value for key, value in before.items() if value}} if before else given
            )
        if len(responses) == 1:
            return {"result": {**results[0], "capabilities": capabilities}}
        asked = params.get("protocolVersion")
        versions = [str(result.get("protocolVersion")) for result in results]
        instructions = "\n\n".join(result["instructions"] for result in results if result.get("instructions"))
        result = {
            "protocolVersion": min(versions, default=asked if asked in _PROTOCOLS else _PROTOCOLS[-1]),
            "capabilities": capabilities,
            "serverInfo": {"name": "toolmemory", "version": version("langchain-toolmemory")},
        }
        return {"result": result | ({"instructions": instructions} if instructions else {})}

    async def _list_tools(self, params: Json | None) -> Json:
        if len(self._servers) != 1 or self._own:
            await self._load_tools()
            return {"result": {"tools": await self._guide.described([tool[:2] for tool in self._tools.values()])}}
        server = self._servers[0]
        response = await server.request("tools/list", params)
        if not isinstance(page := response.get("result", {}).get("tools"), list):
            return response
        tools = [_Tool(one, spec_of(one, server.name), server, str(one.get("name"))) for one in page]
        if not (params or {}).get("cursor") and not response["result"].get("nextCursor"):
            self._keep(tools)
        return {"result": {**response["result"], "tools": await self._guide.described([tool[:2] for tool in tools])}}

    async def _load_tools(self) -> None:
        own = [(tool.definition["name"], tool) for tool in self._own]
        listed = await self._joined("tools/list", taken=[name for name, _ in own])
        tools = [
            _Tool(item, spec_of({**item, "name": name}, server.name), server, name) for item, server, name in listed
        ]
        # Only shapes are logged, so that the log never holds a second copy of a fact.
        self._keep(
            [
                *tools,
                *(_Tool(one.definition, spec_of(one.definition, "", shape_only=True), one, name) for name, one in own),
            ]
        )

    def _keep(self, tools: Sequence[_Tool]) -> None:
        self._tools, self.tools_changed = {str(tool.definition.get("name")): tool for tool in tools}, False
        for server in self._servers:
            settings, real = server.config.toolmemory, {tool.name for tool in tools if tool.owner is server}
            for name in {*settings.deterministic} - real | {*settings.invalidated_by} - {tool.name for tool in tools}:
                warn_once(
                    f"The cache settings of {server.name} name {name!r}, which is not a tool. Check its spelling."
                )

    async def _joined(self, method: str, taken: Sequence[str] = ()) -> list[tuple[Json, Upstream, str]]:
        """Each item as the client sees it, with its server and its real name."""
        family = method.partition("/")[0]
        servers, key = (
            [one for one in self._servers if family in one.capabilities],
            "uri" if family == "resources" else "name",
        )
        lists = await asyncio.gather(*(server.listed(method, _LISTS[method]) for server in servers))
        found = [
            (item, server, str(item.get(key))) for server, items in zip(servers, lists, strict=True) for item in items
        ]
        times, joined = Counter([*taken, *(name for _, _, name in found)]), []
        for item, server, name in found:
            shown = (
                f"{re.sub(r'[^A-Za-z0-9_-]', '_', server.name)}__{name}" if times[name] > 1 and key == "name" else name
            )
            self._owners[family, shown] = server, name
            joined.append((item if shown == name else {**item, "name": shown}, server, name))
        return joined

    async def _call(self, params: Json) -> Json:
        name = str(params.get("name"))
        if self.tools_changed or name not in self._tools:
            await self._load_tools()
        if (tool := self._tools.get(name)) is None:
            call = Call(name, params, None, self._call_unlisted)
        elif isinstance(tool.owner, Upstream):
            call = Call(
                tool.spec, {**params, "name": tool.name}, tool.owner.config, partial(tool.owner.request, "tools/call")
            )
        elif tool.owner.recorded:
            call = Call(tool.spec, params, None, tool.owner.call)
        else:
            return await tool.owner.call(params)
        return await self._guide.call(call, lambda: {name: one.spec for name, one in self._tools.items()})

    async def _call_unlisted(self, params: Json) -> Json:
        if len(self._servers) == 1:
            return await self._servers[0].request("tools/call", params)
        return failure(INVALID_PARAMS, f"Unknown tool: {params.get('name')}")

    async def _routed(self, method: str, params: Json) -> Json:
        """To the server that listed it, or else to each in turn until one knows it."""
        target = params.get("ref") or params
        family = "resources" if "uri" in target else "prompts" if "ref" in params else method.partition("/")[0]
        key = family, str(target.get("uri") or target.get("name"))
        if key not in self._owners and f"{family}/list" in _LISTS:
            await self._joined(f"{family}/list")
        if owner := self._owners.get(key):
            renamed = target if "uri" in target else {**target, "name": owner[1]}
            return await owner[0].request(method, {**params, "ref": renamed} if "ref" in params else renamed)
        response = failure(NOT_FOUND, f"No server answers {method}.")
        for server in self._servers:
            if family in server.capabilities and "result" in (response := await server.request(method, params)):
                break
        return response
