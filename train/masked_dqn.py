"""Stored SB3 checkpoints and their loaders name this module."""

from dicegym.train.sb3.masked_dqn import MaskableDQN, _MaskedBuffer  # noqa: F401
