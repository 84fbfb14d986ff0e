"""Stored SB3 checkpoints refer to these classes by this module's path, so it must stay."""

from dicegym.train.sb3.policies import MaskedMlpPolicy, NetworkPolicy  # noqa: F401
