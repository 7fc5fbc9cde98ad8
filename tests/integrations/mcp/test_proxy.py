import asyncio
import getpass
import json
import subprocess
from pathlib import Path

import httpx
import pytest
from mcp import types

from langchain_toolmemory import ToolMemory
from langchain_toolmemory.cli import main
from tests.integrations.mcp.client import PROXY, listening, over_http, plain, proxied, shop, started
from tests.support import eventually, teach

WRONG, RIGHT, RULE = "2027-05-23", "23.05.2027", "Write `day` as DD.MM.YYYY."
TOKENS = {"a" * 20: {"caller": "ana", "tenant": "acme"}, "b" * 20: {"caller": "ana", "tenant": "globex"}}


def saved(name, contents):
    Path(name).write_text(json.dumps(contents), encoding="utf-8-sig")
    return name


def entry(command, **more):
    return {"command": command[0], "args": command[1:], **more}


def alive(pid):
    return Path(f"/proc/{pid}").exists()


async def test_one_persons_client_learns_from_one_connection_to_the_next():
    async with proxied("--", *shop()) as client:
        before = await client.tools()
        for day in (WRONG, RIGHT) * 2:
            await client.said("book", day=day)
        assert await client.tools() == before
    async with proxied("--", *shop()) as client:
        assert (await client.tools())["book"]["description"] == f"Book a day.\n\n{RULE}"
        assert await client.said("book", day=WRONG) == f"Invalid day\n\nHint: {RULE}"
        assert "`book`" in await client.said("boook")
    async with proxied("--repair", "--", *shop()) as client:
        assert (await client.said("book", day=WRONG)).startswith(
            f"shop booked {RIGHT}\nNote: the arguments were corrected"
        )
    async with proxied("--caller", "somebody else", "--", *shop()) as client:
        assert await client.tools() == before
    with ToolMemory() as memory:
        last = memory.calls()[-1]
        assert (last.origin, last.caller, last.original_args) == ("shop", getpass.getuser(), {"day": WRONG})


async def everything(connect):
    heard = []

    async def note(*event, **_):
        heard.append(plain(event[0]) if hasattr(event[0], "model_dump") else event)

    async def agree(context, params):
        return types.ElicitResult(action="accept", content={"day": params.message})

    async with connect(logging_callback=note, elicitation_callback=agree) as client:
        answers = [
            await client.list_tools(),
            await client.list_tools(params=types.PaginatedRequestParams(cursor="next")),
            await client.call_tool("rich", {}, progress_callback=note),
            await client.list_tools(params=types.PaginatedRequestParams(cursor="next")),
            await client.list_resources(),
            await client.read_resource("shop://shop/state"),
            await client.get_prompt("greet"),
        ]
    return list(map(plain, answers)), sorted(heard, key=str)


async def test_all_else_passes_through_unchanged_over_stdio_and_http():
    direct = await everything(lambda **callbacks: started(shop(), **callbacks))
    assert len(direct[1]) == 2 and direct[0][2]["structuredContent"] == {"id": "q", "none": None, "day": "Sure?"}
    assert await everything(lambda **callbacks: proxied("--", *shop(), **callbacks)) == direct
    with listening("--", *shop()) as url:
        assert await everything(lambda **callbacks: over_http(url, "none", **callbacks)) == direct


class Raw:
    """A client with no SDK, for what an SDK will not send."""

    def __init__(self, *arguments):
        self.proxy = subprocess.Popen([*PROXY, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.started = self.ask("initialize", protocolVersion="2025-06-18")

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.proxy.stdin, flush=True)

    def ask(self, method, **params):
        self.send(id=f"{method} {params.get('name')}", method=method, params=params)
        return json.loads(self.proxy.stdout.readline())


def test_a_cancellation_reaches_the_server_and_a_signal_leaves_no_process_and_loses_no_record():
    client = Raw("--", *shop("stubborn"))
    pid = int(client.ask("tools/call", name="pid")["result"]["content"][0]["text"])
    assert client.ask("tools/call", name="hang")["params"]["data"] == "hanging"
    client.send(method="notifications/cancelled", params={"requestId": "tools/call hang"})
    eventually(lambda: client.ask("resources/read", uri="u")["result"]["contents"][0]["text"] == "stubborn [True]")
    client.proxy.stdin.close()
    client.proxy.terminate()
    assert client.proxy.wait(60) == 0 and not alive(pid)
    with ToolMemory() as memory:
        assert [one.status for one in memory.calls()] == ["success", "cancelled"]


def test_a_server_that_dies_or_never_starts_gives_a_clear_error():
    client, missing = Raw("--", *shop()), Raw("--", "no-such-server")
    for name in ("die", "pid"):
        assert "The MCP server shop has exited" in client.ask("tools/call", name=name)["error"]["message"]
    assert "no-such-server cannot be reached (No such file" in missing.started["error"]["message"]
    for one in (client, missing):
        one.proxy.stdin.close()
        assert one.proxy.wait(60) == 0


def test_a_result_cut_inside_an_emoji_leaves_nobody_waiting():
    client = Raw("--", *shop())
    answer = client.ask("tools/call", name="pid", arguments={"cut": True})
    client.proxy.communicate(timeout=60)
    # The SDK's second version answers with an error itself.
    assert answer["id"] == "tools/call pid" and ("error" in answer or "cut " in str(answer["result"]))


def test_when_one_of_two_servers_dies_no_name_changes_its_meaning():
    client = Raw("--config", saved("servers.json", {"mcpServers": {name: entry(shop(name)) for name in "ab"}}))
    for name in ("a__die", "made_up", "a__count"):
        answer = client.ask("tools/call", name=name)
    assert "server a has exited" in answer["error"]["message"] and "result" in client.ask("tools/call", name="b__count")
    client.proxy.communicate(timeout=60)


def test_a_write_that_runs_as_a_task_still_invalidates():
    client = Raw("--cache", "count", "--invalidated-by", "reset", "--", *shop())
    calls = [{"name": "count"}, {"name": "reset", "task": {}}, {"name": "count"}]
    assert [client.ask("tools/call", **one)["result"]["content"][0]["text"] for one in calls] == ["1", "2", "3"]
    client.proxy.communicate(timeout=60)


async def test_a_proxy_joins_in_review_and_never_turns_it_off():
    async with proxied("--caller", "ana") as client:
        with ToolMemory(review=True) as memory:
            teach(memory, "book", {"day": WRONG}, {"day": RIGHT})
        await client.said("record_call", tool="book", arguments={"day": RIGHT})
        async with asyncio.timeout(60):
            while RULE in await client.said("get_guideline", tool="book"):
                await asyncio.sleep(0.1)
    async with proxied("--caller", "ana") as client:
        assert RULE not in await client.said("get_guideline", tool="book")


async def test_a_remote_server_is_reconnected_after_it_has_been_away():
    with listening("--", *shop()) as url:
        client = Raw("--config", saved("servers.json", {"mcpServers": {"far": {"url": url}}}))
        assert "result" in client.ask("tools/call", name="count")
    assert "error" in client.ask("tools/call", name="count")
    with listening("--port", str(httpx.URL(url).port), "--", *shop()):
        assert "result" in client.ask("tools/call", name="count")
    client.proxy.communicate(timeout=60)


async def test_calls_go_on_without_a_store():
    Path(".toolmemory").touch()
    async with proxied("--facts", "--cache", "count", "--", *shop()) as client:
        assert "book" in await client.tools()
        assert [await client.said("count") for _ in range(2)] == ["1", "1"]
        assert await client.said("remember", content="Likes tea.") == "Memory is unavailable just now."


async def test_a_config_joins_servers_keeps_namesakes_apart_and_caches_what_it_declares(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "a" * 20)
    with listening("--tokens", saved("tokens.json", TOKENS), "--", *shop("far")) as url:
        servers = {
            "near": entry(shop("near"), toolmemory={"deterministic": ["count"], "invalidated_by": ["reset"]}),
            "far": {"type": "http", "url": url, "headers": {"Authorization": "Bearer ${SHOP_TOKEN}"}},
            "broken": entry(["no-such-server"]),
            "itself": entry([*PROXY, "--config", "servers.json"]),
        }
        async with proxied("--caller", "me", "--config", saved("servers.json", {"mcpServers": servers})) as client:
            assert len(await client.tools()) == 14
            assert [await client.said(f"{name}__book", day="1") for name in ("near", "far")] == [
                "near booked 1",
                "far booked 1",
            ]
            names = ["near__count", "near__count", "near__reset", "near__count", "far__count", "far__count"]
            assert [await client.said(name) for name in names] == ["1", "1", "2", "3", "1", "2"]
            assert [await client.said("near__count", fail=True) for _ in range(2)] == ["4", "5"]
            assert (await client.read_resource("shop://far/state")).contents[0].text == "far []"
            assert (await client.get_prompt("far__greet")).messages[0].content.text == "greet far"
    with ToolMemory() as memory:
        assert [one.origin for one in memory.calls(tool="book", caller="me")] == ["near", "far"]


async def test_with_no_server_it_serves_each_token_its_own_memory():
    with listening("--tokens", saved("tokens.json", TOKENS)) as url:
        async with over_http(url, "a" * 20) as one, over_http(url, "b" * 20) as other:
            tools = await one.tools()
            assert not {"caller", "tenant"} & {
                name for tool in tools.values() for name in tool["inputSchema"]["properties"]
            }
            await one.said("remember", content="Likes green tea.")
            for day, ending in ((WRONG, {"error": "Invalid day"}), (RIGHT, {"result": "ok"})) * 2:
                await one.said("record_call", tool="book", arguments={"day": day}, **ending)
            questions = {
                "green tea": ("recall", {"query": "tea"}),
                RULE: ("get_guideline", {"tool": "book"}),
                '"calls": 4': ("get_statistics", {"tool": "book"}),
                WRONG: ("search_calls", {"status": "error"}),
            }
            for expected, (name, args) in questions.items():
                assert [expected in await client.said(name, **args) for client in (one, other)] == [True, False]
            assert "Invalid arguments" in await other.said("recall", query="tea", caller="ana")


def test_http_refuses_strangers_other_origins_other_peoples_sessions_and_huge_bodies():
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-06-18"}}

    def post(url, token, body=hello, **headers):
        headers |= {"authorization": f"Bearer {token}", "accept": "application/json, text/event-stream"}
        return httpx.post(url, json=body, headers=headers, timeout=60)

    with listening("--tokens", saved("tokens.json", TOKENS)) as url:
        session = {"mcp-session-id": post(url, "a" * 20).headers["mcp-session-id"]}
        ping = hello | {"method": "ping"}
        assert post(url, "a" * 20, ping, **session).status_code == 200
        assert post(url, "b" * 20, ping, **session).status_code == 404
        assert post(url, "guess").status_code == 401
        assert post(url, "a" * 20, origin="https://example.com").status_code == 403
        assert post(url, "a" * 20, "x" * (17 << 20)).status_code == 413
    with listening() as url:
        assert post(url, "none", host="example.com").status_code == 403


@pytest.mark.parametrize(
    ("arguments", "contents", "message"),
    [
        (["--http", "--host", "0.0.0.0"], {}, "Pass --tokens"),
        (["--http", "--tokens", "file.json"], {"short": {"caller": "ana"}}, "at least 16"),
        (["--config", "file.json"], {}, "names no server"),
        (["--config", "file.json"], {"mcpServers": {"a": {"args": []}}}, "server 'a': A server has either"),
        (
            ["--config", "file.json"],
            {"mcpServers": {"a": {"command": "${UNSET_NAME}"}}},
            "UNSET_NAME, which is not set",
        ),
        (["--ttl", "5", "--", "server"], {}, "Name the tools to cache"),
        (["--caller", " "], {}, "caller is empty"),
    ],
)
def test_bad_settings_are_refused_with_the_cause(capsys, arguments, contents, message):
    saved("file.json", contents)
    with pytest.raises(SystemExit, match="2"):
        main(["mcp", *arguments])
    assert message in capsys.readouterr().err
