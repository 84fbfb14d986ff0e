"""The `export` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dicegym.cli.printing import say
from dicegym.common.errors import InputError


def export(
    record: Annotated[Path, Argument(metavar="RECORD", help="From --record.", show_default=False)],
    minari: Annotated[
        str | None,
        Option(metavar="DATASET_ID", help="Make a new Minari dataset, such as mine/games-v0."),
    ] = None,
    npz: Annotated[
        Path | None, Option(metavar="FILE", help="Write NumPy arrays to a new file.")
    ] = None,
    reward: Annotated[
        str | None,
        Option(metavar="KIND", help="win, score or margin. Default: win, or score in solitaire."),
    ] = None,
    features: Annotated[str, Option(metavar="KIND", help="full or raw.")] = "full",
) -> None:
    """Turn a record into a dataset for offline RL, with an episode for each game and seat."""
    from dicegym.arena.records.episodes import Episodes
    from dicegym.arena.records.minari_dataset import write_minari
    from dicegym.arena.records.npz import write_npz

    if (minari is None) == (npz is None):
        raise InputError("give either --minari DATASET_ID or --npz FILE")
    episodes = Episodes(record, reward, features, progress=True)
    path = write_npz(episodes, npz) if npz else write_minari(episodes, str(minari))
    say(f"Wrote {episodes.count:,} episodes with {episodes.steps:,} steps to {path}")
