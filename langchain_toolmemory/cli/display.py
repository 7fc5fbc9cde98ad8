"""Puts results on the terminal. Whatever came from the log is shown as text, never as markup or control codes."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from langchain_toolmemory.types import Comparison, Impact

_UNBOUNDED = 100_000


def printable(text: str) -> str:
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else " " if c in "\n\t" else ascii(c)[1:-1] for c in text)
    )


def say(text: str, style: str = "") -> None:
    Console().print(Text(printable(text), style), soft_wrap=True)


def print_json(value: object, *, indent: int | None = 2) -> None:
    print(json.dumps(to_jsonable_python(value), indent=indent), flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    """A heading that starts with `>` is aligned right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        table.add_column(heading.lstrip(">"), justify="right" if heading.startswith(">") else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    # A pipe has no width to fit, and grep wants each row on one line.
    Console(width=None if Console().is_terminal else _UNBOUNDED).print(table if table.rows else Text(empty))


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}" if 0.99 < share < 1 else f"{share:.0%}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.1f} s"


def number(value: float | None) -> str:
    return "–" if value is None else f"{value:,.0f}"


def brief(value: object, limit: int = 80) -> str:
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = " ".join(text.split())
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def impact_rows(impact: Impact) -> list[tuple[str, str, str, str]]:
    """For a table: the measure, each side, and the interval of the difference."""

    def row(name: str, found: Comparison, style: str) -> tuple[str, str, str, str]:
        guided, held_out = ("–" if mean is None else format(mean, style) for mean in (found.guided, found.held_out))
        known = found.low is not None and found.high is not None
        return name, guided, held_out, f"{found.low:+{style}} to {found.high:+{style}}" if known else "too few"

    return [
        row("First-try success", impact.first_try_success, ".0%"),
        row("Seconds in tools", impact.seconds, ",.2f"),
        row("Tokens", impact.tokens, ",.0f"),
    ]


@contextmanager
def working(task: str) -> Iterator[Callable[[float], None]]:
    """A progress bar on stderr, which pulses until it is told a share from 0 to 1."""
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(task, total=None)
        yield lambda share: progress.update(bar, total=1, completed=share)
