"""Crossing between JAX and our agents, both ways. JAX is imported only when that is asked for."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.imports import require
from dicegym.common.jit import Array
from dicegym.envs.core.game import FEATURES, make_game
from dicegym.envs.kwargs import AnyRules
from .architectures import Architecture
from .module_agent import plays_greedily
from .trained import LogitAgent

JaxPolicy = Callable[[Any, Any], Any]
_BATCH_SIZES = (8, 128, 1024)
"""Each call is padded to one of these, since `jit` compiles anew for every size."""


class _JaxOps:
    def __init__(self, weights: Mapping[str, Array], activation: str) -> None:
        self._jax, self._weights, self._activation = require("jax", "jax"), weights, activation

    def linear(self, name: str, x: Any, width: int) -> Any:
        return x @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def activate(self, x: Any) -> Any:
        return getattr(self._jax.nn, self._activation)(x)

    def concat(self, parts: Sequence[Any]) -> Any:
        return self._jax.numpy.concatenate(parts, axis=-1)

    def constant(self, values: Array) -> Array:
        return values


def as_jax_policy(
    network: Architecture, weights: Mapping[str, Array], activation: str, masked: bool, size: int
) -> JaxPolicy:
    ops, jnp = _JaxOps(weights, activation), require("jax", "jax.numpy")

    def policy(observations: Any, masks: Any) -> Any:
        if (given := jnp.shape(observations)[-1]) != size:
            raise InputError(
                f"the network takes observations of {size} numbers, not {given}: load it with "
                "the env's num_players"
            )
        rows = jnp.asarray(observations, jnp.float32).reshape(-1, size)
        logits = network(ops, rows)[0].reshape(jnp.shape(masks))
        return jnp.where(masks, logits, jnp.finfo(jnp.float32).min) if masked else logits

    return policy


class JaxAgent(LogitAgent):
    """A JAX function as an agent, for `match`, `grade` and `report`. It needs the `jax` extra.

    Args:
        policy: A pure function from a batch of observations and masks to logits. The agent
            applies the masks itself.
        game: `"qwixx"` or `"snowman"`.
        greedy: Whether it plays its best action, or samples. The default is best, but in Snowman
            it must be given: `True` for action values, `False` for logits.
        features: `"full"` or `"raw"`, as in its training.
        **rules: `num_players` and the rules that it was trained with.

    Raises:
        InputError: `policy` is no function, or a keyword is unknown or out of range.
    """

    def __init__(
        self,
        policy: JaxPolicy,
        game: str,
        *,
        greedy: bool | None = None,
        features: str = "full",
        **rules: Unpack[AnyRules],
    ) -> None:
        if not callable(policy):
            raise invalid_value("policy", policy, "a function of observations and masks")
        played = make_game(game, **rules)
        self._policy = require("jax", "jax").jit(policy)
        self.greedy = checks.flag("greedy", plays_greedily(played, greedy))
        self.features = checks.choice("features", features, FEATURES)
        self.made_for = played.provenance()
        self.sizes, self.num_actions = (played.size(self.features),), played.num_actions

    def _logits(self, observations: Array, masks: Array) -> Array:
        parts = [np.empty((0, masks.shape[1]), np.float32)]
        for start in range(0, len(masks), _BATCH_SIZES[-1]):
            count = min(len(masks) - start, _BATCH_SIZES[-1])
            size = next(size for size in _BATCH_SIZES if size >= count)
            rows = start + np.arange(size).clip(max=count - 1)
            result = self._policy(observations[rows], masks[rows])
            if isinstance(result, tuple | list | Mapping):
                raise InputError(f"the policy gives a {type(result).__name__}: return only logits")
            logits = np.asarray(result, np.float32)
            if logits.shape != (shape := masks[rows].shape):
                raise invalid_value("the shape of the policy's logits", logits.shape, str(shape))
            parts.append(logits[:count])
        return np.concatenate(parts)
