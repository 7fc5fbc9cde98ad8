"""Puts the tables and columns that look-ups have returned beside the tool that runs SQL.

A model that is writing a query overlooks them in the look-ups' own descriptions.
"""

import re

from langchain_toolmemory.core.tool_spec import ToolSpec
from langchain_toolmemory.guidelines.edition import Told, ToldLine, View

_RUNS_SQL = re.compile(r"\bSQL|\bSELECT\b|(?i:\b(?:postgres\w*|mysql|sqlite)\b)").search
_LISTS_TABLES = re.compile(r"(?i)table|schema|column").search
_WRITES = re.compile(r"(?i)write|insert|update|delete").search
_LISTED = re.compile(r'(?:For "(.*?)" it|It) has returned: (.*)\.').fullmatch


def told_about(tool: ToolSpec, view: View) -> Told | None:
    told = view.get(tool.key)
    if not runs_sql(tool):
        return told
    lines = []
    for key, other in view.items():
        if key.origin == tool.key.origin and _LISTS_TABLES(key.name):
            for listed in filter(None, (_LISTED(line.text) for line in other.lines if line.kind == "names")):
                text = f"{listed[1]}({listed[2]})." if listed[1] else f"`{key.name}` has returned: {listed[2]}."
                lines.append(ToldLine("names", text, ""))
    if not lines:
        return told
    own = told.lines if told else ()
    rules = [line for line in own if line.kind in ("note", "rule")]
    lines.sort(key=lambda line: not line.text.startswith("`"))
    return Told((*rules, *lines, *(line for line in own if line not in rules)), told.schema if told else None)


def runs_sql(tool: ToolSpec) -> bool:
    """One that only writes is left out, lest the names draw a model to it."""
    if not _RUNS_SQL(tool.description) or _LISTS_TABLES(tool.key.name) or _WRITES(tool.key.name):
        return False
    return not {"query", "sql", "statement"}.isdisjoint(tool.schema.get("properties") or ())
