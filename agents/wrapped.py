"""An agent together with the env wrappers that it alone plays behind."""

from collections.abc import Sequence
from typing import Any

from dicegym.common import checks
from dicegym.common.errors import InputError, invalid_value, located
from dicegym.common.imports import import_object
from dicegym.envs.adapters.pettingzoo_envs import DiceParallelEnv
from dicegym.envs.adapters.pettingzoo_inspect import flat_spaces, provenance_of_env
from .shadows import Backend, Shadows
from .table import Table, name_of_function


class WrappedAgent:
    """Matches and envs put it behind its wrappers. Its own methods take what those give."""

    def __init__(self, agent: Any, name: str, wrappers: Sequence[Any], table: Table) -> None:
        self.agent, self.name, self.table = agent, name, table
        listed = checks.items("wrappers", wrappers)
        with located("wrappers"):
            self._wrappers = [import_object(w) if isinstance(w, str) else w for w in listed]
        for wrapper in self._wrappers:
            if not callable(wrapper):
                raise invalid_value("a wrapper", wrapper, "a function of the env, or its path")
        self.wrapper_names = [name_of_function(wrapper) for wrapper in listed]
        plain: Any = table.make_env() if table.make_env else None
        env = self.wrap(DiceParallelEnv(table.config) if table.config and not plain else plain)
        with located(f"behind {', '.join(self.wrapper_names)}"):
            space, num_actions = flat_spaces(env)
        self.shape = space.shape[0], num_actions
        self.provenance = provenance_of_env(env)

    def wrap(self, env: Any) -> Any:
        for wrapper, name in zip(self._wrappers, self.wrapper_names, strict=True):
            try:
                env = wrapper(env)
            except (TypeError, AssertionError) as error:
                raise InputError(f"{name} cannot wrap {self.table.name}: {error}") from error
        return env

    def own_view(self, backend: Backend) -> Shadows:
        return Shadows(self, backend)

    def __getattr__(self, name: str) -> Any:
        if name in ("act", "probabilities", "logits", "seed", "reset", "greedy", "metadata"):
            return getattr(self.agent, name)
        raise AttributeError(name)
