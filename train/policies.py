"""Stored SB3 checkpoints and their loaders name this module."""

from dicegym.train.sb3.policies import MaskedMlpPolicy, NetworkPolicy  # noqa: F401
