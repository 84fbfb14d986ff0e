"""The base class of agents whose network gives logits, in any file format or library."""

from abc import abstractmethod
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import ArrayLike

from dicegym.agents.base import SELF, Agent, Observation, finite, one_hot
from dicegym.agents.fit import SOME_WRAPPERS, Needs
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.envs.core.provenance import Provenance, WrapperEffect, set_wrapper_effect

if TYPE_CHECKING:
    from .metadata import AgentMetadata


class LogitAgent(Agent):
    """An agent that samples from a network's logits, or takes the highest if it is greedy."""

    def logits(self, observation: Observation, mask: ArrayLike) -> Array:
        """Give the network's outputs, before the mask is applied.

        Args:
            observation: One observation, or a batch along the first axis.
            mask: The legal actions, in the same form.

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
        """Set `greedy`, `masked` and `needs` from the metadata of the agent's file."""
        self.greedy, self.masked = metadata.greedy, metadata.masked
        config = metadata.training.get("config", {})
        wrapper_names = [str(wrapper["name"]) for wrapper in config.get("wrappers", [])]
        is_ours = metadata.env_version is not None
        self.needs = Needs(
            env=None if metadata.game == SELF else _provenance(metadata, bool(wrapper_names)),
            features=metadata.features,
            sizes=(metadata.observation_size,),
            num_actions=metadata.num_actions,
            keywords=config.get("rules") if is_ours else metadata.rules,
            verb="trained",
            wrapper_names=wrapper_names,
        )


def _provenance(metadata: "AgentMetadata", config_has_wrappers: bool) -> Provenance:
    """Return the env that a file records. The earliest files do not list their wrappers."""
    provenance = cast(Provenance, metadata.model_dump(include={*Provenance.__annotations__}))
    if metadata.features:  # A file names its features only if no wrapper changed them.
        set_wrapper_effect(provenance, WrapperEffect.UNCHANGED)
    elif not metadata.wrappers and (config_has_wrappers or metadata.env_version is not None):
        provenance["wrappers"] = [SOME_WRAPPERS]
    # The file does not say which wrappers its env function added, so accept any.
    elif "wrappers" not in metadata.model_fields_set:
        set_wrapper_effect(provenance, WrapperEffect.UNCHANGED)
    return provenance
