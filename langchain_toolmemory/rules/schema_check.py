"""What a tool's own JSON Schema rejects, in our words. No value of the call is repeated."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from langchain_toolmemory.core.tool_spec import ToolSchema, child_path, is_name
from langchain_toolmemory.redaction.preview import CUT
from langchain_toolmemory.redaction.scanner import MASK

_MOST = 5
_RELATIONS = {
    "maximum": "at most {}", "minimum": "at least {}", "exclusiveMaximum": "below {}", "exclusiveMinimum": "above {}",
    "maxLength": "at most {} characters", "minLength": "at least {} characters", "maxItems": "at most {} items",
    "minItems": "at least {} items", "multipleOf": "a multiple of {}", "pattern": "text that matches {}",
    "enum": "exactly one of {}", "const": "{}", "type": "of type {}",
}  # fmt: skip


def schema_violations(args: Any, definition: ToolSchema | None) -> list[tuple[str, str, str]]:
    """The parameter, the keyword that it breaks, and a sentence."""
    found: list[tuple[str, str, str]] = []
    with suppress(Exception):  # the schema is somebody else's, and may be malformed
        if definition and definition.json and isinstance(args, dict):
            for error in islice(_validator(definition.json).iter_errors(args), 4 * _MOST):
                found += _in_words(error)
    return list(dict.fromkeys(found))[:_MOST]


@lru_cache(maxsize=256)
def _validator(schema: str) -> Any:
    from jsonschema import Draft202012Validator, validators  # slow to import
    from referencing import Registry

    decoded = json.loads(schema)
    # With an empty registry, a remote `$ref` is never fetched.
    return validators.validator_for(decoded, Draft202012Validator)(decoded, registry=Registry())


def _in_words(error: Any) -> Iterator[tuple[str, str, str]]:
    steps, keyword, wanted = list(error.absolute_path), error.validator, error.validator_value
    path = "".join("[]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    if not all(isinstance(step, int) or is_name(step) for step in steps) or values_unknown(error.instance):
        return
    if keyword in ("anyOf", "oneOf") and error.context:
        options = [one for one in error.context if (one.validator, one.validator_value) != ("type", "null")]
        if len({one.relative_schema_path[0] for one in options}) == 1:
            yield from (found for one in options for found in _in_words(one))
            return
    if keyword == "required":
        for missing in (child_path(path, name) for name in wanted if name not in error.instance):
            yield missing, keyword, f"The schema requires `{missing}`."
    elif keyword == "additionalProperties" and "patternProperties" not in error.schema:
        for name in error.instance.keys() - error.schema.get("properties", {}).keys():
            if is_name(name):
                yield child_path(path, name), keyword, f"The schema has no `{child_path(path, name)}`."
    elif keyword in _RELATIONS:
        shown = ", ".join(map(json.dumps, wanted)) if isinstance(wanted, list) else json.dumps(wanted)
        yield path, keyword, f"By the schema, `{path}` is {_RELATIONS[keyword].format(shown[:300])}."
    else:
        yield path, keyword, f"{f'`{path}`' if path else 'The call'} does not meet the schema's `{keyword}`."


def values_unknown(value: object) -> bool:
    """Masked, cut, or logged by its shape alone."""
    return isinstance(value, str) and (MASK in value or CUT in value or (value[:1], value[-1:]) == ("<", ">"))
