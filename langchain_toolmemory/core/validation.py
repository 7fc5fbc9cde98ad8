"""Checks what a user passes in, with errors that name the cause."""

from typing import Any, get_args

from langchain_toolmemory.errors import InputError


def checked_fraction(value: float, name: str) -> float:
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return float(value)


def checked_count(value: int, name: str) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**31:
        raise InputError(f"{name} must be a whole number, 0 or more, not {value!r}.")
    return value


def name_of(tool: Any) -> str:
    name = getattr(tool, "name", tool)
    if not isinstance(name, str) or not name:
        raise InputError(f"Expected a tool or its name, not {tool!r}.")
    return name


def names_in(tools: Any) -> tuple[str, ...]:
    """One name or several, or the tools themselves. A bare string is a name, not a list of letters."""
    listed = [tools] if isinstance(tools, str) or hasattr(tools, "name") else tools
    return tuple(dict.fromkeys(map(name_of, listed)))


def checked_choice(value: str, name: str, choices: Any) -> str:
    """`choices` is a `Literal`."""
    if value not in get_args(choices):
        raise InputError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}.")
    return value
