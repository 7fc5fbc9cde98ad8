"""What a tool declares about itself, and the paths that name its parameters.

A path is `name`, `name.field` inside an object, or `name[]` for the items of a list.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import msgspec
import xxhash
from msgspec import Struct

MAX_PATHS = 200
MAX_PATH_DEPTH = 6
MAX_ITEMS_READ = 10

_DOCUMENTATION = frozenset({"description", "title", "examples"})


class Parameter(Struct, omit_defaults=True):
    required: bool = False
    choices: list[str] = []
    free_form: bool = False
    """An object with no declared fields: its keys are the caller's values."""


class Definition(Struct, omit_defaults=True):
    schema: str
    """A fingerprint of the parameters. Rewording their documentation does not change it."""
    description: str = ""
    parameters: dict[str, Parameter] = {}
    read_only: bool | None = None


def define(description: str, schema: Mapping[str, Any], read_only: bool | None = None) -> Definition:
    parameters: dict[str, Parameter] = {}
    for path, node, required in schema_nodes(schema):
        variants = _variants(node, schema)
        parameters[path] = Parameter(
            required=required,
            choices=[str(choice) for variant in variants for choice in variant.get("enum", ())],
            free_form=not any("properties" in variant for variant in variants),
        )
    structure = msgspec.json.encode(_undocumented(schema), order="sorted", enc_hook=str)
    return Definition(xxhash.xxh3_64_hexdigest(structure), description, parameters, read_only)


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


def _variants(node: Any, root: Mapping[str, Any], depth: int = 0) -> list[Mapping[str, Any]]:
    if not isinstance(node, Mapping) or depth > 3:
        return []
    others = [option for keyword in ("anyOf", "oneOf", "allOf") for option in node.get(keyword, ())]
    if isinstance(reference := node.get("$ref"), str):
        others.append((root.get("$defs") or root.get("definitions") or {}).get(reference.rpartition("/")[2]))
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


def values_by_path(
    args: Any, definition: Definition | None = None, path: str = "", depth: int = 0
) -> Iterator[tuple[str, Any]]:
    """Every value in a call's arguments, containers included, without entering free-form mappings."""
    if depth >= MAX_PATH_DEPTH:
        return
    if isinstance(args, dict):
        declared = definition.parameters.get(path) if definition and path else None
        if definition and path and (declared is None or declared.free_form):
            return
        children = [(child_path(path, key), value) for key, value in args.items() if is_name(key)]
    elif isinstance(args, list | tuple) and path:
        children = [(f"{path}[]", item) for item in args[:MAX_ITEMS_READ]]
    else:
        return
    for child, value in children[:MAX_PATHS]:
        yield child, value
        if isinstance(value, (dict, list, tuple)):
            yield from values_by_path(value, definition, child, depth + 1)
