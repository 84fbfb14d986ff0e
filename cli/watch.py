"""The `watch` and `replay` commands."""

import itertools
import secrets
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from .options import Agents, FreshSeed, GameName, Record, Rules, Transfer, read_rules
from .printing import say

if TYPE_CHECKING:
    from dicegym.arena.session import Exhibition

Gif = Annotated[Path | None, Option(metavar="FILE", help="Write an animated GIF instead.")]
InWindow = Annotated[bool, Option("--window", help="Show it in a window, not in the terminal.")]
Fps = Annotated[float | None, Option(min=0.01, max=100, help="Steps a second.")]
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
    """Watch agents play one game, one agent for each seat."""
    from dicegym.agents.loading import resolve
    from dicegym.arena.match import table_for
    from dicegym.arena.session import Exhibition

    setup = table_for(game, agents, read_rules(game, rule, "features"))
    players = [resolve(agent, setup.game, transfer=transfer) for agent in agents]
    exhibition = Exhibition(setup, players, agents, fresh_seed(seed))
    _check_view(exhibition, window, gif)
    with exhibition.recording(record):
        _show(exhibition, exhibition.steps(), window, gif, fps or setup.game.render_fps)
    say(f"The seed was {exhibition.seed}.")


def replay(
    file: Annotated[Path, Argument(metavar="FILE", help="From --record.", show_default=False)],
    game: Annotated[int, Option(min=1, help="Which of the file's games, counted from 1.")] = 1,
    window: InWindow = False,
    gif: Gif = None,
    fps: Fps = None,
) -> None:
    """Step through a recorded game: by Enter, or by itself with --fps."""
    from dicegym.arena.records import read_record
    from dicegym.arena.session import Exhibition

    recorded = next(itertools.islice(read_record(file), game - 1, None), None)
    if recorded is None:
        raise ValueError(f"{file} holds fewer than {game} games")
    exhibition = Exhibition.of(recorded)
    _check_view(exhibition, window, gif)
    pace = fps or (exhibition.game.render_fps if window or gif else None)
    _show(exhibition, exhibition.steps(recorded.actions), window, gif, pace)


def _check_view(exhibition: "Exhibition", window: bool, gif: Path | None) -> None:
    """Fail before a record is begun."""
    if gif is not None and not gif.expanduser().parent.is_dir():
        raise ValueError(f"--gif {gif}: there is no folder {gif.parent}")
    if gif is not None and gif.suffix.lower() != ".gif":
        raise ValueError(f"--gif {gif}: the file's name must end in .gif")
    if window or gif:
        exhibition.picture()


def _show(
    exhibition: "Exhibition",
    steps: Iterator[list[str]],
    window: bool,
    gif: Path | None,
    fps: float | None,
) -> None:
    from dicegym.envs.rendering.gif import write_gif
    from dicegym.envs.rendering.window import Window

    if gif is not None and fps:
        frames = (exhibition.picture() for _ in itertools.islice(steps, MAX_GIF_FRAMES))
        write_gif(gif.expanduser(), frames, fps)
        say(f"Wrote {gif}" + (f", up to step {MAX_GIF_FRAMES - 1}." if list(steps) else "."))
    elif window and fps:
        screen = Window(fps)
        for _ in itertools.takewhile(lambda _: not screen.closed, steps):
            screen.show(exhibition.picture())
        screen.wait_until_closed()
        say(exhibition.text())
    else:
        _show_as_text(exhibition, steps, fps)


def _show_as_text(exhibition: "Exhibition", steps: Iterator[list[str]], fps: float | None) -> None:
    live = sys.stdout.isatty()
    for done in steps:
        if live:
            print("\033[H\033[J", end="")
        say("\n".join([*done, "", exhibition.text(), ""]))
        if not live or exhibition.over:
            continue
        if fps:
            time.sleep(1 / fps)
        else:
            print("Enter for the next step, q to quit: ", end="", flush=True)
            if sys.stdin.readline().lower().startswith("q"):
                return
