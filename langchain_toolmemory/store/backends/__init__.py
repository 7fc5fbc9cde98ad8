"""All that differs between SQLite and PostgreSQL. The rest of the store is written once."""

import os
import re

from sqlalchemy import exc, make_url

from langchain_toolmemory.errors import InputError
from langchain_toolmemory.store.backends.base import DEFAULT_PATH, LOCK_TIMEOUT, Backend
from langchain_toolmemory.store.backends.postgresql import PostgreSQL
from langchain_toolmemory.store.backends.sqlite import SQLite

__all__ = ["LOCK_TIMEOUT", "Backend", "backend_for"]


_KEYWORD_STRING = re.compile(r"(?i)(^|[\s;])(host|hostaddr|port|dbname|user|password|service|sslmode)\s*=").search


def backend_for(url: str | os.PathLike[str] | None) -> Backend:
    location = os.fspath(url or os.environ.get("TOOLMEMORY_URL") or DEFAULT_PATH)
    if not isinstance(url, os.PathLike) and _KEYWORD_STRING(location.partition("://")[0]):
        return PostgreSQL.from_keywords(location)
    if "://" not in location:
        return SQLite(location)
    try:
        parsed = make_url(location.strip().strip("'\"").removeprefix("jdbc:"))  # as pasted from a host's console
    except (exc.ArgumentError, ValueError):
        raise InputError("The database URL cannot be parsed. Use a file path or postgresql://...") from None
    engine = parsed.get_backend_name()
    if engine == "sqlite":
        return SQLite(parsed.database)
    if engine in ("postgresql", "postgres"):
        return PostgreSQL(parsed)
    raise InputError(f"{engine} is not supported. Use a SQLite file or postgresql://...")
