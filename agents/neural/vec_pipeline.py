"""Applying SB3's `VecNormalize` and `VecFrameStack` to observations outside of a `VecEnv`."""

from typing import Any

import gymnasium
import numpy as np

from dicegym.common.compiled.jit import Array

_HARMLESS = ("VecMonitor", "VecCheckNan", "VecVideoRecorder", "ScaledRewards")


class VecPipeline:
    """Does to observations what the wrappers of `venv` do. `venv` may be `None`.

    This layer must work without SB3, so the wrappers are recognized by their attributes.
    """

    def __init__(self, venv: Any) -> None:
        self.has_env = venv is not None
        self.steps: list[Any] = []
        """From the innermost out: a `VecNormalize`, or the number of frames in a stack."""
        self.unknown: list[str] = []
        """The names of other wrappers, which may change what the learner sees or does."""
        self.altering: list[str] = []
        """The names in `unknown` of the wrappers that certainly make such a change."""
        while venv is not None and venv is not venv.unwrapped:
            if "stacked_obs" in vars(venv):
                self.steps.insert(0, venv.stacked_obs.n_stack)
            elif "norm_obs" in vars(venv):
                self.steps[:0] = [venv] if venv.norm_obs else []
            elif type(venv).__name__ not in _HARMLESS:
                self.unknown.insert(0, type(venv).__name__)
            venv = venv.venv
        env = vars(venv).get("envs", [None])[0] if venv else None
        while isinstance(env, gymnasium.Wrapper):
            if isinstance(env, gymnasium.ObservationWrapper | gymnasium.ActionWrapper):
                self.unknown.insert(0, type(env).__name__)
                self.altering.insert(0, type(env).__name__)
            env = env.env
        self.plain_space = getattr(env or venv, "observation_space", None)
        """The observation space of the env inside all these wrappers."""
        self.stacks = any(isinstance(step, int) for step in self.steps)
        self._frames: dict[int, Array] = {}

    @classmethod
    def of(cls, network: object) -> "VecPipeline":
        """Return the pipeline of a model's env. It is empty for a network without an env."""
        return cls(getattr(network, "env", None))

    def reset(self, where: Array) -> None:
        self._frames = {
            i: frames for i, frames in self._frames.items() if len(frames) == len(where)
        }
        for frames in self._frames.values():
            frames[where] = 0

    def __call__(self, observations: Array, masks: Array) -> Array:
        """Transform observations. As in training, a forced move adds no frame to a stack."""
        for index, step in enumerate(self.steps):
            if not isinstance(step, int):
                observations = step.normalize_obs(observations)
                continue
            rows, size = observations.shape
            if len(self._frames.get(index, ())) != rows:
                self._frames[index] = np.zeros((rows, size * step), np.float32)
            frames, chooses = self._frames[index], masks.sum(1) > 1
            frames[chooses] = np.hstack([frames[chooses, size:], observations[chooses]])
            observations = frames.copy()
        return observations
