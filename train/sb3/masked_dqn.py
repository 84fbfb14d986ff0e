"""DQN with action masks: in exploring, in acting, and in the target's maximum."""

from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import Tensor, nn

from dicegym.common.errors import InputError
from dicegym.common.jit import Array


class _MaskedBuffer(ReplayBuffer):
    """Keeps each next mask on the end of its next observation, to be sampled with it."""

    def __init__(self, *arguments: Any, **kwargs: Any) -> None:
        super().__init__(*arguments, **kwargs)
        width = self.obs_shape[0] + int(self.action_space.n)  # type: ignore[attr-defined]
        self.next_observations = np.zeros((self.buffer_size, self.n_envs, width), np.float32)
        self.next_masks = np.zeros(0)

    def add(self, obs: Array, next_obs: Array, *rest: Any, **kwargs: Any) -> None:
        super().add(obs, np.hstack([next_obs, self.next_masks]), *rest, **kwargs)

    def sample(self, batch_size: int, env: Any = None) -> ReplayBufferSamples:
        if env is not None:
            raise InputError("MaskableDQN does not work under VecNormalize")
        return super().sample(batch_size)


class _MaskedTarget(nn.Module):
    """Takes the buffer's next observations, and gives forbidden actions the lowest value."""

    def __init__(self, network: nn.Module, actions: int) -> None:
        super().__init__()
        self.network, self._actions = network, actions

    def forward(self, joined: Tensor) -> Any:
        values = self.network(joined[:, : -self._actions])
        return values.masked_fill(joined[:, -self._actions :] == 0, -1e8)


class MaskableDQN(DQN):
    def _setup_model(self) -> None:
        self.replay_buffer_class = _MaskedBuffer
        super()._setup_model()

    def _create_aliases(self) -> None:
        super()._create_aliases()
        actions = int(self.action_space.n)  # type: ignore[attr-defined]
        self.q_net_target = _MaskedTarget(self.policy.q_net_target, actions)  # type: ignore[assignment]

    def predict(  # type: ignore[override]
        self,
        observation: Array,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Array | None = None,
    ) -> tuple[Array, None]:
        """The best legal actions. Unless `deterministic`, some are random legal ones."""
        tensor, many = self.policy.obs_to_tensor(observation)
        with torch.no_grad():
            values = self.q_net(tensor).cpu().numpy()
        if not deterministic:
            exploring = torch.rand(len(values)).numpy() < self.exploration_rate
            values[exploring] = torch.rand(int(exploring.sum()), values.shape[1]).numpy()
        if action_masks is not None:
            values = np.where(action_masks, values, -np.inf)
        actions = values.argmax(1)
        return actions if many else actions[0], None

    def _sample_action(self, learning_starts: int, *_: Any, **__: Any) -> tuple[Array, Array]:
        assert self.env is not None
        assert isinstance(self._last_obs, np.ndarray)
        if self.num_timesteps < learning_starts:
            self.exploration_rate = 1.0
        actions, _state = self.predict(
            self._last_obs, None, None, False, get_action_masks(self.env)
        )
        return actions, actions

    def _store_transition(self, replay_buffer: Any, *transition: Any) -> None:
        assert self.env is not None
        *_, dones, infos = transition
        replay_buffer.next_masks = get_action_masks(self.env)
        for i in np.flatnonzero(dones):  # The env's mask is the next game's already.
            replay_buffer.next_masks[i] = infos[i].get("terminal_action_mask", True)
        super()._store_transition(replay_buffer, *transition)
