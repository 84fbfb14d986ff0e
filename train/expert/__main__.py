"""The command `python -m dicegym.train.expert`."""

import typer

from .trainer import train

typer.run(train)
