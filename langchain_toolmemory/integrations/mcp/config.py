"""Reads which servers to stand in front of, and who may connect."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from langchain_toolmemory.core.call import map_leaves
from langchain_toolmemory.errors import InputError

T = TypeVar("T")
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_SHORTEST_TOKEN = 16


class CacheSettings(Struct, forbid_unknown_fields=True):
    """As for `with_memory`."""

    deterministic: list[str] = []
    ttl: Annotated[float, Meta(ge=0)] | None = None
    invalidated_by: list[str] = []

    def __post_init__(self) -> None:
        if not self.deterministic and (self.ttl is not None or self.invalidated_by):
            raise InputError("ttl and invalidated_by configure the cache. Name the tools to cache too")
        if both := set(self.deterministic) & set(self.invalidated_by):
            raise InputError(f"{min(both)} writes, so it cannot be cached")


class ServerConfig(Struct):
    name: str = ""
    """The origin of its tools. If empty, the name that the server gives itself."""
    command: str | None = None
    args: list[str] = []
    env: dict[str, str | int] = {}
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    type: str | None = None
    transport: str | None = None
    disabled: bool = False
    toolmemory: CacheSettings = msgspec.field(default_factory=CacheSettings)

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise InputError('A server has either a "command" or a "url"')


class Owner(Struct, forbid_unknown_fields=True):
    caller: Annotated[str, Meta(pattern=r"\S")]
    tenant: Annotated[str, Meta(pattern=r"\S")] | None = None


def read_servers(path: Path) -> list[ServerConfig]:
    contents = _read(path)
    listed = contents.get("mcpServers", contents.get("servers"))
    servers = []
    for name, entry in listed.items() if isinstance(listed, dict) else ():
        if not (isinstance(entry, dict) and entry.get("disabled")):
            server = _checked(_expanded(entry, path), ServerConfig, f"{path}, server {name!r}")
            words = " ".join([server.command or "", *server.args]).partition(" -- ")[0]
            # A client's own config lists this proxy too, which must not start itself.
            if not re.search(r"toolmemory\b.* mcp .*--config\b", words):
                servers.append(msgspec.structs.replace(server, name=name))
    if not servers:
        raise InputError(f'{path} names no server under "mcpServers".')
    return servers


def read_tokens(path: Path) -> dict[str, Owner]:
    tokens = _read(path)
    if not tokens or min(map(len, tokens)) < _SHORTEST_TOKEN:
        raise InputError(
            f'{path} must map tokens of at least {_SHORTEST_TOKEN} characters to {{"caller": ..., "tenant": ...}}.'
        )
    return {
        token: _checked(owner, Owner, f"{path}, token {number}")
        for number, (token, owner) in enumerate(tokens.items(), 1)
    }


def _read(path: Path) -> dict[str, Any]:
    try:
        return _checked(json.loads(path.read_bytes()), dict[str, Any], str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text.") from None


def _checked(value: Any, kind: type[T], where: str) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{where}: {error}.") from None


def _expanded(entry: Any, path: Path) -> Any:
    def value_of(variable: re.Match[str]) -> str:
        if (value := os.environ.get(variable[1], variable[2])) is None:
            raise InputError(f"{path} uses ${variable[1]}, which is not set.")
        return value

    return map_leaves(entry, lambda leaf: _VARIABLE.sub(value_of, leaf) if isinstance(leaf, str) else leaf)
