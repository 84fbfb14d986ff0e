"""The `dicegym` command."""

import os
import sys

import typer

from dicegym.common.errors import MissingExtraError

from .benchmark import benchmark
from .list import list_all
from .match import match, tournament
from .play import play
from .printing import plain
from .report import report
from .solve import grade, solve
from .train import train
from .tune import tune
from .watch import replay, watch

USER_ERROR = 2

app = typer.Typer(
    help="Qwixx and Snowman Dice as reinforcement-learning environments.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    train,
    match,
    tournament,
    solve,
    grade,
    benchmark,
    report,
    tune,
    play,
    watch,
    replay,
):
    app.command()(command)
app.command("list")(list_all)


def main() -> None:
    try:
        app(prog_name="dicegym")
    except (ValueError, OSError, MemoryError, MissingExtraError) as error:
        if os.environ.get("DICEGYM_TRACEBACK"):
            raise
        about_a_file = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}" if about_a_file else error  # type: ignore[union-attr]
        print(plain(f"dicegym: {message}"), file=sys.stderr)
        sys.exit(USER_ERROR)
