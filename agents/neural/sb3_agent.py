"""A live Stable-Baselines3 model as an agent. It is known by its methods, not by an import."""

import inspect
import math
from typing import Any

import gymnasium
import numpy as np

from dicegym.agents.base import Agent, finite, one_hot
from dicegym.common.errors import InputError
from dicegym.common.jit import Array
from dicegym.envs.core.game import FEATURES, Game
from dicegym.envs.core.provenance import provenance_of

_FOLLOWED = ("VecNormalize", "VecMonitor", "VecCheckNan", "VecVideoRecorder", "ScaledRewards")


def takes_masks(model: Any) -> bool:
    return "action_masks" in inspect.signature(model.predict).parameters


def sb3_agent(model: Any, game: Game | None, normalizer: Any = None) -> Agent:
    """`model` may also be a policy alone."""
    recurrent = hasattr(getattr(model, "policy", model), "lstm_hidden_state_shape")
    return (RecurrentSB3Agent if recurrent else SB3Agent)(model, game, normalizer)


def _doubtful_wrappers(venv: Any) -> list[str]:
    """Those between a model and one of our envs that may change what it sees or does."""
    names = []
    while venv is not None and venv is not venv.unwrapped:
        names, venv = [type(venv).__name__, *names], venv.venv
    env = vars(venv).get("envs", [None])[0] if venv else None
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.ObservationWrapper | gymnasium.ActionWrapper):
            names.insert(0, type(env).__name__)
        env = env.env
    return [name for name in names if name not in _FOLLOWED]


class SB3Agent(Agent):
    """A model that was trained without masks plays without them."""

    _name_in_results = "LiveModel"
    verb = "trained"

    def __init__(self, model: Any, game: Game | None, normalizer: Any = None) -> None:
        self._model = model
        self._policy = getattr(model, "policy", model)
        self._greedy = not (game is None or game.needs_mixed_play) or not self._can_sample()
        self._normalizer = normalizer or getattr(model, "get_vec_normalize_env", lambda: None)()
        self._masked = takes_masks(model)
        self.num_actions = getattr(getattr(model, "action_space", None), "n", None)
        space = getattr(model, "observation_space", None)
        self._trace(getattr(model, "env", None), space)
        if shape := getattr(space, "shape", None):
            self.sizes = (math.prod(shape),)
            if game is not None and (self.made_for is None or self.made_for["altered"] is False):
                self.features = next((f for f in FEATURES if (game.size(f),) == shape), None)

    def _trace(self, venv: Any, space: Any) -> None:
        """Find out what it was trained on: from its env, or else from the space that it keeps."""
        made = provenance_of(space if venv is None else venv.unwrapped.observation_space)
        if venv is None:  # It may have gone on learning elsewhere before it was saved.
            self.other_rules = "doubts"
        if made is None:
            return
        self.made_for, last = made, getattr(self._model, "_last_obs", None)
        if doubtful := _doubtful_wrappers(venv):
            self.made_for = {**made, "wrappers": doubtful, "altered": made["altered"] or None}
        elif (
            venv is None
            and last is not None
            and not self._normalizer
            and not space.contains(last[0])
        ):
            lost = "a VecNormalize, or another wrapper, that is not attached to it"
            self.made_for = {**made, "wrappers": [lost], "altered": True}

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

    def _normalized(self, observations: Array) -> Any:
        return self._normalizer.normalize_obs(observations) if self._normalizer else observations

    def _weights(self, observations: Array, masks: Array) -> Array:
        observations = self._normalized(observations)
        kwargs = {"action_masks": masks} if self._masked else {}
        if self.greedy:
            return one_hot(
                self._model.predict(observations, deterministic=True, **kwargs)[0], masks
            )
        tensor, _ = self._policy.obs_to_tensor(observations)
        distribution = self._policy.get_distribution(tensor, **kwargs).distribution
        return finite(np.asarray(distribution.probs.detach().cpu()))


class RecurrentSB3Agent(SB3Agent):
    """Keeps an LSTM state for each row. As in training, only a real choice moves it on."""

    _name_in_results = "LiveModel"
    _lstm: Array = np.zeros((2, 0, 0, 0), np.float32)
    """Shaped (hidden and cell, layers, rows, units)."""

    def reset(self, where: Array) -> None:
        layers, _, units = self._policy.lstm_hidden_state_shape
        if self._lstm.shape[2] != len(where):
            self._lstm = np.zeros((2, layers, len(where), units), np.float32)
        self._lstm[:, :, where] = 0

    def _weights(self, observations: Array, masks: Array) -> Array:
        if self._lstm.shape[2] != len(masks):
            self.reset(np.ones(len(masks), bool))
        self._policy.set_training_mode(False)
        tensor, _ = self._policy.obs_to_tensor(self._normalized(observations))
        before = tuple(tensor.new_tensor(self._lstm))
        distribution, after = self._policy.get_distribution(
            tensor, before, tensor.new_zeros(len(masks))
        )
        chooses = masks.sum(1) > 1
        self._lstm[:, :, chooses] = np.stack([part.detach().cpu() for part in after])[:, :, chooses]
        probs = finite(np.asarray(distribution.distribution.probs.detach().cpu()))
        return one_hot(probs.argmax(1), masks) if self.greedy else probs
