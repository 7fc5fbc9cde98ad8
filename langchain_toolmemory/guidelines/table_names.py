"""Puts the tables and columns that look-ups have returned beside the tool that runs SQL.

A model that is writing a query overlooks them in the look-ups' own descriptions.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.core.tool_spec import ToolSpec
from langchain_toolmemory.guidelines.edition import Told, ToldLine, View

_RUNS_SQL = re.compile(r"\bSQL|\bSELECT\b|(?i:\b(?:postgres\w*|mysql|sqlite)\b)").search
_LISTS_TABLES = re.compile(r"(?i)table|schema|column").search
_WRITES = re.compile(r"(?i)write|insert|update|delete").search
_LISTED = re.compile(r'(?:For "(.*?)" it|It) has returned: (.*)\.').fullmatch


class Listing(NamedTuple):
    """What a look-up has returned, about one subject or none."""

    tool: str
    subject: str
    names: str

    @property
    def text(self) -> str:
        return f"{self.subject}({self.names})." if self.subject else f"`{self.tool}` has returned: {self.names}."


def listings_in(view: View, beside: ToolKey) -> Iterator[Listing]:
    for key, told in view.items():
        for line in told.lines:
            if line.kind == "names" and key.source == beside.source and (listed := _LISTED(line.text)):
                yield Listing(key.name, listed[1] or "", listed[2])


def told_about(tool: ToolSpec, view: View) -> Told | None:
    told = view.get(tool.key)
    if not runs_sql(tool):
        return told
    listings = sorted(listings_in(view, tool.key), key=lambda one: bool(one.subject))
    lines = [ToldLine("names", one.text, "") for one in listings if _LISTS_TABLES(one.tool)]
    if not lines:
        return told
    own = told.lines if told else ()
    rules = [line for line in own if line.kind in ("note", "rule")]
    return Told((*rules, *lines, *(line for line in own if line not in rules)), told.schema if told else None)


def runs_sql(tool: ToolSpec) -> bool:
    """One that only writes is left out, lest the names draw a model to it."""
    if not _RUNS_SQL(tool.description) or _LISTS_TABLES(tool.key.name) or _WRITES(tool.key.name):
        return False
    return not {"query", "sql", "statement"}.isdisjoint(tool.schema.get("properties") or ())
