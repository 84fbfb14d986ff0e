"""Stored SB3 checkpoints and their loaders name this module."""

from dicegym.train.sb3.masked_a2c import MaskableA2C  # noqa: F401
