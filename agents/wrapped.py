"""An agent together with the env wrappers that it alone plays behind."""

from collections.abc import Sequence
from typing import Any

from dicegym.common.errors import located
from dicegym.envs.adapters.description import EnvDescription, Wrapper, name_of_function, wrap
from dicegym.envs.adapters.pettingzoo_envs import DiceParallelEnv
from .shadows import Backend, Shadows


class WrappedAgent:
    """Matches and envs put it behind its wrappers. Its own methods take what those give."""

    def __init__(
        self, agent: Any, name: str, wrappers: Sequence[Wrapper], env: EnvDescription
    ) -> None:
        self.agent, self.name, self.wrappers = agent, name, wrappers
        self.wrapper_names = [name_of_function(wrapper) for wrapper in wrappers]
        self.inner_env = env
        """The env that the wrappers are put around."""
        wrapped = self._make_env()
        with located(f"behind {', '.join(self.wrapper_names)}"):
            self.seen_env = EnvDescription.of_env(wrapped, env.name, None, self._make_env)
            """The env as the agent sees it."""

    def _make_env(self) -> Any:
        env = self.inner_env
        inner: Any = env.make_env() if env.make_env else env.config and DiceParallelEnv(env.config)
        return wrap(inner, self.wrappers)

    def own_view(self, backend: Backend) -> Shadows:
        return Shadows(self, backend)

    def __getattr__(self, name: str) -> Any:
        if name in ("act", "probabilities", "logits", "seed", "reset", "greedy", "metadata"):
            return getattr(self.agent, name)
        raise AttributeError(name)
