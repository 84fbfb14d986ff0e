"""Importing this registers the games with OpenSpiel, as `dicegym_qwixx` and `dicegym_snowman`."""

from dicegym.agents.openspiel_agents import to_agent
from dicegym.envs.adapters.openspiel_game import register as _register
from dicegym.envs.core.registry import GAMES as _GAMES

__all__ = ["to_agent"]

for _spec in _GAMES.values():
    _register(_spec)
