"""What a tool declares about itself, and the paths that name its parameters.

A path is `name`, `name.field` inside an object, or `name[]` for the items of a list.
"""

import re
from collections.abc import Mapping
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
    secrets: list[str] = []
    """The names of its parameters that are passwords by type, as a `SecretStr` is."""


_UNDECLARED = Parameter(free_form=True)


def define(description: str, schema: Mapping[str, Any], read_only: bool | None = None) -> Definition:
    parameters: dict[str, Parameter] = {}
    secrets = []
    for path, node, required in schema_nodes(schema):
        variants = _variants(node, schema)
        parameters[path] = Parameter(
            required=required,
            choices=[str(choice) for variant in variants for choice in variant.get("enum", ())],
            free_form=not any("properties" in variant for variant in variants),
        )
        secrets += [leaf_name(path) for variant in variants if variant.get("format") == "password"]
    structure = msgspec.json.encode(_undocumented(schema), order="sorted", enc_hook=str)
    return Definition(xxhash.xxh3_64_hexdigest(structure), description, parameters, read_only, secrets)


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


def values_by_path(args: Any, definition: Definition | None = None) -> list[tuple[str, Any]]:
    """Every value in a call's arguments, containers included, without entering free-form mappings."""
    return _inside(args, "", definition, 1) if isinstance(args, dict) else []


def _inside(container: Any, path: str, definition: Definition | None, depth: int) -> list[tuple[str, Any]]:
    if not isinstance(container, dict):
        found = [(f"{path}[]", item) for item in container[:MAX_ITEMS_READ]]
    elif not path:
        found = [pair for pair in container.items() if is_name(pair[0])]
    elif definition and definition.parameters.get(path, _UNDECLARED).free_form:
        return []
    else:
        found = [(f"{path}.{name}", value) for name, value in container.items() if is_name(name)]
    values = []
    for pair in found[:MAX_PATHS]:
        values.append(pair)
        if isinstance(pair[1], (dict, list, tuple)) and depth < MAX_PATH_DEPTH:
            values += _inside(pair[1], pair[0], definition, depth + 1)
    return values
