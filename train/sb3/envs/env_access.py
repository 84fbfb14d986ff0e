"""The methods of a `VecEnv` that reach the env behind a row: attributes, calls and pictures."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices

from dicegym.common.compiled.jit import Array
from dicegym.common.errors import InputError
from dicegym.common.notices import warn
from dicegym.envs.adapters.pettingzoo_inspect import engine_of, layers_of
from dicegym.envs.backends.open_envs import Backend
from .game_envs import GameEnvs

_OF_THE_LEARNER = ("action_masks", "action_space", "observation_space", "render_mode")
"""These attributes are read from the `VecEnv` itself, even if an env has one of the same name."""


class EnvAccess(VecEnv):
    backend: Backend
    _envs: GameEnvs
    _rows_per_game: int
    """The number of rows of one game, which all share its env."""

    @abstractmethod
    def action_masks(self) -> Array: ...

    def env_method(
        self, method_name: str, *arguments: object, indices: VecEnvIndices = None, **kwargs: object
    ) -> list[Any]:
        if method_name == "action_masks":
            masks = self.action_masks()
            return list(masks if indices is None else masks[self._get_indices(indices)])
        if method_name in ("reset", "step", "restore"):
            raise InputError(f"{method_name} of a single env would bypass the opponents")
        return [method(*arguments, **kwargs) for method in self.get_attr(method_name, indices)]

    def has_attr(self, attr_name: str) -> bool:
        return self._is_own(attr_name) or self._envs.has(attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Return each row's attribute, from the outermost wrapper that has it, or else the env."""
        env_ids = self._get_indices(indices)
        if attr_name == "action_masks":
            return [lambda i=i: self.env_method(attr_name, indices=i)[0] for i in env_ids]
        if self._is_own(attr_name):
            return [getattr(self, attr_name) for _ in env_ids]
        return [self._envs.get(i // self._rows_per_game, attr_name) for i in env_ids]

    def _is_own(self, name: str) -> bool:
        """Tell whether this attribute belongs to the `VecEnv` itself, as `set_opponents` does."""
        added = hasattr(self, name) and not hasattr(VecEnv, name)
        return name in _OF_THE_LEARNER or (added and not self._envs.has(name))

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        """Set each row's attribute where `get_attr` finds it."""
        if attr_name != "render_mode" and self._is_own(attr_name):
            raise InputError(f"{attr_name} belongs to the VecEnv, and cannot be set for one env")
        env_ids = [i // self._rows_per_game for i in self._get_indices(indices)]
        self._envs.set([*dict.fromkeys(env_ids)], attr_name, value)
        if attr_name == "render_mode":
            self.render_mode = value

    def _get_indices(self, indices: VecEnvIndices) -> Sequence[int]:
        every = range(self.num_envs)
        if indices is None:
            return every
        return [every[i] for i in (indices if isinstance(indices, Iterable) else [indices])]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Tell which rows have this wrapper.

        For `Monitor` the answer is always True, since this env reports its episodes in the same
        way.
        """
        return [
            wrapper_class is Monitor
            or any(
                isinstance(w, wrapper_class)
                for w in layers_of(self._envs.envs[i // self._rows_per_game])[:-1]
            )
            for i in self._get_indices(indices)
        ]

    def render(self, mode: str | None = None) -> Any:
        """Render as SB3 does, but under `"ansi"` return the games' text, which SB3 discards."""
        if self.render_mode == "ansi" and mode in (None, "ansi"):
            return "\n\n".join(text for text in self._render_games() if text)
        return super().render(mode)

    def get_images(self) -> Sequence[Array | None]:
        if self.render_mode == "rgb_array":
            return self._render_games()
        if self.backend.game:  # dicegym's games can draw a picture in any render mode.
            engines = (engine_of(self._envs.env(i)) for i in range(self.backend.num_games))
            return [engine.frame(0, "rgb_array") for engine in engines if engine]
        warn(f'images need the render mode "rgb_array", not {self.render_mode!r}')
        return [None] * self.backend.num_games

    def _render_games(self) -> list[Any]:
        return self.env_method("render", indices=range(0, self.num_envs, self._rows_per_game))

    def close(self) -> None:
        for env in self._envs.envs:
            env.close()
