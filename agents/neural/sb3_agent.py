"""A live Stable-Baselines3 model as an agent.

This layer must work without SB3, so a model is recognized by its methods, and has no static type.
"""

import inspect
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from dicegym.agents.base import Agent, AgentWithMemory, finite, one_hot
from dicegym.agents.fit import Needs
from dicegym.agents.other_rules import is_distorted
from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.common.notices import warn
from dicegym.envs.core.game import FEATURES, Game
from dicegym.envs.core.provenance import Provenance, WrapperEffect, provenance_of, wrapper_effect
from .module_agent import is_module
from .vec_pipeline import VecPipeline


def is_model(network: object) -> bool:
    """Tell whether this is an SB3 model or policy. A torch module may have another `predict`."""
    if not callable(getattr(network, "predict", None)):
        return False
    return not is_module(network) or _predict_has(network, "deterministic")


def _predict_has(model: Any, parameter: str) -> bool:
    """Tell whether the model's `predict`, or a method that it overrides, has this parameter."""
    inherited = (vars(base)["predict"] for base in type(model).__mro__ if "predict" in vars(base))
    methods = filter(callable, [model.predict, *inherited])
    return any(parameter in inspect.signature(method).parameters for method in methods)


def policy_of(model: object) -> Any:
    """Return a model's policy. If given a policy, return it unchanged."""
    return getattr(model, "policy", model)


def takes_masks(model: object) -> bool:
    """Tell whether the model, or the policy that its `predict` calls, plays with masks."""
    return any(_predict_has(m, "action_masks") for m in (model, policy_of(model)) if is_model(m))


def is_recurrent(model: object) -> bool:
    return hasattr(policy_of(model), "lstm_hidden_state_shape")


def sb3_agent(model: object, game: Game | None, pipeline: VecPipeline | None = None) -> "SB3Agent":
    """Make an agent of a model or a policy. The default `pipeline` is that of the model's env."""
    own = VecPipeline.of(model) if pipeline is None else pipeline
    kind = SB3AgentWithMemory if own.stacks or is_recurrent(model) else SB3Agent
    agent = kind(model, game, own)
    if pipeline is None and game and (doubt := _doubt_about_wrappers(model, own, agent.needs)):
        warn(f"the {type(model).__name__} may not see what it saw in training: {doubt}")
    return agent


def _doubt_about_wrappers(model: Any, pipeline: VecPipeline, needs: Needs) -> str | None:
    """Name a wrapper that the model may have lost, since SB3 does not save it with the weights."""
    certain = [*pipeline.altering, *(needs.env["wrappers"] if needs.env else ())]
    if unknown := [name for name in pipeline.unknown if name not in certain]:
        return f"it plays without {', '.join(unknown)}"
    if pipeline.has_env:
        reloaded = getattr(model, "num_timesteps", 0) and model._last_obs is None
        fitted = any(isinstance(step, int) or step.obs_rms.count >= 1 for step in pipeline.steps)
        if reloaded and not fitted:
            return "if it was trained under a VecNormalize, attach that, with its statistics"
    elif hasattr(model, "obs_to_tensor"):
        return "a policy alone does not know of a VecNormalize, so pass the model"
    return None


def _needs_of(model: object, game: Game | None, pipeline: VecPipeline) -> Needs:
    venv = getattr(model, "env", None)
    has_the_space = venv.unwrapped if pipeline.stacks and venv else model
    space = getattr(has_the_space, "observation_space", None)
    made = provenance_of(space if venv is None else pipeline.plain_space)
    shape = space.shape if space is not None else None
    if made is None and game is not None:
        if any(ours.shape == shape and ours != space for ours in map(game.space, FEATURES)):
            made = _behind(game.provenance(), ["one that gave it another observation space"])
    elif made is not None and (lost := _lost_wrappers(model, space, game, made, pipeline)):
        made = _behind(made, lost)
    features = None
    if game is not None and (made is None or wrapper_effect(made) is WrapperEffect.UNCHANGED):
        features = next((each for each in FEATURES if (game.size(each),) == shape), None)
    sizes = (math.prod(shape),) if shape else None
    actions = getattr(model, "action_space", None)
    num_actions = int(actions.n) if isinstance(actions, spaces.Discrete) else None
    return Needs(made, features, sizes, num_actions, verb="trained")


def _lost_wrappers(
    model: object, space: Any, game: Game | None, made: Provenance, pipeline: VecPipeline
) -> list[str]:
    """Name the wrappers that changed what the model saw in training, and cannot be applied here."""
    venv, last = getattr(model, "env", None), getattr(model, "_last_obs", None)
    if venv is None:
        is_plain = last is None or space.contains(last[0])
        return [] if is_plain else ["a VecNormalize, or another, that is not attached to it"]
    view = vars(venv.unwrapped).get("view")
    if pipeline.stacks and view and not view.skip_forced:
        return ["a VecFrameStack that took in forced moves, which an agent is not shown"]
    # The last observation of the training shows whether an unknown wrapper changed observations.
    is_comparable = game and not pipeline.steps and wrapper_effect(made) is WrapperEffect.UNCHANGED
    if game and is_comparable and pipeline.unknown and last is not None:
        is_this_game = made["game"] == game.name and not game.rules_unlike(made["rules"])
        if is_this_game and is_distorted(game, np.ravel(last[0]).astype(np.float32)):
            return pipeline.unknown
    return pipeline.altering


def _behind(made: Provenance, wrappers: list[str]) -> Provenance:
    return {**made, "wrappers": wrappers, "altered": WrapperEffect.CHANGED.value}


class SB3Agent(Agent):
    """Plays with the model's current weights, also while the model is being trained.

    A model that was trained without action masks also plays without them.
    """

    def __init__(self, model: Any, game: Game | None, pipeline: VecPipeline) -> None:
        self._model, self._policy, self.pipeline = model, policy_of(model), pipeline
        self._can_sample = hasattr(self._policy, "get_distribution")
        self._greedy = not (game is None or game.needs_mixed_play) or not self._can_sample
        self.masked = takes_masks(model)
        self.needs = _needs_of(model, game, pipeline)
        if self.masked:
            try:
                inspect.signature(model.predict).bind_partial(action_masks=None)
            except TypeError:
                raise InputError(
                    f"{type(model).__name__} was trained with masks, but its predict() does not "
                    "accept action_masks: add that parameter or **kwargs, and pass it on"
                ) from None

    @property
    def greedy(self) -> bool:
        return self._greedy

    @greedy.setter
    def greedy(self, greedy: bool) -> None:
        if not (greedy or self._can_sample):
            kind = type(self._model).__name__
            raise InputError(f"greedy=False: a {kind} has no distribution to sample from")
        self._greedy = greedy

    def _weights(self, observations: Array, masks: Array) -> Array:
        observations = self.pipeline(observations, masks)
        kwargs = {"action_masks": masks} if self.masked else {}
        if self.greedy:
            actions, _ = self._model.predict(observations, deterministic=True, **kwargs)
            return one_hot(actions, masks)
        self._policy.set_training_mode(False)  # As `predict` does, to turn dropout off.
        tensor, _ = self._policy.obs_to_tensor(observations)
        distribution = self._policy.get_distribution(tensor, **kwargs).distribution
        return finite(np.asarray(distribution.probs.detach().cpu()))


class SB3AgentWithMemory(SB3Agent, AgentWithMemory):
    """Keeps an LSTM state or stacked frames for each row. Forced moves do not update them."""

    _lstm: Array = np.zeros((2, 0, 0, 0), np.float32)
    """Shaped (2, layers, rows, units), with the hidden state first and then the cell state."""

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
