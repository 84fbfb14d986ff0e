"""Fitting the critic to a trained policy before that policy is fine-tuned."""

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import ConstantSchedule

_LEARNING_RATE = 5e-3
_CRITIC_NAMES = ("value_net", "critic", "vf_features_extractor")
"""A parameter belongs to the critic alone if its name contains one of these words."""


class CriticWarmup(BaseCallback):
    """Freezes the actor, so that only the critic learns, until the model has taken `steps` steps.

    A critic that does not fit the policy gives biased advantages, which ruin a good policy at any
    learning rate.
    """

    def __init__(self, steps: int) -> None:
        super().__init__()
        self._steps = steps

    def _on_training_start(self) -> None:
        self._schedule = self.model.lr_schedule
        self._actor = [
            weights
            for name, weights in self.model.policy.named_parameters()
            if weights.requires_grad and not any(part in name for part in _CRITIC_NAMES)
        ]

    def _on_rollout_start(self) -> None:
        self._is_warming = self.model.num_timesteps < self._steps
        self._freeze_actor(False)

    def _on_rollout_end(self) -> None:
        self._freeze_actor(self._is_warming)

    def _on_training_end(self) -> None:
        self._freeze_actor(False)

    def _freeze_actor(self, frozen: bool) -> None:
        self.model.lr_schedule = ConstantSchedule(_LEARNING_RATE) if frozen else self._schedule
        for weights in self._actor:
            weights.requires_grad_(not frozen)

    def _on_step(self) -> bool:
        return True
