"""A live Stable-Baselines3 model as an agent. It is known by its methods, not by an import."""

import inspect
import math
from typing import Any

import numpy as np

from dicegym.agents.base import Agent, finite, one_hot
from dicegym.common.errors import InputError
from dicegym.common.jit import Array
from dicegym.common.notices import warn
from dicegym.envs.core.game import FEATURES, Game
from dicegym.envs.core.provenance import Provenance, provenance_of
from .module_agent import is_module
from .vec_pipeline import VecPipeline


def is_model(network: Any) -> bool:
    """A torch module may have a `predict` of another kind than SB3's."""
    if not callable(getattr(network, "predict", None)):
        return False
    return not is_module(network) or _predict_names(network, "deterministic")


def _predict_names(model: Any, keyword: str) -> bool:
    """Tell whether the model's `predict`, or one that it overrides, has this parameter."""
    inherited = (vars(base)["predict"] for base in type(model).__mro__ if "predict" in vars(base))
    methods = filter(callable, [model.predict, *inherited])
    return any(keyword in inspect.signature(method).parameters for method in methods)


def takes_masks(model: Any) -> bool:
    """Tell whether the model, or the policy that it hands `predict` on to, plays with masks."""
    policy = getattr(model, "policy", None)
    return _predict_names(model, "action_masks") or (is_model(policy) and takes_masks(policy))


def _check_accepts_masks(model: Any) -> None:
    try:
        inspect.signature(model.predict).bind_partial(action_masks=None)
    except TypeError:
        raise InputError(
            f"{type(model).__name__} was trained with masks, but its predict() does not accept "
            "action_masks: add that parameter or **kwargs, and pass it on"
        ) from None


def is_recurrent(model: Any) -> bool:
    return hasattr(getattr(model, "policy", model), "lstm_hidden_state_shape")


def sb3_agent(model: Any, game: Game | None, pipeline: VecPipeline | None = None) -> "SB3Agent":
    """`model` may also be a policy alone. The default `pipeline` is that of the model's env."""
    if pipeline is None:
        pipeline = VecPipeline.of(model)
        if game is not None and (lost := _lost_preprocessing(model, pipeline)):
            warn(f"the {type(model).__name__} may not see what it saw in training: {lost}")
    kind = SB3AgentWithMemory if pipeline.stacks or is_recurrent(model) else SB3Agent
    return kind(model, game, pipeline)


def _lost_preprocessing(model: Any, pipeline: VecPipeline) -> str | None:
    """Name a wrapper that the model may have lost, since SB3 does not keep it with the weights."""
    if unknown := [name for name in pipeline.unknown if name not in pipeline.altering]:
        return f"it plays without {', '.join(unknown)}"
    if getattr(model, "env", None) is not None:
        reloaded = getattr(model, "num_timesteps", 0) and model._last_obs is None
        fitted = any(isinstance(step, int) or step.obs_rms.count >= 1 for step in pipeline.steps)
        if reloaded and not fitted:
            return "if it was trained under a VecNormalize, attach that, with its statistics"
        return None
    if hasattr(model, "obs_to_tensor"):
        return "a policy alone does not know of a VecNormalize, so pass the model"
    return None


class SB3Agent(Agent):
    """A model that was trained without masks plays without them."""

    verb = "trained"

    def __init__(self, model: Any, game: Game | None, pipeline: VecPipeline) -> None:
        self._model = model
        self._policy = getattr(model, "policy", model)
        self._greedy = not (game is None or game.needs_mixed_play) or not self._can_sample()
        self.pipeline = pipeline
        self.masked = takes_masks(model)
        if self.masked:
            _check_accepts_masks(model)
        self.num_actions = getattr(getattr(model, "action_space", None), "n", None)
        venv = getattr(model, "env", None)
        space = getattr(
            venv.unwrapped if pipeline.stacks and venv else model, "observation_space", None
        )
        self._trace(venv, space, game)
        if shape := getattr(space, "shape", None):
            self.sizes = (math.prod(shape),)
            if game is not None and (self.made_for is None or self.made_for["altered"] is False):
                self.features = next((f for f in FEATURES if (game.size(f),) == shape), None)

    def _trace(self, venv: Any, space: Any, game: Game | None) -> None:
        """Find out what it was trained on: from its env, or else from the space that it keeps."""
        made = self.made_for = provenance_of(space if venv is None else self.pipeline.plain_space)
        if made is None and game is not None:
            shape = getattr(space, "shape", None)
            if any(ours.shape == shape and ours != space for ours in map(game.space, FEATURES)):
                self._needs(game.provenance(), ["one that gave it another observation space"])
        elif made is not None and (lost := self._lost_wrappers(venv, space)):
            self._needs(made, lost)

    def _lost_wrappers(self, venv: Any, space: Any) -> list[str]:
        """Those that changed what it saw in training, and that cannot be applied here."""
        if venv is None:
            last = getattr(self._model, "_last_obs", None)
            is_plain = last is None or space.contains(last[0])
            return [] if is_plain else ["a VecNormalize, or another, that is not attached to it"]
        view = vars(venv.unwrapped).get("view")
        if self.pipeline.stacks and not getattr(view, "skip_forced", True):
            return ["a VecFrameStack that took in forced moves, which an agent is not shown"]
        return self.pipeline.altering

    def _needs(self, made: Provenance, wrappers: list[str]) -> None:
        self.made_for = {**made, "wrappers": wrappers, "altered": True}

    def _can_sample(self) -> bool:
        return hasattr(self._policy, "get_distribution")

    @property
    def greedy(self) -> bool:
        return self._greedy

    @greedy.setter
    def greedy(self, greedy: bool) -> None:
        if not (greedy or self._can_sample()):
            kind = type(self._model).__name__
            raise InputError(f"greedy=False: a {kind} has no distribution to sample from")
        self._greedy = greedy

    def _weights(self, observations: Array, masks: Array) -> Array:
        observations = self.pipeline(observations, masks)
        kwargs = {"action_masks": masks} if self.masked else {}
        if self.greedy:
            return one_hot(
                self._model.predict(observations, deterministic=True, **kwargs)[0], masks
            )
        self._policy.set_training_mode(False)  # As `predict` does, to turn dropout off.
        tensor, _ = self._policy.obs_to_tensor(observations)
        distribution = self._policy.get_distribution(tensor, **kwargs).distribution
        return finite(np.asarray(distribution.probs.detach().cpu()))


class SB3AgentWithMemory(SB3Agent):
    """Keeps an LSTM state or stacked frames for each row. Only a real choice moves them on."""

    _lstm: Array = np.zeros((2, 0, 0, 0), np.float32)
    """Shaped (hidden and cell, layers, rows, units)."""

    def reset(self, where: Array) -> None:
        self.pipeline.reset(where)
        layers, _, units = getattr(self._policy, "lstm_hidden_state_shape", (0, 0, 0))
        if self._lstm.shape[2] != len(where):
            self._lstm = np.zeros((2, layers, len(where), units), np.float32)
        self._lstm[:, :, where] = 0

    def _weights(self, observations: Array, masks: Array) -> Array:
        if not is_recurrent(self._policy):
            return super()._weights(observations, masks)
        if self._lstm.shape[2] != len(masks):
            self.reset(np.ones(len(masks), bool))
        self._policy.set_training_mode(False)
        tensor, _ = self._policy.obs_to_tensor(self.pipeline(observations, masks))
        before = tuple(tensor.new_tensor(self._lstm))
        distribution, after = self._policy.get_distribution(
            tensor, before, tensor.new_zeros(len(masks))
        )
        chooses = masks.sum(1) > 1
        self._lstm[:, :, chooses] = np.stack([part.detach().cpu() for part in after])[:, :, chooses]
        probs = finite(np.asarray(distribution.distribution.probs.detach().cpu()))
        return one_hot(probs.argmax(1), masks) if self.greedy else probs
