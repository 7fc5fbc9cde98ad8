"""The `toolmemory` command and the HTML report."""

import gc
import io
import sys
from collections.abc import Sequence

from langchain_toolmemory.cli import admin, mcp, query, review
from langchain_toolmemory.cli.app import app
from langchain_toolmemory.cli.display import printable
from langchain_toolmemory.errors import ToolMemoryError

__all__ = ["admin", "main", "mcp", "query", "review"]


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 2 on bad input or an unusable database, and with 1 only from `alerts`, or when told no."""
    gc.freeze()  # the imported modules are never garbage, and searching them at exit takes a fifth of a command
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the log holds text that an ASCII terminal cannot show
    try:
        app(arguments, prog_name="toolmemory")
    except ToolMemoryError as error:
        print(printable(str(error)), file=sys.stderr)
        sys.exit(2)
