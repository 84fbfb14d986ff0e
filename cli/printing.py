"""Results as text for people."""

import json
import shlex
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_WIDTH_OF_A_PIPE = 200


def plain(text: str) -> str:
    """Replace control characters, so that a name from a file cannot steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)


def say(text: str = "") -> None:
    print(plain(text), flush=True)


def command_line(*words: object) -> str:
    """Quote a command so that the user can paste it into this system's shell."""
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return join([str(word) for word in words])


def print_json(data: Mapping[str, object]) -> None:
    print(json.dumps(data, allow_nan=False))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(Text(plain(heading)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(str(cell))) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=_WIDTH_OF_A_PIPE)).print(table)


def percent(value: float, interval: Sequence[float]) -> str:
    return f"{value:.1%} [{100 * interval[0]:.1f}, {100 * interval[1]:.1f}]"


def number(value: float, interval: Sequence[float], digits: int = 2) -> str:
    return f"{value:z.{digits}f} [{interval[0]:z.{digits}f}, {interval[1]:z.{digits}f}]"
