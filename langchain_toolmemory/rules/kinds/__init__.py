"""The kinds of rule, in the order in which they are told. To add one, write its file and name it here."""

from importlib import import_module

from langchain_toolmemory.rules.base import RuleKind

_FILES = (
    "rename", "misplaced", "required", "forbidden", "exclusive", "needs", "distinct", "placeholder", "value_type",
    "choices", "date_layout", "text_form", "limit", "source", "same_entity_first", "first", "status", "failing_word",
)  # fmt: skip

KINDS: dict[str, RuleKind] = {kind.name: kind for kind in (import_module(f"{__name__}.{file}").KIND for file in _FILES)}
