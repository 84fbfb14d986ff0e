"""DQN that keeps to legal actions when it explores, when it acts, and in its target's maximum."""

from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.dqn.policies import DQNPolicy
from torch import Tensor, nn

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError


class _MaskedBuffer(ReplayBuffer):
    """Appends the next action mask to each next observation, so that both are sampled together."""

    def __init__(self, *arguments: Any, **kwargs: Any) -> None:
        super().__init__(*arguments, **kwargs)
        width = self.obs_shape[0] + int(self.action_space.n)  # type: ignore[attr-defined]
        self.next_observations = np.zeros((self.buffer_size, self.n_envs, width), np.float32)
        self.next_masks = np.zeros(0)

    def add(self, obs: Array, next_obs: Array, *rest: Any, **kwargs: Any) -> None:
        super().add(obs, np.hstack([next_obs, self.next_masks]), *rest, **kwargs)

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> ReplayBufferSamples:
        if env is not None:
            raise InputError("MaskableDQN does not work under VecNormalize")
        return super().sample(batch_size)


class _MaskedTarget(nn.Module):
    """The target network, for observations with their masks. Illegal actions get a low value."""

    def __init__(self, network: nn.Module, actions: int) -> None:
        super().__init__()
        self.network, self._actions = network, actions

    def forward(self, joined: Tensor) -> Tensor:
        values: Tensor = self.network(joined[:, : -self._actions])
        return values.masked_fill(joined[:, -self._actions :] == 0, -1e8)


class MaskedDQNPolicy(DQNPolicy):
    """A DQN policy whose own `predict` takes action masks, for use without the `DQN` object."""

    def predict(  # type: ignore[override]
        self,
        observation: Array,
        state: tuple[Array, ...] | None = None,
        episode_start: Array | None = None,
        deterministic: bool = True,
        action_masks: Array | None = None,
    ) -> tuple[Array, None]:
        """Choose the best legal actions."""
        return _choose(self, observation, action_masks, exploration_rate=None), None


def _choose(
    policy: DQNPolicy, observation: Array, masks: Array | None, exploration_rate: float | None
) -> Array:
    """Choose the best legal action, or a random legal one with probability `exploration_rate`."""
    policy.set_training_mode(False)
    tensor, is_batch = policy.obs_to_tensor(observation)
    with torch.no_grad():
        values = policy.q_net(tensor).cpu().numpy()
    if exploration_rate is not None:
        exploring = torch.rand(len(values)).numpy() < exploration_rate
        values[exploring] = torch.rand(int(exploring.sum()), values.shape[1]).numpy()
    if masks is not None:
        values = np.where(masks, values, -np.inf)
    actions: Array = values.argmax(1)
    return actions if is_batch else actions[0]


class MaskableDQN(DQN):
    """SB3's `DQN` with action masks. It has a replay buffer of its own, which stores the masks."""

    def _setup_model(self) -> None:
        is_loaded = self.replay_buffer_class is _MaskedBuffer
        has_own_class = self.replay_buffer_class not in (None, ReplayBuffer)
        if not is_loaded and (has_own_class or self.n_steps > 1 or self.optimize_memory_usage):
            raise InputError(
                "MaskableDQN needs its own replay buffer, which stores the action masks: "
                "leave out replay_buffer_class, n_steps and optimize_memory_usage"
            )
        self.replay_buffer_class = _MaskedBuffer
        if self.policy_class is DQNPolicy:
            self.policy_class = MaskedDQNPolicy
        super()._setup_model()

    def _create_aliases(self) -> None:
        super()._create_aliases()
        actions = int(self.action_space.n)  # type: ignore[attr-defined]
        self.q_net_target = _MaskedTarget(self.policy.q_net_target, actions)  # type: ignore[assignment]

    def predict(  # type: ignore[override]
        self,
        observation: Array,
        state: tuple[Array, ...] | None = None,
        episode_start: Array | None = None,
        deterministic: bool = True,
        action_masks: Array | None = None,
    ) -> tuple[Array, None]:
        """Choose the best legal actions. Unless `deterministic`, explore with random legal ones."""
        rate = None if deterministic else self.exploration_rate
        return _choose(self.policy, observation, action_masks, rate), None

    def _sample_action(self, learning_starts: int, *_: object, **__: object) -> tuple[Array, Array]:
        assert self.env is not None
        assert isinstance(self._last_obs, np.ndarray)
        if self.num_timesteps < learning_starts:
            self.exploration_rate = 1.0
        actions, _state = self.predict(
            self._last_obs, None, None, False, get_action_masks(self.env)
        )
        return actions, actions

    def _store_transition(self, replay_buffer: ReplayBuffer, *transition: Any) -> None:
        assert isinstance(replay_buffer, _MaskedBuffer)
        assert self.env is not None
        *_, dones, infos = transition
        replay_buffer.next_masks = get_action_masks(self.env)
        for i in np.flatnonzero(dones):  # The env already shows the mask of the next game.
            replay_buffer.next_masks[i] = infos[i].get("terminal_action_mask", True)
        super()._store_transition(replay_buffer, *transition)
