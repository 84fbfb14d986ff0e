"""The `dicegym` command."""

import os
import sys

import typer

from ..envs.checks import MissingExtraError
from . import comparing, measuring, playing, training, watching
from .printing import plain

USER_ERROR = 2

app = typer.Typer(
    help="Qwixx and Snowman Dice as reinforcement-learning environments.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    training.train,
    measuring.match,
    measuring.tournament,
    measuring.solve,
    measuring.grade,
    comparing.benchmark,
    comparing.report,
    comparing.tune,
    playing.play,
    watching.watch,
    watching.replay,
):
    app.command()(command)
app.command("list")(measuring.list_all)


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
