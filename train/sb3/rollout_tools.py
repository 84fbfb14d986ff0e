"""Helpers for a rollout that counts decisions: reading the masks, and showing the progress."""

from collections.abc import Callable

import numpy as np
from gymnasium import spaces
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.callbacks import ProgressBarCallback
from stable_baselines3.common.vec_env import VecEnv

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from .vec_env import SeatVecEnv


def mask_reader(env: VecEnv, use_masking: bool) -> Callable[[], Array]:
    """Return a function that gives the current action masks of all slots."""
    assert isinstance(env.action_space, spaces.Discrete)
    if not use_masking:
        if isinstance(inner := env.unwrapped, SeatVecEnv) and inner.all_seats_learn:
            raise InputError(
                "use_masking=False does not work when all seats learn, "
                "since only the masks tell which seats are to move"
            )
        return np.ones((env.num_envs, env.action_space.n), bool).copy
    if not is_masking_supported(env):
        raise InputError("the env has no action_masks: pass use_masking=False to learn()")
    # sb3-contrib asks each slot for its mask, which would take longer than the games themselves.
    read = getattr(env, "action_masks", None) or (lambda: get_action_masks(env))
    return lambda: np.ascontiguousarray(read(), bool)


class DecisionProgressBar(ProgressBarCallback):
    """A progress bar that counts decisions. SB3's bar also counts the slots without a choice."""

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self._first = self.model.num_timesteps

    def _on_step(self) -> bool:
        taken = min(self.model.num_timesteps - self._first, self.pbar.total)
        self.pbar.update(taken - self.pbar.n)
        return True
