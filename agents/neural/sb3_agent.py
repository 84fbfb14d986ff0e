"""A live Stable-Baselines3 model as an agent. It is known by its methods, not by an import."""

import inspect
import math
from typing import Any

import numpy as np

from dicegym.agents.base import Agent, one_hot
from dicegym.common.jit import Array
from dicegym.envs.core.game import FEATURES, Game


def takes_masks(model: Any) -> bool:
    return "action_masks" in inspect.signature(model.predict).parameters


class SB3Agent(Agent):
    """A model that was trained without masks plays without them."""

    _name_in_results = "LiveModel"

    def __init__(self, model: Any, game: Game | None, greedy: bool, normalizer: Any = None) -> None:
        self.greedy = greedy
        self._model = model
        self._policy = getattr(model, "policy", model)
        self._normalizer = normalizer or getattr(model, "get_vec_normalize_env", lambda: None)()
        self._masked = takes_masks(model)
        shape = getattr(getattr(model, "observation_space", None), "shape", None)
        if shape:
            self._sizes = (math.prod(shape),)
            if game is not None:
                self.features = next((f for f in FEATURES if (game.size(f),) == shape), None)
        self._num_actions = game.num_actions if game else None

    def _weights(self, observations: Array, masks: Array) -> Array:
        if self._normalizer is not None:
            observations = self._normalizer.normalize_obs(observations)
        kwargs = {"action_masks": masks} if self._masked else {}
        if not self.greedy and hasattr(self._policy, "get_distribution"):
            tensor, _ = self._policy.obs_to_tensor(observations)
            distribution = self._policy.get_distribution(tensor, **kwargs).distribution
            return np.asarray(distribution.probs.detach().cpu())
        actions, _ = self._model.predict(observations, deterministic=True, **kwargs)
        return one_hot(actions, masks)
