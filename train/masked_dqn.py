"""Stored SB3 checkpoints refer to these classes by this module's path, so it must stay."""

from dicegym.train.sb3.masked_dqn import MaskableDQN, _MaskedBuffer  # noqa: F401
