import typer

from .trainer import train

typer.run(train)
