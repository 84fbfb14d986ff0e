"""Fitting a critic to a trained policy, before that policy may change."""

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import ConstantSchedule

_LEARNING_RATE = 5e-3
_CRITIC = ("value_net", "critic", "vf_features_extractor")


class CriticWarmup(BaseCallback):
    """Updates change only the critic until the model has taken `steps`.

    The advantages of a critic that does not fit are biased, and wreck a good policy at any rate.
    """

    def __init__(self, steps: int) -> None:
        super().__init__()
        self._steps = steps

    def _on_training_start(self) -> None:
        self._schedule = self.model.lr_schedule
        self._actor = [
            weights
            for name, weights in self.model.policy.named_parameters()
            if weights.requires_grad and not any(part in name for part in _CRITIC)
        ]

    def _on_rollout_start(self) -> None:
        self._is_warming = self.model.num_timesteps < self._steps
        self._hold_the_actor(False)

    def _on_rollout_end(self) -> None:
        self._hold_the_actor(self._is_warming)

    def _on_training_end(self) -> None:
        self._hold_the_actor(False)

    def _hold_the_actor(self, holds: bool) -> None:
        self.model.lr_schedule = ConstantSchedule(_LEARNING_RATE) if holds else self._schedule
        for weights in self._actor:
            weights.requires_grad_(not holds)

    def _on_step(self) -> bool:
        return True
