"""Trained agents: a network in an `.npz` file, played without torch."""

import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np

from dicegym.agents.base import Agent, finite
from dicegym.agents.fit import check_fit
from dicegym.common.compiled.bitsets import lowest, mask_bits, without_lowest
from dicegym.common.compiled.jit import Array, kernel
from dicegym.common.errors import InputError
from dicegym.common.files import MAX_AGENT_BYTES, read_arrays, write_arrays
from dicegym.common.imports import import_object, require
from dicegym.common.schema import validate
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.game import Game
from dicegym.envs.core.registry import GAMES
from .architectures import NumpyOps, find_architecture, one_thread
from .compiled.network import CompiledNetwork
from .compiled.tracing import MOST_PARAMETERS
from .jax_agent import JaxPolicy, as_jax_policy
from .metadata import AgentMetadata, Size, check_format
from .trained import LogitAgent

_CHUNK = 512
"""The rows in one NumPy forward pass. With so few, the layers' outputs stay in the CPU cache."""
_CLOSE_CALL = 1e-3
"""Logits this close are compared again in float64. Rounding in float32 moves them by far less."""
_TIE = 1e-9
"""Logits this close in float64 count as equal."""
_MOST_ACTIONS = 63
"""The kernels hold a mask as the bits of one integer."""


class Metadata(AgentMetadata):
    observation_layout: dict[str, tuple[int, int]] = {}  # noqa: RUF012 (pydantic copies it.)
    architecture: str = "mlp"
    widths: list[Size]
    activation: Literal["relu", "tanh"]


@kernel
def _exponentiate(logits: Array, masks: Array, weights: Array) -> float:
    """Write the unnormalized softmax over the legal actions into `weights`.

    Return the sum of all legal logits, in which the caller can detect NaN or infinity.
    """
    total = 0.0
    for i in range(len(logits)):
        legal, top = mask_bits(masks[i]), np.float32(-np.inf)
        left = legal
        while left:
            logit, left = logits[i, lowest(left)], without_lowest(left)
            top, total = max(top, logit), total + logit
        while legal:
            action, legal = lowest(legal), without_lowest(legal)
            weights[i, action] = math.exp(logits[i, action] - top)
    return total


@kernel
def _mark_best(logits: Array, masks: Array, is_best: Array, is_close: Array) -> float:
    """Mark each row's best legal action, and the rows in which the second best nearly ties.

    Return the sum of all legal logits, in which the caller can detect NaN or infinity.
    """
    total = 0.0
    for i in range(len(logits)):
        legal, best, top, second = mask_bits(masks[i]), 0, -np.inf, -np.inf
        while legal:
            action, legal = lowest(legal), without_lowest(legal)
            logit = float(logits[i, action])
            best = action if logit > top else best
            top, second, total = max(top, logit), max(second, min(top, logit)), total + logit
        is_best[i, best], is_close[i] = True, second >= top - _CLOSE_CALL
    return total


class Network(LogitAgent):
    """One of dicegym's architectures with its weights. Small ReLU networks run compiled."""

    thread_safe = True

    def __init__(self, metadata: Metadata, weights: Mapping[str, Array]) -> None:
        self.metadata = metadata
        self._describe(metadata)
        self._ops = NumpyOps(weights, metadata.activation)
        self._forward = find_architecture(metadata.architecture)(
            metadata.observation_layout, metadata.widths, metadata.num_actions
        )

    @classmethod
    def of(cls, stored: Mapping[str, object], weights: Mapping[str, Array]) -> "Network":
        """Make a network of a file's contents, and run it once to see that the weights fit."""
        metadata = validate(Metadata, stored)
        if any(not 0 <= a < b <= 1000 for a, b in metadata.observation_layout.values()):
            raise InputError("its observation_layout is not one of dicegym's")
        network = cls(metadata, weights)
        network._numpy_scores(np.zeros((1, metadata.observation_size), np.float32))
        return network

    @property
    def weights(self) -> Mapping[str, Array]:
        return self._ops.weights

    def save(self, path: Path | BinaryIO) -> None:
        write_arrays(path, self.metadata.model_dump(mode="json"), self._ops.weights)

    def jax_policy(self, env: object = None) -> JaxPolicy:
        """Give the network as a pure JAX function. It needs the `jax` extra.

        Args:
            env: The env from `make_jax` that the function will play in. The agent is checked
                against it, as it would be in a match.

        Returns:
            A function from observations and masks, with any leading axes, to logits. Those of
            illegal actions are the lowest float32, unless the agent was trained without masks.

        Raises:
            InputError: The agent does not fit the env.
        """
        activation, size = self.metadata.activation, self.metadata.observation_size
        if env is not None:
            description = EnvDescription.of_instance(env)
            check_fit(self.needs, "the network", description)
            if description.observation_size != size:
                raise InputError(
                    f"the network takes observations of {size} numbers, and the env gives "
                    f"{description.observation_size}: make it with features={self.needs.features!r}"
                )
        policy = as_jax_policy(self._forward, self.weights, activation, self.masked, size)
        # A GPU multiplies with fewer bits by default, which can reorder nearly equal logits.
        precise: JaxPolicy = require("jax", "jax").default_matmul_precision("highest")(policy)
        return precise

    def scores(self, observations: Array) -> Array:
        """Give the logits, or a DQN's action values."""
        return (self._compiled or self._numpy_scores)(observations)

    @cached_property
    def _compiled(self) -> CompiledNetwork | None:
        m = self.metadata
        if m.activation != "relu" or sum(w.size for w in self.weights.values()) > MOST_PARAMETERS:
            return None
        sizes = m.observation_size, m.num_actions
        return CompiledNetwork(m.architecture, m.observation_layout, m.widths, sizes, self.weights)

    def _numpy_scores(self, observations: Array) -> Array:
        m = self.metadata
        scores = np.empty((len(observations), m.num_actions), observations.dtype)
        with one_thread():
            for start in range(0, len(scores), _CHUNK):
                rows = slice(start, start + _CHUNK)
                scores[rows] = self._forward(self._ops, observations[rows])[0]
        return scores

    def _logits(self, observations: Array, masks: Array) -> Array:
        return self.scores(observations)

    def _weights(self, observations: Array, masks: Array) -> Array:
        if not self.masked or masks.shape[1] > _MOST_ACTIONS:
            return super()._weights(observations, masks)
        if self.greedy:
            is_best, is_close = np.zeros(masks.shape, bool), np.empty(len(masks), bool)
            finite(np.array(_mark_best(self.scores(observations), masks, is_best, is_close)))
            if is_close.any():
                is_best[is_close] = super()._weights(observations[is_close], masks[is_close])
            return is_best
        weights = np.zeros(masks.shape, np.float32)
        finite(np.array(_exponentiate(self.scores(observations), masks, weights)))
        return weights

    def _best_actions(self, observations: Array, logits: Array) -> Array:
        """Return each row's best action, with the same result on every processor.

        Nearly equal logits are computed again in float64, and a tie goes to the lowest action.
        """
        best: Array = logits.argmax(1)
        top = logits[np.arange(len(best)), best, None]
        close = np.flatnonzero(np.count_nonzero(logits >= top - _CLOSE_CALL, axis=1) > 1)
        if len(close):
            precise = self._numpy_scores(observations[close].astype(np.float64))
            precise[np.isneginf(logits[close])] = -np.inf
            best[close] = (precise >= precise.max(1, keepdims=True) - _TIE).argmax(1)
        return best


def read_agent(path: Path | BinaryIO, game: Game | None = None) -> Agent:
    """Read the agent in an `.npz` file. Some kinds, such as a search agent, need the `game`."""
    stored, arrays = read_arrays(path, MAX_AGENT_BYTES)
    check_format(path, stored)
    try:
        if any(
            array.dtype.kind != "f" or not np.isfinite(array).all() for array in arrays.values()
        ):
            raise InputError("its weights are not all finite numbers")
        weights = {name: array.astype(np.float32) for name, array in arrays.items()}
        for spec in GAMES.values():
            if path_of_class := spec.agent_kinds.get(stored.get("kind", "")):
                agent: Agent = import_object(path_of_class)(game, weights)
                return agent
        return Network.of(stored, weights)
    except KeyError as error:
        problem = f"it lacks {error}"
    except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError) as error:
        problem = str(error)
    raise InputError(f"{path} is not a usable agent: {problem}")
