"""The options that every command shares."""

from typing import Annotated, Any

import typer

from langchain_toolmemory.admin.erase import workspace_names
from langchain_toolmemory.core.caller import caller_as_typed
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.guidelines.audience import stored_settings
from langchain_toolmemory.memory import ToolMemory

app = typer.Typer(
    help="See what your agents' tools are doing.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks print local variables, which hold callers' data
)

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Tenant = Annotated[str | None, typer.Option(help="The customer organisation, as ToolMemory(tenant=...) names it.")]
Origin = Annotated[str | None, typer.Option(help="Which one, if several tools share the name.")]


@app.callback()
def choose_memory(
    context: typer.Context,
    url: Annotated[
        str | None,
        typer.Option(help="A SQLite file or postgresql:// URL. Default: $TOOLMEMORY_URL, else .toolmemory/memory.db."),
    ] = None,
    workspace: str = "default",
    sharing: Annotated[
        str | None, typer.Option(help="As in ToolMemory(sharing=...). Default: what your agents last used.")
    ] = None,
    quote_errors: Annotated[
        list[str] | None, typer.Option(help="As in ToolMemory(quote_errors=...). Match your agents.")
    ] = None,
) -> None:
    context.obj = {"url": url, "workspace": workspace, "sharing": sharing, "quote_errors": quote_errors or ()}


def opened(context: typer.Context, *, create: bool = False, **options: Any) -> ToolMemory:
    given = context.obj["sharing"]
    memory = context.with_resource(
        ToolMemory(**context.obj | {"sharing": given or "patterns"}, create=create, **options)
    )
    sharing, memory._sharing.review = stored_settings(memory._db)
    memory._sharing.option = given or sharing
    name = memory._db.workspace
    if not create and name != "default" and name not in (known := workspace_names(memory._db)):
        raise InputError(f"There is no workspace named {name}. The database has: {', '.join(known) or 'none'}.")
    return memory


def named(caller: str | None, tenant: str | None) -> dict[str, Any]:
    """As keywords for a method of the memory."""
    return {
        name: None if text is None else caller_as_typed(text) for name, text in (("caller", caller), ("tenant", tenant))
    }


def confirm(question: str, yes: bool) -> None:
    if not yes:
        typer.confirm(question, abort=True, err=True)
