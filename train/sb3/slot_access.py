"""The half of a `VecEnv` that reaches its slots' envs: their attributes, methods and pictures."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices

from dicegym.common.errors import InputError
from dicegym.common.jit import Array
from dicegym.common.notices import warn
from dicegym.envs.adapters.pettingzoo_backend import PettingZooBackend
from dicegym.envs.adapters.pettingzoo_inspect import engine_of, layers_of
from dicegym.envs.core.engine import Engine
from .slots import Slots

_OF_THE_LEARNER = ("action_masks", "action_space", "observation_space", "render_mode")
"""Attributes that SB3 must get as the learner has them, whatever an env calls so."""


class SlotAccess(VecEnv):
    backend: Engine | PettingZooBackend
    _slots: Slots
    _width: int
    """The slots of one game, which share its env."""

    @abstractmethod
    def action_masks(self) -> Array: ...

    def env_method(
        self, method_name: str, *arguments: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        if method_name == "action_masks":
            masks = self.action_masks()
            return list(masks if indices is None else masks[self._get_indices(indices)])
        if method_name in ("reset", "step", "restore"):
            raise InputError(f"{method_name} of a single env would pass by the opponents")
        return [method(*arguments, **kwargs) for method in self.get_attr(method_name, indices)]

    def has_attr(self, attr_name: str) -> bool:
        return self._is_own(attr_name) or self._slots.has(attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Each slot's attribute, from the outermost of its wrappers that has it, or the env."""
        env_ids = self._get_indices(indices)
        if attr_name == "action_masks":
            return [lambda i=i: self.env_method(attr_name, indices=i)[0] for i in env_ids]
        if self._is_own(attr_name):
            return [getattr(self, attr_name) for _ in env_ids]
        return [self._slots.get(i // self._width, attr_name) for i in env_ids]

    def _is_own(self, name: str) -> bool:
        """Whether the `VecEnv` answers for its slots, as it does for `set_opponents`."""
        added = hasattr(self, name) and not hasattr(VecEnv, name)
        return name in _OF_THE_LEARNER or (added and not self._slots.has(name))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set each slot's attribute where `get_attr` finds it."""
        if attr_name != "render_mode" and self._is_own(attr_name):
            raise InputError(f"{attr_name} belongs to the VecEnv, and cannot be set for a slot")
        env_ids = [i // self._width for i in self._get_indices(indices)]
        self._slots.set([*dict.fromkeys(env_ids)], attr_name, value)
        if attr_name == "render_mode":
            self.render_mode = value

    def _get_indices(self, indices: VecEnvIndices) -> Sequence[int]:
        every = range(self.num_envs)
        if indices is None:
            return every
        return [every[i] for i in (indices if isinstance(indices, Iterable) else [indices])]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """It reports episodes as `Monitor` does, which is what SB3 asks this for."""
        return [
            wrapper_class is Monitor
            or any(
                isinstance(w, wrapper_class)
                for w in layers_of(self._slots.envs[i // self._width])[:-1]
            )
            for i in self._get_indices(indices)
        ]

    def render(self, mode: str | None = None) -> Any:
        """As SB3's, but under `"ansi"` it returns the slots' text, which SB3's throws away."""
        if self.render_mode == "ansi" and mode in (None, "ansi"):
            return "\n\n".join(text for text in self._render_games() if text)
        return super().render(mode)

    def get_images(self) -> Sequence[Array | None]:
        if self.render_mode == "rgb_array":
            return self._render_games()
        if self.backend.game:  # Ours can draw in any mode.
            engines = (engine_of(self._slots.env(i)) for i in range(self.backend.num_games))
            return [engine.frame(0, "rgb_array") for engine in engines if engine]
        warn(f'images need the render mode "rgb_array", not {self.render_mode!r}')
        return [None] * self.backend.num_games

    def _render_games(self) -> list[Any]:
        return self.env_method("render", indices=range(0, self.num_envs, self._width))

    def close(self) -> None:
        for env in self._slots.envs:
            env.close()
