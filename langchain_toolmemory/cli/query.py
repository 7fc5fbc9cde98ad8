"""Commands that change nothing in the database, and never create one."""

import time
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
from cachebox import FIFOCache

from langchain_toolmemory.cli.app import AsJson, Origin, Tenant, app, named, opened
from langchain_toolmemory.cli.display import (
    brief,
    duration,
    impact_rows,
    number,
    percent,
    print_json,
    print_table,
    say,
    working,
)
from langchain_toolmemory.core.call import FailureKind, ToolKey
from langchain_toolmemory.core.clock import time_bound
from langchain_toolmemory.core.wording import counted
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.types import CallRecord, ToolStats

Since = Annotated[str | None, typer.Option(help="A date or time, UTC unless it has a zone; or an age, like 7d.")]
_FOLLOWED_AT_ONCE = 5000
_LONGEST_CALL = 600.0  # a call is logged when it ends, under the time when it began


@app.command()
def stats(
    context: typer.Context,
    tool: Annotated[str | None, typer.Argument()] = None,
    last: Annotated[int | None, typer.Option(help="Only each tool's last N calls.")] = None,
    caller: str | None = None,
    tenant: Tenant = None,
    since: Since = None,
    as_json: AsJson = False,
) -> None:
    """Calls, success, latency and cost of each tool."""
    memory = opened(context)
    found = _named(memory, tool) if tool else memory.tools()
    if (last, caller, tenant, since) != (None,) * 4:
        found = [
            memory.stats(one.tool, origin=one.origin, last=last, since=since, **named(caller, tenant)) for one in found
        ]
        found = [one for one in found if tool or one.calls or one.cache_hits]
    found.sort(key=lambda one: (-one.failures, -one.calls))
    if as_json:
        return print_json(found)
    rows = [
        (ToolKey(one.tool, one.origin), number(one.calls), number(one.failures), percent(one.success_rate),
         duration(one.p50_duration), duration(one.p95_duration), number(one.mean_tokens), number(one.cache_hits))
        for one in found
    ]  # fmt: skip
    return print_table(
        ["Tool", ">Calls", ">Failed", ">Success", ">p50", ">p95", ">Tokens", ">Hits"],
        rows,
        "No calls match." if caller or tenant or since else "No calls yet.",
    )


@app.command()
def log(
    context: typer.Context,
    tool: str | None = None,
    origin: Origin = None,
    thread_id: Annotated[str | None, typer.Option("--thread-id", "--thread")] = None,
    caller: str | None = None,
    tenant: Tenant = None,
    status: str | None = None,
    failure_kind: Annotated[str | None, typer.Option(help=f"One of {', '.join(get_args(FailureKind))}.")] = None,
    search: Annotated[str | None, typer.Option(help="Text in the arguments, result, error or request.")] = None,
    since: Since = None,
    until: str | None = None,
    limit: int = 20,
    before: Annotated[str | None, typer.Option(help="A call's id, for the page before it.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new calls.")] = False,
    as_json: AsJson = False,
) -> None:
    """The newest matching calls, oldest first."""
    memory = opened(context)
    filters: dict[str, Any] = {
        "tool": tool,
        "origin": origin,
        "thread_id": thread_id,
        "status": status,
        "failure_kind": failure_kind,
        "search": search,
        **named(caller, tenant),
        "since": since and time_bound(since, "since"),
        "until": until,
    }
    if follow:
        return _follow(memory, filters, limit, as_json)
    calls = memory.calls(**filters, limit=limit, before=before)
    if as_json:
        return print_json(calls)
    return print_table(
        ["Time (UTC)", "Tool", "Status", ">Took", "Caller", "Arguments", "Result"],
        map(_cells, calls),
        "No calls match.",
    )


@app.command()
def show(
    context: typer.Context,
    tool: str,
    caller: str | None = None,
    tenant: Tenant = None,
    origin: Origin = None,
    as_json: AsJson = False,
) -> None:
    """What the model is told about a tool, and the evidence for each line: for a stranger, unless you name someone."""
    memory = opened(context)
    _named(memory, tool)
    guideline = memory.guideline(tool, origin=origin, **named(caller, tenant))
    if as_json:
        return print_json(guideline)
    if guideline is None:
        return say(f"{tool} has no guideline yet. It gets one after ten calls, or from `toolmemory summarize`.")
    say(f"{tool}: version {guideline.version}, by {guideline.author}{', pinned' * guideline.pinned}", "bold")
    rows = [(line.text, line.evidence, line.id, " ".join(line.calls)) for line in guideline.lines]
    print_table(["The model is told", "Evidence", "Id", "Calls"], rows, "Nothing.")
    waiting = len(memory.guidelines.proposals(tool))
    return say(f"Waiting for `toolmemory review`: {counted(waiting, 'proposal')}.") if waiting else None


@app.command()
def advise(context: typer.Context, tenant: Tenant = None, as_json: AsJson = False) -> None:
    """Which tools to cache, and what else to change."""
    advice = opened(context)._insights.within(tenant).advise()
    if as_json:
        return print_json(advice)
    rows = [
        (ToolKey(one.tool, one.origin), f"{one.cache.repeats:,} of {one.cache.calls:,}", number(one.cache.calls_saved),
         duration(one.cache.seconds_saved or None), one.cache.verdict, one.cache.reason)
        for one in advice
        if one.cache.repeats
    ]  # fmt: skip
    print_table(["Tool", ">Repeats", ">Would save", ">Time", "Verdict", "Why"], rows, "No call has been repeated.")
    for one in advice:
        group = [f"alternatives=[{one.alternatives}]"] if one.alternatives[:1] == [one.tool] else []
        for text in filter(None, [one.cache.suggestion, *one.suggestions, *group]):
            say(f"{one.tool}: {text}")
    return None


@app.command()
def impact(context: typer.Context, tenant: Tenant = None, as_json: AsJson = False) -> None:
    """Guided threads against held-out ones."""
    found = opened(context)._insights.within(tenant).impact()
    if as_json:
        return print_json(found)
    if not found.held_out_threads:
        return say("No thread has been held out. Run your agents with ToolMemory(holdout=0.1).")
    say(f"{found.guided_threads:,} guided threads, {found.held_out_threads:,} held out")
    return print_table(["Per thread", ">Guided", ">Held out", ">Difference (95%)"], impact_rows(found), "")


@app.command()
def alerts(context: typer.Context, tenant: Tenant = None, as_json: AsJson = False) -> None:
    """Tools that have got worse. Exits with 1 if there are any, and prints nothing if not."""
    found = opened(context)._insights.within(tenant).alerts()
    if as_json:
        print_json(found)
    for alert in () if as_json else found:
        say(f"{ToolKey(alert.tool, alert.origin)}: {alert.message}")
    raise typer.Exit(1 if found else 0)


@app.command()
def facts(
    context: typer.Context,
    caller: str,
    query: Annotated[str | None, typer.Argument(help="Recall by relevance, instead of listing.")] = None,
    tenant: Tenant = None,
    project: str | None = None,
    category: list[str] | None = None,
    limit: int = 50,
    as_json: AsJson = False,
) -> None:
    """One caller's facts: the global ones, and those of --project."""
    stored = opened(context).facts
    view: dict[str, Any] = {**named(caller, tenant), "project": project, "category": category or ()}
    found = stored.recall(query, k=limit, **view) if query else stored.browse(limit=limit, **view)
    if as_json:
        return print_json(found)
    rows = [(fact.id, fact.owner, fact.category, fact.project or "", fact.content) for fact in found]
    print_table(["Id", "Owner", "Category", "Project", "Fact"], rows, "No facts.")
    others = [
        f"{name} ({count})" for name, count in stored.projects(**named(caller, tenant)).items() if name != project
    ]
    return say(f"Other projects: {', '.join(others)}") if others else None


@app.command()
def export(
    context: typer.Context, file: Path, caller: str | None = None, tenant: Tenant = None, as_json: AsJson = False
) -> None:
    """Dump the workspace, a tenant or a caller to JSON Lines. A name that ends in .gz is compressed."""
    memory = opened(context)
    with working("Exporting"):
        count = memory.export(file, **named(caller, tenant))
    return print_json({"exported": count}) if as_json else say(f"Wrote {count:,} calls and facts to {file}.")


@app.command()
def report(
    context: typer.Context,
    file: Path,
    thread_id: Annotated[
        str | None, typer.Option("--thread-id", "--thread", help="The thread to show, with its arguments and results.")
    ] = None,
    tenant: Tenant = None,
) -> None:
    """Write a self-contained HTML report."""
    from langchain_toolmemory.cli.report import write_report  # its template engine is slow to import

    memory = opened(context)
    with working("Reading the log"):
        write_report(memory, file, thread_id, tenant)
    say(f"Wrote {file.resolve().as_uri()}")


def _named(memory: ToolMemory, tool: str) -> list[ToolStats]:
    if found := [one for one in memory.tools() if one.tool == tool]:
        return found
    raise InputError(f"No tool named {tool} has been called. `toolmemory stats` lists those that have.")


def _cells(call: CallRecord) -> list[str]:
    status, result = "hit" if call.cached else call.status, brief(call.error or call.output)
    when = f"{call.started_at:%Y-%m-%d %H:%M:%S}" if call.started_at else "undated"
    return [
        when,
        str(ToolKey(call.tool, call.origin)),
        status,
        duration(call.duration),
        brief(f"{call.caller} ({call.tenant})" if call.tenant else call.caller, 40),
        brief(call.args),
        result,
    ]


def _follow(memory: ToolMemory, filters: dict[str, Any], limit: int, as_json: bool) -> None:
    def recent() -> list[CallRecord]:
        since = max(filters["since"] or 0, time.time() - _LONGEST_CALL)
        narrowed: dict[str, Any] = {**filters, "since": since}
        return memory.calls(**narrowed, limit=_FOLLOWED_AT_ONCE)

    seen: FIFOCache[str, bool] = FIFOCache(10 * _FOLLOWED_AT_ONCE)
    seen.update({call.id: True for call in recent()})
    new = memory.calls(**filters, limit=limit)
    while True:
        for call in new:
            seen[call.id] = True
            print_json(call, indent=None) if as_json else say("  ".join(_cells(call)))
        time.sleep(0.5)
        new = [call for call in recent() if call.id not in seen]
