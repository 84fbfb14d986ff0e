"""Finding the usual mistakes in a config before torch is imported, which takes seconds.

A hyperparameter's name is not checked here, since the valid names are those in the signature of the
algorithm's class.
"""

import contextlib
import os
from pathlib import Path

from dicegym.agents.base import SELF
from dicegym.agents.sources import built_in_agents, find_agent
from dicegym.common.errors import located
from dicegym.common.imports import is_import_path
from dicegym.envs.core.game import Game
from .config import Config, Opponents, built_in_name
from .loading import ConfigSource
from .task_env import describe_env


def naming(source: ConfigSource) -> contextlib.AbstractContextManager[None]:
    """Prefix the errors of a block with the config's preset or file, if it has one."""
    is_named = isinstance(source, str | os.PathLike)
    return located(source) if is_named else contextlib.nullcontext()


def check_early(config: Config) -> None:
    """Refuse an unknown algorithm, game, rule or opponent. This runs none of the user's code."""
    if not is_import_path(config.algorithm):
        built_in_name(config.algorithm)
    if is_import_path(config.game) or config.wrappers:
        return
    game = describe_env(config).game
    if game and game.num_players > 1:
        with located("opponents"):
            _refuse_unknown_agents(config.opponents, game)
        with located("evaluation.opponent"):
            _refuse_unknown_agents(config.evaluation.opponent, game)


def _refuse_unknown_agents(agents: Opponents | None, game: Game) -> None:
    known = {SELF, *built_in_agents(game.spec)}
    for name in [agents] if isinstance(agents, str) else agents or ():
        if not (name.lower() in known or is_import_path(name) or Path(name).expanduser().exists()):
            find_agent(name, game)  # This raises the error that lists the built-in agents.
