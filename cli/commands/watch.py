"""The `watch` and `replay` commands."""

import itertools
import secrets
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.console import Console
from typer import Argument, Option

from dicegym.cli.numbers import integer_option
from dicegym.cli.options import Agents, FreshSeed, GameName, Record, Rules, Transfer, read_rules
from dicegym.cli.printing import say
from dicegym.common.errors import InputError

if TYPE_CHECKING:
    from dicegym.arena.records.session import GameSession

Gif = Annotated[
    Path | None,
    Option(metavar="FILE", help="Write the game to an animated GIF, and do not show it."),
]
InWindow = Annotated[
    bool, Option("--window", help="Show the game in a window, not in the terminal.")
]
Fps = Annotated[
    float | None,
    Option(min=0.01, max=100, metavar="RATE", help="How many steps to show in a second."),
]
MAX_GIF_FRAMES = 1001


def fresh_seed(seed: int | None) -> int:
    return secrets.randbelow(10**6) if seed is None else seed


def watch(
    game: GameName,
    agents: Agents,
    seed: FreshSeed = None,
    rule: Rules = None,
    window: InWindow = False,
    gif: Gif = None,
    fps: Fps = None,
    record: Record = None,
    transfer: Transfer = False,
) -> None:
    """Watch agents play one game.

    Give one agent for each player.

    Example: dicegym watch snowman ippo heuristic
    """
    from dicegym.agents.binding import bind
    from dicegym.arena.matches.entrants import env_with_seats
    from dicegym.arena.records.session import GameSession

    env = env_with_seats(game, len(agents), read_rules(game, rule, "features"))
    players = [bind(agent, env, transfer=transfer) for agent in agents]
    session = GameSession(env.own_config, players, agents, fresh_seed(seed))
    _check_view(session, window, gif)
    with session.recording(record):
        _show(session, session.steps(), window, gif, fps or session.game.render_fps)
    say(f"The seed was {session.seed}.")


def replay(
    file: Annotated[
        Path, Argument(metavar="FILE", help="A file that --record has written.", show_default=False)
    ],
    game: Annotated[
        int, integer_option(least=1, help="Which of the file's games, counted from 1.")
    ] = 1,
    window: InWindow = False,
    gif: Gif = None,
    fps: Fps = None,
) -> None:
    """Show a recorded game, step by step.

    Press Enter for each step, or give --fps to let the game run.

    Example: dicegym replay games.jsonl --game 3
    """
    from dicegym.arena.records.record_file import read_one_game
    from dicegym.arena.records.session import GameSession

    recorded = read_one_game(file, game - 1)
    if recorded is None:
        raise InputError(f"{file} holds fewer than {game} games")
    session = GameSession.of(recorded)
    _check_view(session, window, gif)
    pace = fps or (session.game.render_fps if window or gif else None)
    _show(session, session.steps(recorded.actions), window, gif, pace)


def _check_view(session: "GameSession", window: bool, gif: Path | None) -> None:
    """Check the display options now, so that a mistake in them leaves no empty record behind."""
    if gif is not None and not gif.expanduser().parent.is_dir():
        raise InputError(f"--gif {gif}: there is no folder {gif.parent}")
    if gif is not None and gif.suffix.lower() != ".gif":
        raise InputError(f"--gif {gif}: the file's name must end in .gif")
    if window or gif:
        session.picture()


def _show(
    session: "GameSession",
    steps: Iterator[list[str]],
    window: bool,
    gif: Path | None,
    fps: float | None,
) -> None:
    from dicegym.envs.rendering.gif import write_gif
    from dicegym.envs.rendering.window import Window

    if gif is not None and fps:
        frames = (session.picture() for _ in itertools.islice(steps, MAX_GIF_FRAMES))
        write_gif(gif.expanduser(), frames, fps)
        say(f"Wrote {gif}" + (f", up to step {MAX_GIF_FRAMES - 1}." if list(steps) else "."))
    elif window and fps:
        screen = Window(fps)
        for _ in itertools.takewhile(lambda _: not screen.closed, steps):
            screen.show(session.picture())
        screen.wait_until_closed()
        say(session.text())
    else:
        _show_as_text(session, steps, fps)


def _show_as_text(session: "GameSession", steps: Iterator[list[str]], fps: float | None) -> None:
    live = sys.stdout.isatty()
    for done in steps:
        if live:
            Console().clear()
        say("\n".join([*done, "", session.text(), ""]))
        if not live or session.over:
            continue
        if fps:
            time.sleep(1 / fps)
        else:
            print("Enter for the next step, q to quit: ", end="", flush=True)
            if sys.stdin.readline().lower().startswith("q"):
                return
