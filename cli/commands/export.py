"""The `export` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dicegym.cli.printing import say
from dicegym.common.errors import InputError


def export(
    record: Annotated[
        Path,
        Argument(metavar="RECORD", help="A file that --record has written.", show_default=False),
    ],
    minari: Annotated[
        str | None,
        Option(
            metavar="DATASET_ID",
            help="Write a new Minari dataset with this id, such as mine/games-v0.",
        ),
    ] = None,
    npz: Annotated[
        Path | None, Option(metavar="FILE", help="Write NumPy arrays to a new file.")
    ] = None,
    reward: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help="The rewards in the dataset: win, score or margin.  "
            "[default: win, or score in solitaire]",
        ),
    ] = None,
    features: Annotated[
        str, Option(metavar="KIND", help="The observations in the dataset: full or raw.")
    ] = "full",
) -> None:
    """Turn recorded games into a dataset for offline RL.

    The dataset has one episode for each player of each game. Give either --npz or --minari.

    Example: dicegym export games.jsonl --npz games.npz
    """
    from dicegym.arena.records.episodes import Episodes
    from dicegym.arena.records.minari_dataset import write_minari
    from dicegym.arena.records.npz import write_npz

    if (minari is None) == (npz is None):
        raise InputError("give either --minari DATASET_ID or --npz FILE")
    episodes = Episodes(record, reward, features, progress=True)
    path = write_npz(episodes, npz) if npz else write_minari(episodes, str(minari))
    say(f"Wrote {episodes.count:,} episodes with {episodes.steps:,} steps to {path}")
