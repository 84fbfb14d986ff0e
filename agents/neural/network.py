"""Trained agents: a network in an `.npz` file, played with NumPy alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal, cast

import numpy as np
from pydantic import BaseModel, Field

from dicegym.agents.base import SELF, Agent, finite, one_hot
from dicegym.common.errors import InputError
from dicegym.common.files import MAX_AGENT_BYTES, read_arrays, write_arrays
from dicegym.common.imports import import_object
from dicegym.common.jit import Array
from dicegym.common.schema import validate
from dicegym.envs.core.game import Game
from dicegym.envs.core.provenance import Provenance
from dicegym.envs.core.registry import GAMES
from .architectures import NumpyOps, find_architecture, one_thread

FORMAT = 1
_CHUNK = 512  # Rows at a time: the layers' outputs then stay in the processor's cache.
Size = Annotated[int, Field(ge=1, le=1_000_000)]


class Metadata(BaseModel):
    format: int = FORMAT
    game: str
    """A game's name, or what names another PettingZoo env."""
    env_version: int | None = None
    rules: dict[str, Any] = {}
    features: Literal["full", "raw"] | None = None
    """`None` if wrappers, or another env, made the observations."""
    wrappers: list[str] = []
    altered: bool | None = None
    """These two as in `Provenance`."""
    observation_layout: dict[str, tuple[int, int]] = {}
    observation_size: Size
    num_actions: Size
    architecture: str = "mlp"
    widths: list[Size]
    activation: Literal["relu", "tanh"]
    greedy: bool
    masked: bool = True
    """If not, it ignores the mask, as it did in training."""
    training: dict[str, Any] = {}


class Network(Agent):
    verb = "trained"

    def __init__(self, metadata: Metadata, weights: Mapping[str, Array]) -> None:
        self.metadata = metadata
        self.greedy = metadata.greedy
        self.features = metadata.features
        self.sizes = (metadata.observation_size,)
        self.num_actions = metadata.num_actions
        if metadata.game != SELF:
            told = metadata.model_dump(include={*Provenance.__annotations__})
            self.made_for = cast(Provenance, told | ({"altered": False} if self.features else {}))
            wrappers = metadata.training.get("config", {}).get("wrappers", [])
            self.wrapper_names = [str(wrapper["name"]) for wrapper in wrappers]
        self._ops = NumpyOps(weights, metadata.activation)
        self._forward = find_architecture(metadata.architecture)(
            metadata.observation_layout, metadata.widths, metadata.num_actions
        )

    @classmethod
    def of(cls, stored: Mapping[str, Any], weights: Mapping[str, Array]) -> "Network":
        metadata = validate(Metadata, stored)
        if any(not 0 <= a < b <= 1000 for a, b in metadata.observation_layout.values()):
            raise InputError("its observation_layout is not one of dicegym's")
        network = cls(metadata, weights)
        network.scores(np.zeros((1, metadata.observation_size), np.float32))
        return network

    def save(self, path: Path | BinaryIO) -> None:
        write_arrays(path, self.metadata.model_dump(mode="json"), self._ops.weights)

    def scores(self, observations: Array) -> Array:
        """Logits, or a DQN's action values."""
        m = self.metadata
        scores = np.empty((len(observations), m.num_actions), np.float32)
        with one_thread():
            for start in range(0, len(scores), _CHUNK):
                rows = slice(start, start + _CHUNK)
                scores[rows] = self._forward(self._ops, observations[rows])[0]
        return finite(scores)

    def _weights(self, observations: Array, masks: Array) -> Array:
        scores = self.scores(observations)
        if self.metadata.masked:
            scores = np.where(masks, scores, -np.inf)
        if self.greedy:
            return one_hot(scores.argmax(1), masks)
        weights: Array = np.exp(scores - scores.max(1, keepdims=True))
        return weights


def read_agent(path: Path | BinaryIO, game: Game | None = None) -> Agent:
    """The agent in a file, after a trial run of its network."""
    stored, arrays = read_arrays(path, MAX_AGENT_BYTES)
    if stored.get("format") != FORMAT:
        raise InputError(
            f"{path} has agent format {stored.get('format')!r}, "
            f"and this version of dicegym reads format {FORMAT}"
        )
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
