"""The `review` command: goes through proposals, or decides them by id."""

from typing import Annotated

import typer

from langchain_toolmemory.cli.app import AsJson, Tenant, app, opened
from langchain_toolmemory.cli.display import print_json, say
from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.wording import counted
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.guidelines.api import Guidelines
from langchain_toolmemory.types import Proposal

Ids = list[str] | None


@app.command()
def review(
    context: typer.Context,
    tool: Annotated[str | None, typer.Argument()] = None,
    approve: Annotated[Ids, typer.Option(help="Approve the proposal with this id.")] = None,
    reject: Annotated[Ids, typer.Option(help="Reject the proposal, or withdraw the live line, with this id.")] = None,
    text: Annotated[str | None, typer.Option(help="Your own wording, with one --approve.")] = None,
    tenant: Tenant = None,
    as_json: AsJson = False,
) -> None:
    """Approve or reject the lines that wait, most failures saved first."""
    guidelines = opened(context).guidelines
    if text is not None and len(approve or ()) != 1:
        raise InputError("--text rewords one proposal. Give exactly one --approve.")
    if approve or reject:
        for name in approve or ():
            guidelines.approve(name, text=text)
        for name in reject or ():
            guidelines.reject(name)
        done = {"approved": approve or [], "rejected": reject or []}
        return print_json(done) if as_json else say(f"Approved {len(approve or ())}, rejected {len(reject or ())}.")
    proposals = [one for one in guidelines.proposals(tool) if tenant is None or tenant in one.tenants]
    if as_json:
        return print_json(proposals)
    for place, proposal in enumerate(proposals, 1):
        say(f"{place} of {len(proposals)}: {ToolKey(proposal.tool, proposal.origin)}, id {proposal.id}", "bold")
        if not _decide(guidelines, proposal):
            break
    return None if proposals else say("No proposal is waiting.")


def _decide(guidelines: Guidelines, proposal: Proposal) -> bool:
    """Returns whether to go on."""
    tenants = ", ".join(proposal.tenants)
    say(f"  {proposal.text}")
    say(f"  Would reach {'everyone' if proposal.reach == 'everyone' else f'only {tenants}'}. {proposal.evidence}")
    say(f"  Taught by {counted(proposal.callers, 'caller')}{f' in {tenants}' if tenants else ''}.")
    while True:
        try:
            answer = (
                typer.prompt("[a]pprove, [e]dit and approve, [r]eject, [s]kip, [q]uit", default="s").strip().lower()
            )
            if answer in ("a", "approve", "e", "edit"):
                guidelines.approve(proposal.id, text=typer.prompt("New wording") if answer[0] == "e" else None)
            elif answer in ("r", "reject"):
                guidelines.reject(proposal.id)
            elif answer not in ("s", "skip", "q", "quit"):
                continue
        except InputError as error:
            say(str(error))
        else:
            return answer not in ("q", "quit")
