"""What a tool declares about itself, and the paths that name its parameters.

A path is `name`, `name.field` inside an object, or `name[]` for the items of a list.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Any

import msgspec
import xxhash
from msgspec import Struct

from langchain_toolmemory.core.call import ToolKey

MAX_PATHS = 200
MAX_PATH_DEPTH = 6
MAX_ITEMS_READ = 10

_LARGEST_KEPT = 30_000
_DESCRIPTION_KEPT = 1100  # past the limit on descriptions, so that the report can tell which lines fit
_BOUNDS = (
    "maximum",
    "minimum",
    "exclusiveMaximum",
    "exclusiveMinimum",
    "maxItems",
    "minItems",
    "maxLength",
    "minLength",
)
_COMBINERS = ("anyOf", "oneOf", "allOf")
_DOCUMENTATION = frozenset({"description", "title", "examples"})


class Parameter(Struct, omit_defaults=True):
    required: bool = False
    types: list[str] = []
    choices: list[str] = []
    bounds: dict[str, float] = {}
    """By JSON Schema's keyword, such as `maximum`."""
    free_form: bool = False
    """An object with no declared fields: its keys are the caller's values."""


class ToolSchema(Struct, omit_defaults=True):
    schema: str
    """A fingerprint of the parameters. Rewording their documentation does not change it."""
    description: str = ""
    parameters: dict[str, Parameter] = {}
    read_only: bool | None = None
    secrets: list[str] = []
    """The names of its parameters that are passwords by type, as a `SecretStr` is."""
    json: str = ""
    """The schema without its documentation, unless it is very large."""


class ToolSpec:
    """A tool as the engine sees it, whatever framework it comes from. Its schema is read only when needed."""

    def __init__(
        self,
        key: ToolKey,
        description: str = "",
        load_schema: Callable[[], Mapping[str, Any]] | None = None,
        *,
        read_only: bool | None = None,
        shape_only: bool = False,
    ) -> None:
        self.key, self.description, self.shape_only = key, description, shape_only
        self._load_schema, self._read_only = load_schema, read_only

    @cached_property
    def schema(self) -> Mapping[str, Any]:
        return self._load_schema() if self._load_schema else {}

    @cached_property
    def definition(self) -> ToolSchema | None:
        return define(self.description[:_DESCRIPTION_KEPT], self.schema, self._read_only) if self._load_schema else None


_UNDECLARED = Parameter(free_form=True)
_ITEM = object()
"""In place of a name, for an item of a list."""


def define(description: str, schema: Mapping[str, Any], read_only: bool | None = None) -> ToolSchema:
    parameters: dict[str, Parameter] = {}
    secrets = []
    for path, node, required in schema_nodes(schema):
        variants = _variants(node, schema)
        parameters[path] = Parameter(
            required=required,
            types=sorted({str(kind) for variant in variants for kind in _listed(variant.get("type"))}),
            choices=[str(choice) for variant in variants for choice in variant.get("enum", ())],
            bounds={name: one[name] for one in variants for name in _BOUNDS if type(one.get(name)) in (int, float)},
            free_form=not any("properties" in variant for variant in variants),
        )
        secrets += [leaf_name(path) for variant in variants if variant.get("format") == "password"]
    structure = msgspec.json.encode(_undocumented(schema), order="sorted", enc_hook=str)
    return ToolSchema(
        xxhash.xxh3_64_hexdigest(structure),
        description,
        parameters,
        read_only,
        secrets,
        structure.decode() if len(structure) <= _LARGEST_KEPT else "",
    )


def schema_nodes(schema: Mapping[str, Any]) -> list[tuple[str, dict[str, Any], bool]]:
    """Each parameter's path, its node in the JSON schema, and whether it is required."""
    found: list[tuple[str, Any, bool]] = [("", schema, True)]
    for path, node, _ in found:  # grows as it is read: breadth first
        if len(found) > MAX_PATHS or path.count(".") + path.count("[") >= MAX_PATH_DEPTH:
            continue
        for variant in _variants(node, schema):
            required = variant.get("required")
            for name, child in (variant.get("properties") or {}).items():
                if isinstance(child, dict):
                    found.append((child_path(path, name), child, isinstance(required, list) and name in required))
            if isinstance(items := variant.get("items"), dict):
                found.append((f"{path}[]", items, False))
    return found[1:]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def with_description(schema: Mapping[str, Any], path: str, extend: Callable[[str], str]) -> dict[str, Any]:
    """A copy in which one parameter's description is extended. Shared definitions on the way to it are inlined."""

    def visit(node: Any, here: str, depth: int) -> Any:
        if not isinstance(node, Mapping) or depth > 3 * MAX_PATH_DEPTH:
            return node
        if isinstance(target := _referenced(node, schema), Mapping):
            return visit({**target, **{key: node[key] for key in node if key != "$ref"}}, here, depth + 1)
        if here == path:
            inner = (variant["description"] for variant in _variants(node, schema) if variant.get("description"))
            return {**node, "description": extend(next(inner, ""))}
        changed: dict[str, Any] = {
            key: [visit(one, here, depth + 1) for one in node[key]] for key in _COMBINERS if key in node
        }
        if "items" in node and path.startswith(f"{here}[]"):
            changed["items"] = visit(node["items"], f"{here}[]", depth + 1)
        for name, child in (node.get("properties") or {}).items():
            if path == (inside := child_path(here, name)) or path.startswith((f"{inside}.", f"{inside}[")):
                changed["properties"] = {**node["properties"], name: visit(child, inside, depth + 1)}
        return {**node, **changed}

    return dict(visit(schema, "", 0))


def _referenced(node: Mapping[str, Any], root: Mapping[str, Any]) -> Any:
    if not isinstance(reference := node.get("$ref"), str) or not reference.startswith("#"):
        return None
    target: Any = root
    for step in reference.split("/")[1:]:
        steps: Any = {str(at): item for at, item in enumerate(target)} if isinstance(target, list) else target
        target = steps.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(steps, Mapping) else None
    return target


def _variants(node: Any, root: Mapping[str, Any], depth: int = 0) -> list[Mapping[str, Any]]:
    if not isinstance(node, Mapping) or depth > 3:
        return []
    others = [*(option for keyword in _COMBINERS for option in node.get(keyword, ())), _referenced(node, root)]
    return [node, *(variant for other in others for variant in _variants(other, root, depth + 1))]


def _undocumented(node: Any) -> Any:
    if isinstance(node, Mapping):
        return {
            str(key): _undocumented(value)
            for key, value in node.items()
            if key not in _DOCUMENTATION or isinstance(value, Mapping)
        }
    return [_undocumented(item) for item in node] if isinstance(node, list) else node


def child_path(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def parent_path(path: str) -> str:
    return path[:-2] if path.endswith("[]") else path.rpartition(".")[0]


def leaf_name(path: str) -> str:
    return path.rpartition(".")[2].rstrip("[]")


@lru_cache(maxsize=4096)
def is_name(key: object) -> bool:
    """Anything else, a sentence or an address say, is a value used as a key."""
    return isinstance(key, str) and re.fullmatch(r"[^\W\d][\w-]{0,63}", key) is not None


def values_by_path(args: Any, definition: ToolSchema | None = None) -> list[tuple[str, Any]]:
    """Every value in a call's arguments, containers included, without entering free-form mappings."""
    values: list[tuple[str, Any]] = []
    if isinstance(args, dict):
        _add_values(values, args.items(), "", definition, 1)
    return values


def _add_values(
    values: list[tuple[str, Any]], items: Iterable[Any], prefix: str, definition: ToolSchema | None, depth: int
) -> None:
    for name, value in [pair for pair in items if pair[0] is _ITEM or is_name(pair[0])][:MAX_PATHS]:
        values.append((path := prefix if name is _ITEM else prefix + name, value))
        if type(value) is str or depth == MAX_PATH_DEPTH:
            continue
        if isinstance(value, (list, tuple)):
            _add_values(values, zip(repeat(_ITEM), value[:MAX_ITEMS_READ]), f"{path}[]", definition, depth + 1)
        elif isinstance(value, dict) and not (definition and definition.parameters.get(path, _UNDECLARED).free_form):
            _add_values(values, value.items(), f"{path}.", definition, depth + 1)


def read_only_hint(hints: Mapping[str, Any]) -> bool | None:
    """From MCP's annotations."""
    read_only = hints.get("readOnlyHint", hints.get("read_only_hint"))
    if read_only is None and hints.get("destructiveHint", hints.get("destructive_hint")):
        return False
    return None if read_only is None else bool(read_only)
