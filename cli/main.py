"""The `dicegym` command."""

import inspect
import io
import os
import sys
import warnings
from functools import partial
from traceback import walk_tb
from typing import Annotated, Any

import typer

import dicegym
from dicegym.cli.commands.advise import advise
from dicegym.cli.commands.benchmark import benchmark
from dicegym.cli.commands.compare import compare, exploit
from dicegym.cli.commands.evaluate import evaluate
from dicegym.cli.commands.export import export
from dicegym.cli.commands.list import list_all
from dicegym.cli.commands.match import match, tournament
from dicegym.cli.commands.play import play
from dicegym.cli.commands.report import report
from dicegym.cli.commands.solve import grade, solve
from dicegym.cli.commands.train import train
from dicegym.cli.commands.tune import tune
from dicegym.cli.commands.watch import replay, watch
from dicegym.common.errors import FitError, InputError, MissingExtraError
from dicegym.common.imports import USER_PACKAGES
from dicegym.common.notices import ResultWarning
from .printing import plain

USER_ERROR = 2

app = typer.Typer(
    help=dicegym.__doc__,
    epilog="`dicegym COMMAND --help` describes a command, and gives an example.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    list_all,
    train,
    grade,
    match,
    tournament,
    compare,
    exploit,
    evaluate,
    benchmark,
    report,
    tune,
    play,
    watch,
    replay,
    export,
    solve,
    advise,
):
    # Typer would cut a long summary short.
    summary = str(command.__doc__).partition("\n")[0]
    app.command("list" if command is list_all else None, short_help=summary)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"dicegym {dicegym.__version__}")
        raise typer.Exit


@app.callback()
def _own_options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Typer takes the options that come before a command from this signature."""


def main() -> None:
    # On Windows, a pipe or a file gets a legacy encoding, which lacks most characters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = partial(_show_warning, warnings.showwarning)
            app(prog_name="dicegym")
    except (InputError, OSError, MemoryError, MissingExtraError) as error:
        if os.environ.get("DICEGYM_TRACEBACK") or _arose_in_users_code(error):
            raise
        about_a_file = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}" if about_a_file else error  # type: ignore[union-attr]
        advice = _options_for_a_misfit() if isinstance(error, FitError) else ""
        print(plain(f"dicegym: {message}{advice}"), file=sys.stderr)
        sys.exit(USER_ERROR)


def _options_for_a_misfit() -> str:
    """Name this command's options for an agent that does not fit its game, such as --transfer."""
    commands = {c.callback.__name__: c.callback for c in app.registered_commands if c.callback}
    taken = inspect.signature(commands[sys.argv[1]]).parameters
    options = [f"--{name}" for name in ("transfer", "wrapper") if name in taken]
    return f". This command has {' and '.join(options)} for that" if options else ""


def _show_warning(otherwise: Any, message: Any, category: type, *rest: Any, **kwargs: Any) -> None:
    if issubclass(category, ResultWarning):
        print(plain(f"dicegym: warning: {message}"), file=sys.stderr)
    else:
        otherwise(message, category, *rest, **kwargs)


def _arose_in_users_code(error: BaseException) -> bool:
    """Tell whether the error passed through a user's module, so that its traceback is useful."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    own = any(module.partition(".")[0] in USER_PACKAGES for module in modules)
    return own or (error.__cause__ is not None and _arose_in_users_code(error.__cause__))
