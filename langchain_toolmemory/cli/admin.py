"""Commands that write. Those that delete ask first."""

from pathlib import Path
from typing import Annotated

import typer

from langchain_toolmemory.admin.erase import workspace_names
from langchain_toolmemory.cli.app import AsJson, Origin, Tenant, Yes, app, confirm, named, opened
from langchain_toolmemory.cli.display import number, print_json, print_table, say, working
from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.clock import DAY
from langchain_toolmemory.core.wording import counted
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.memory import ToolMemory
from langchain_toolmemory.store.migrations import FORMAT_VERSION

guideline = typer.Typer(help="A tool's guideline: its history, your note, pinning and rollback.", no_args_is_help=True)
app.add_typer(guideline, name="guideline")

Author = Annotated[str, typer.Option(help="Recorded in the history.")]


@app.command("import")
def import_file(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(exists=True, help="Files or folders.")],
    caller: Annotated[str | None, typer.Option(help="Whose calls these are, if the file does not say.")] = None,
    tenant: Tenant = None,
    origin: Annotated[str, typer.Option(help="The MCP server or label that these tools have in your agents.")] = "",
    secret_pattern: Annotated[list[str] | None, typer.Option(help="As in ToolMemory(secret_patterns=...).")] = None,
    shape_only: Annotated[list[str] | None, typer.Option(help="As in ToolMemory(shape_only=...).")] = None,
    as_json: AsJson = False,
) -> None:
    """Load traces from LangSmith, Langfuse or OpenTelemetry, providers' messages, coding agents' logs, or a dump."""
    memory = opened(context, create=True, secret_patterns=secret_pattern or (), shape_only=shape_only or ())
    with working("Importing") as on_progress:
        done = memory.import_from(files, caller=caller, tenant=tenant, origin=origin, on_progress=on_progress)
    if as_json:
        return print_json(done)
    for name, reason in done.skipped.items():
        say(f"Skipped {name}. {reason}")
    added = f"{counted(done.calls, 'call')} and {counted(done.facts, 'fact')}"
    return say(f"Imported {added}; {done.already_present:,} already there.")


@app.command()
def migrate(context: typer.Context) -> None:
    """Create the tables, or bring them up to date, ahead of workers whose role may not."""
    memory = opened(context, create=True)
    with working("Migrating"):
        for name in workspace_names(memory._db):
            ToolMemory(context.obj["url"], workspace=name, create=False).close()  # which relearns what is outdated
    say(f"The database is at format {FORMAT_VERSION}.")


@app.command()
def summarize(
    context: typer.Context,
    tools: Annotated[list[str] | None, typer.Argument()] = None,
    model: Annotated[str | None, typer.Option(help='"provider:name", to have a model write advice too.')] = None,
    as_json: AsJson = False,
) -> None:
    """Publish guidelines now."""
    memory = opened(context, model=model)
    if unknown := set(tools or ()) - {one.tool for one in memory.tools()}:
        raise InputError(f"No tool named {', '.join(sorted(unknown))} has been called.")
    with working("Summarising"):
        published = memory.summarize(tools)
    if as_json:
        return print_json(published)
    rows = [(ToolKey(one.tool, one.origin), one.version, one.text) for one in published]
    return print_table(["Tool", ">Version", "Guideline"], rows, "No calls yet.")


@guideline.command()
def history(context: typer.Context, tool: str, origin: Origin = None, as_json: AsJson = False) -> None:
    """Every version."""
    versions = opened(context).guidelines.history(tool, origin=origin)
    if as_json:
        return print_json(versions)
    rows = [
        (one.version, f"{one.created_at:%Y-%m-%d %H:%M}", one.author + ", pinned" * one.pinned, one.text)
        for one in versions
    ]
    return print_table([">Version", "Time (UTC)", "Author", "Text"], rows, f"{tool} has no guideline yet.")


@guideline.command()
def note(context: typer.Context, tool: str, text: str, origin: Origin = None, author: Author = "operator") -> None:
    """Put your own words first. An empty text removes them."""
    opened(context).guidelines.note(tool, text, origin=origin, author=author)
    say(f"New threads will see the change to {tool}.")


@guideline.command()
def pin(
    context: typer.Context,
    tool: str,
    undo: Annotated[bool, typer.Option("--undo", help="Let it change again.")] = False,
    origin: Origin = None,
    author: Author = "operator",
) -> None:
    """Hold the current text."""
    opened(context).guidelines.pin(tool, not undo, origin=origin, author=author)
    say(f"{tool} is {'no longer ' * undo}pinned.")


@guideline.command()
def rollback(
    context: typer.Context, tool: str, version: int, origin: Origin = None, author: Author = "operator"
) -> None:
    """Restore a version and pin it, in running threads too."""
    opened(context).guidelines.roll_back(tool, version, origin=origin, author=author)
    say(f"{tool} is pinned to the text of version {version}.")


@guideline.command("export")
def export_guidelines(context: typer.Context, file: Path) -> None:
    """Write approved lines, notes and pins as YAML."""
    opened(context).guidelines.export(file)
    say(f"Wrote {file}.")


@guideline.command("load")
def load_guidelines(context: typer.Context, file: Path) -> None:
    """Take up such a file, all or nothing."""
    opened(context, create=True).guidelines.load(file)
    say(f"Loaded {file}.")


@app.command()
def prune(
    context: typer.Context,
    days: Annotated[float | None, typer.Option(help="Delete calls older than this many days.")] = None,
    keep: Annotated[int | None, typer.Option(help="Delete all but each tool's newest N calls.")] = None,
    archive: Annotated[Path | None, typer.Option(help="Append them to this dump first.")] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete old calls. Lifetime totals and guidelines stay."""
    if days is None and keep is None:
        raise InputError("Say what to prune, with --days or --keep.")
    memory = opened(context)
    confirm("Delete these calls from the log?", yes)
    with working("Pruning"):
        count = memory.prune(older_than=None if days is None else days * DAY, keep=keep, archive=archive)
    _deleted(count, as_json)


@app.command()
def erase(
    context: typer.Context,
    caller: Annotated[str | None, typer.Argument()] = None,
    tenant: Tenant = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete everything from or about one caller, or a whole tenant."""
    whom = " in ".join(f"a {what} named {name!r}" for what, name in (("caller", caller), ("tenant", tenant)) if name)
    if not whom:
        raise InputError("Name a caller, a --tenant, or both.")
    memory = opened(context)
    confirm(f"Erase everything about {whom}?", yes)
    with working("Erasing"):
        erased = memory.erase(**named(caller, tenant))
    counts = [f"{count:,} {what.replace('_', ' ')}" for what, count in erased]
    if as_json:
        print_json(erased)
    if not any(count for _, count in erased):
        raise InputError(f"Nothing is stored for {whom}. `toolmemory log` shows how callers are spelt.")
    if not as_json:
        say(f"Erased {', '.join(counts)}.")


@app.command()
def reset(context: typer.Context, tool: str, origin: Origin = None, yes: Yes = False, as_json: AsJson = False) -> None:
    """Delete one tool's calls, statistics, guidelines and cached results."""
    memory = opened(context)
    confirm(f"Delete all that is known about {tool!r}?", yes)
    _deleted(memory.reset(tool, origin=origin), as_json)


@app.command()
def workspaces(
    context: typer.Context,
    delete: Annotated[str | None, typer.Option(help="Delete everything in this workspace.")] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """List the workspaces, or delete one."""
    memory = opened(context)
    found = memory.workspaces()
    if delete is None:
        rows = [(name, number(calls)) for name, calls in found.items()]
        return print_json(found) if as_json else print_table(["Workspace", ">Calls"], rows, "No workspaces yet.")
    if delete not in found:
        raise InputError(f"There is no workspace named {delete}.")
    confirm(f"Delete the workspace {delete!r}, with its {found[delete]:,} calls?", yes)
    return _deleted(memory.delete_workspace(delete), as_json)


def _deleted(calls: int, as_json: bool) -> None:
    return print_json({"deleted": calls}) if as_json else say(f"Deleted {counted(calls, 'call')}.")
