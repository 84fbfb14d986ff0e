"""What the trained agents share, whatever holds their network."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from dicegym.agents.base import SELF, Agent, finite, one_hot
from dicegym.common.errors import InputError
from dicegym.common.jit import Array
from dicegym.envs.core.provenance import Provenance

if TYPE_CHECKING:
    from .metadata import AgentMetadata


class LogitAgent(Agent):
    """Plays by a network's logits."""

    verb = "trained"

    def logits(self, observation: Any, mask: Any) -> Array:
        """Give the network's outputs, before the mask is applied.

        Args:
            observation: One, or a batch along the first axis.
            mask: The legal actions, likewise.

        Returns:
            Logits, or a DQN's action values, shaped like the mask.
        """
        observations, masks, single = self._checked(observation, mask)
        self._check_sizes(observations, masks)
        logits = self._logits(observations, masks)
        return logits[0] if single else logits

    @abstractmethod
    def _logits(self, observations: Array, masks: Array) -> Array: ...

    def _weights(self, observations: Array, masks: Array) -> Array:
        logits = self._logits(observations, masks)
        if logits.shape != masks.shape:
            raise InputError(f"the network gives logits of shape {logits.shape}, not {masks.shape}")
        finite(logits[masks])  # A network may give the illegal actions -inf.
        if self.masked:
            logits = np.where(masks, logits, -np.inf)
        if self.greedy:
            return one_hot(self._best_actions(observations, logits), masks)
        weights: Array = np.exp(logits - logits.max(1, keepdims=True))
        return weights

    def _best_actions(self, observations: Array, logits: Array) -> Array:
        best: Array = logits.argmax(1)
        return best

    def _describe(self, metadata: "AgentMetadata") -> None:
        self.greedy, self.masked, self.features = (
            metadata.greedy,
            metadata.masked,
            metadata.features,
        )
        self.sizes, self.num_actions = (metadata.observation_size,), metadata.num_actions
        if metadata.game != SELF:
            told = metadata.model_dump(include={*Provenance.__annotations__})
            self.made_for = cast(Provenance, told | ({"altered": False} if self.features else {}))
            wrappers = metadata.training.get("config", {}).get("wrappers", [])
            self.wrapper_names = [str(wrapper["name"]) for wrapper in wrappers]
