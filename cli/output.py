"""Showing things. Whatever passes through here is plain text: never markup, never an escape sequence."""

import json
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer

from broker.errors import BrokerError
from broker.policy.text import printable

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")]

_MAX_RICH_ROWS = 200  # Rich takes a millisecond a row.


def say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


def table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """On a terminal, long cells fold. In a pipe, each row stays one line, for grep."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    if sys.stdout.isatty() and len(cells) <= _MAX_RICH_ROWS:
        _rich_table(columns, cells)
        return
    lines = [list(columns), *cells] if any(columns) else cells
    widths = [max(len(line[column]) for line in lines) for column in range(len(columns))]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def _rich_table(columns: Sequence[str], cells: list[list[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    grid = Table(
        *(Column(name, overflow="fold") for name in columns),
        box=None,
        pad_edge=False,
        show_header=any(columns),
    )
    for row in cells:
        grid.add_row(*map(Text, row))
    Console().print(grid)


def facts(pairs: dict[str, object]) -> None:
    table(("", ""), ((name, value) for name, value in pairs.items() if value not in (None, "")))


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise BrokerError(f"nobody is here to confirm, so nothing was changed; add --yes ({question})")
    if not typer.confirm(printable(question), err=True):
        raise BrokerError("nothing was changed")
