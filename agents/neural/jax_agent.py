"""JAX functions as agents, and our networks as JAX functions. JAX is imported on first use."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias, Unpack

import numpy as np

from dicegym.agents.fit import Needs
from dicegym.common import checks
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError, invalid_value
from dicegym.common.imports import require
from dicegym.envs.core.game import FEATURES, make_game
from dicegym.envs.kwargs import AnyRules
from .architectures import Architecture
from .module_agent import plays_greedily
from .trained import LogitAgent

if TYPE_CHECKING:
    import jax

JaxPolicy: TypeAlias = Callable[["jax.Array", "jax.Array"], "jax.Array"]
"""A function from observations and masks to logits."""


class _JaxOps:
    """The operations that an `Architecture` is written in, for JAX arrays."""

    def __init__(self, weights: Mapping[str, Array], activation: str) -> None:
        self._weights, self._is_tanh = weights, activation == "tanh"

    def linear(self, name: str, x: "jax.Array", width: int) -> "jax.Array":
        return x @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def activate(self, x: "jax.Array") -> "jax.Array":
        from jax import nn

        return nn.tanh(x) if self._is_tanh else nn.relu(x)

    def concat(self, parts: Sequence["jax.Array"]) -> "jax.Array":
        import jax.numpy as jnp

        return jnp.concatenate(parts, axis=-1)

    def constant(self, values: Array) -> Array:
        return values


def as_jax_policy(
    network: Architecture, weights: Mapping[str, Array], activation: str, masked: bool, size: int
) -> JaxPolicy:
    """Turn one of our networks, which takes observations of `size` numbers, into a JAX function."""
    require("jax", "jax")
    import jax
    import jax.numpy as jnp

    ops = _JaxOps(weights, activation)

    @jax.jit
    def policy(observations: jax.Array, masks: jax.Array) -> jax.Array:
        if (given := jnp.shape(observations)[-1]) != size:
            raise InputError(
                f"the network takes observations of {size} numbers, not {given}: load it with "
                "the env's num_players"
            )
        rows = jnp.asarray(observations, jnp.float32).reshape(-1, size)
        logits: jax.Array = network(ops, rows)[0].reshape(jnp.shape(masks))
        return jnp.where(masks, logits, np.finfo(np.float32).min) if masked else logits

    return policy


class JaxAgent(LogitAgent):
    """A JAX function as an agent, for `match`, `grade` and `report`. It needs the `jax` extra.

    The agent plays with the weights that the function has at each call, so one agent can follow a
    policy through its training. The function is compiled once for each of three batch sizes.

    Args:
        policy: A function from a batch of observations and masks to logits, which `jax.jit` can
            trace. It may read its weights from outside. The agent applies the masks itself.
        game: `"qwixx"` or `"snowman"`.
        greedy: Whether the agent plays its best action or samples one. The default is the best
            action. Snowman has no default: give `True` for action values and `False` for logits.
        features: `"full"` or `"raw"`, as in the policy's training.
        **rules: `num_players` and the rules that the policy was trained with.

    Raises:
        InputError: `policy` is not a function, or a keyword is unknown or out of range.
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
        require("jax", "jax")
        from .jax_tracing import TracedPolicy

        self.greedy = checks.flag("greedy", plays_greedily(played, greedy))
        features = checks.choice("features", features, FEATURES)
        size, actions = played.size(features), played.num_actions
        self.needs = Needs(played.provenance(), features, (size,), actions, verb="trained")
        self._policy = TracedPolicy(policy, size, actions)

    def _snapshot(self) -> "JaxAgent":
        # Finding the current weights takes a trace of the policy, so a match does that only once.
        return copy.deepcopy(self)

    def _logits(self, observations: Array, masks: Array) -> Array:
        return self._policy(observations, masks)
