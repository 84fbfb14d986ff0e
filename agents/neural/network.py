"""Trained agents: a network in an `.npz` file, played without torch."""

import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np

from dicegym.agents.base import DIVERGED, Agent, BoundOwnAgent
from dicegym.agents.fit import check_fit
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.common.files import MAX_AGENT_BYTES, read_arrays, write_arrays
from dicegym.common.imports import import_object, require
from dicegym.common.schema import validate
from dicegym.envs.adapters.description import EnvDescription
from dicegym.envs.core.game import Game
from dicegym.envs.core.registry import GAMES
from dicegym.envs.seating.bound_agent import BoundAgent, Player, Table
from dicegym.envs.stepping.engine import Engine
from .architectures import NumpyOps, find_architecture, one_thread
from .compiled.choosing import CLOSE_CALL, MOST_ACTIONS, exponentiate, mark_best, play_in_place
from .compiled.forward import FEW
from .compiled.network import CompiledNetwork
from .compiled.tracing import MOST_PARAMETERS
from .jax_agent import JaxPolicy, as_jax_policy
from .metadata import AgentMetadata, Size, check_format
from .trained import LogitAgent

_CHUNK = 512
"""The rows in one NumPy forward pass. With so few, the layers' outputs stay in the CPU cache."""
_TIE = 1e-9
"""Logits this close in float64 count as equal."""


class Metadata(AgentMetadata):
    observation_layout: dict[str, tuple[int, int]] = {}  # noqa: RUF012 (pydantic copies it.)
    architecture: str = "mlp"
    widths: list[Size]
    activation: Literal["relu", "tanh"]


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
        scores = np.empty((len(observations), self.metadata.num_actions), observations.dtype)
        with one_thread():
            for start in range(0, len(scores), _CHUNK):
                rows = slice(start, start + _CHUNK)
                scores[rows] = self._forward(self._ops, observations[rows])[0]
        return scores

    def _logits(self, observations: Array, masks: Array) -> Array:
        return self.scores(observations)

    def _weights(self, observations: Array, masks: Array) -> Array:
        if not self.masked or masks.shape[1] > MOST_ACTIONS:
            return super()._weights(observations, masks)
        logits, close_calls = self.scores(observations), 0
        if self.greedy:
            weights, close = np.zeros(masks.shape, bool), np.empty(len(masks), np.int64)
            close_calls, are_finite = mark_best(logits, masks, weights, close)
        else:
            weights = np.zeros(masks.shape, np.float32)
            are_finite = exponentiate(logits, masks, weights)
        if not are_finite:
            raise InputError(DIVERGED)
        if close_calls:
            rows = close[:close_calls]
            weights[rows] = False
            weights[rows, self._best_in_float64(observations[rows], masks[rows])] = True
        return weights

    def _best_actions(self, observations: Array, logits: Array) -> Array:
        best: Array = logits.argmax(1)
        top = logits[np.arange(len(best)), best, None]
        close = np.flatnonzero(np.count_nonzero(logits >= top - CLOSE_CALL, axis=1) > 1)
        if len(close):
            best[close] = self._best_in_float64(observations[close], ~np.isneginf(logits[close]))
        return best

    def _best_in_float64(self, observations: Array, allowed: Array) -> Array:
        """Decide between nearly equal logits, with the same result on every processor.

        A tie goes to the lowest action.
        """
        precise = np.where(allowed, self._numpy_scores(observations.astype(np.float64)), -np.inf)
        best: Array = (precise >= precise.max(1, keepdims=True) - _TIE).argmax(1)
        return best

    def _bind(self, name: str, env: EnvDescription, transfer: bool) -> BoundAgent:
        return _BoundNetwork(name, self, env, transfer)


class _BoundNetwork(BoundOwnAgent):
    _agent: Network

    def join(self, table: Table, index: int) -> Player:
        engine, network = table.backend, self._agent
        if isinstance(engine, Engine) and network.masked and network._compiled:
            size = engine.game.size(self.features or engine.config.features)
            if size == network.metadata.observation_size <= engine.out.observations.shape[2]:
                return _NetworkPlayer(table, index, network, network._compiled)
        return super().join(table, index)


class _NetworkPlayer(Player):
    """Plays a compiled network in an engine's games.

    For a few seats, gathering their arrays and checking the answers would take longer than the
    network itself. So one kernel chooses those seats' actions in place.
    """

    backend: Engine

    def __init__(
        self, table: Table, index: int, network: Network, compiled: CompiledNetwork
    ) -> None:
        super().__init__(table, index)
        self._network, self._compiled = network, compiled
        self._size = network.metadata.observation_size
        self._rows = np.zeros((2, network.metadata.num_actions), np.float32)

    def choose(self, actions: Array, env_ids: Array, choices: Array) -> None:
        network, compiled, engine = self._network, self._compiled, self.backend
        if choices.shape[1] <= FEW and network._own_seed is None:
            started = time.perf_counter()
            has_chosen = play_in_place(
                compiled.program,
                compiled.by_input,
                compiled.registers_for_one(),
                self._rows,
                self._size,
                network.greedy,
                engine.states,
                engine.out.observations,
                engine.out.masks,
                choices,
                actions,
            )
            self.table.network_seconds += time.perf_counter() - started
            if has_chosen:
                return
        super().choose(actions, env_ids, choices)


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
