"""A JAX env with the interface of JaxMARL's `MultiAgentEnv`. JaxMARL need not be installed."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from .env import JaxEnv, JaxState
from .interop import check_replaceable, import_if_installed, like
from .rules import select_tree


class JaxMarlState(JaxState):
    """A `JaxState` that also has the fields and the `replace` method of JaxMARL's `State`."""

    __slots__ = ()

    @property
    def step(self) -> Array:
        return self.steps

    @property
    def done(self) -> Array:
        return self.terminated | self.truncated

    def replace(self, **changes: ArrayLike) -> "JaxMarlState":
        """Return a copy with another `step` or `done`. Setting `done` truncates the game.

        Raises:
            InputError: Another field is given. The game would ignore a change to that field.
        """
        check_replaceable(changes, ("step", "done"))
        return self._replace(
            steps=like(self.steps, changes.get("step", self.steps)),
            truncated=like(self.truncated, changes.get("done", self.truncated)) & ~self.terminated,
        )


ByAgent = dict[str, Array]
Step = tuple[ByAgent, JaxMarlState, ByAgent, ByAgent, dict[str, Array]]
"""The observations, the state, the rewards, the dones and the infos."""


class Discrete(NamedTuple):
    """Stands in for JaxMARL's space of this name where JaxMARL is not installed."""

    n: int
    shape: tuple[int, ...] = ()
    dtype: DTypeLike = jnp.int32

    def sample(self, key: Array) -> Array:
        return jax.random.randint(key, self.shape, 0, self.n, self.dtype)

    def contains(self, x: ArrayLike) -> Array:
        return jnp.greater_equal(x, 0) & jnp.less(x, self.n)


class Box(NamedTuple):
    """Stands in for JaxMARL's space of this name where JaxMARL is not installed."""

    low: float
    high: float
    shape: tuple[int, ...]
    dtype: DTypeLike = jnp.float32

    def sample(self, key: Array) -> Array:
        return jax.random.uniform(key, self.shape, self.dtype, self.low, self.high)

    def contains(self, x: ArrayLike) -> Array:
        return jnp.all(jnp.greater_equal(x, self.low) & jnp.less_equal(x, self.high))


class JaxMarlEnv:
    """A game with the interface of JaxMARL's `MultiAgentEnv`.

    Observations, actions, rewards and dones are dicts by agent. `step` restarts a game that has
    ended.
    """

    def __init__(self, env: JaxEnv) -> None:
        self.env, self._config, self.num_agents = env, env._config, env.num_players
        self.agents = [f"player_{seat}" for seat in range(env.num_players)]
        self.agent_classes = {"players": self.agents}
        self.name = self._config.game.spec.id
        self.max_steps = env._max_cycles
        # JaxMARL's wrappers accept only JaxMARL's own classes of spaces.
        spaces = import_if_installed("jaxmarl.environments.spaces")
        box, discrete = (spaces.Box, spaces.Discrete) if spaces else (Box, Discrete)
        bounds = self._config.game.space(self._config.features)
        observations = box(float(bounds.low.min()), float(bounds.high.max()), bounds.shape)
        self.observation_spaces: dict[str, Box] = dict.fromkeys(self.agents, observations)
        self.action_spaces: dict[str, Discrete] = dict.fromkeys(
            self.agents, discrete(env.num_actions)
        )

    def observation_space(self, agent: str = "player_0") -> Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str = "player_0") -> Discrete:
        return self.action_spaces[agent]

    def world_state_size(self) -> int:
        return self.env.observation_size

    def reset(self, key: Array) -> tuple[ByAgent, JaxMarlState]:
        state = JaxMarlState(*self.env.init(key))
        return self.get_obs(state), state

    def step(
        self,
        key: Array,
        state: JaxState,
        actions: Mapping[str, ArrayLike],
        reset_state: JaxState | None = None,
    ) -> Step:
        """Play one step. If the game ends, go on from `reset_state`, or else from a new game."""
        key, reset_key = jax.random.split(key)
        _, after, rewards, dones, infos = self.step_env(key, state, actions)
        first = self.env.init(reset_key) if reset_state is None else reset_state
        after = select_tree(after.done, JaxMarlState(*first), after)
        return self.get_obs(after), after, rewards, dones, infos

    def step_env(self, key: Array, state: JaxState, actions: Mapping[str, ArrayLike]) -> Step:
        """Play one step without a restart. Each info is an array with an entry for each agent."""
        joint = jnp.stack([jnp.reshape(actions[agent], ()) for agent in self.agents])
        after = JaxMarlState(*self.env.step(state, joint, key))
        dones = dict.fromkeys([*self.agents, "__all__"], after.done)
        infos = {"score": after.scores, "win_share": after.win_shares, "illegal": after.illegal}
        infos["truncated"] = jnp.full(self.num_agents, after.truncated)
        return self.get_obs(after), after, self._by_agent(after.rewards), dones, infos

    def get_obs(self, state: JaxState) -> ByAgent:
        """Return each agent's observation, and the `world_state` for MAPPO's critic.

        The world state has a row for each agent. The games hide nothing, so that row is the agent's
        observation. The rows must differ, since the agents compete and have different values.
        """
        return self._by_agent(state.observations) | {"world_state": state.observations}

    def get_avail_actions(self, state: JaxState) -> ByAgent:
        return self._by_agent(state.masks)

    get_legal_moves = get_avail_actions

    def _by_agent(self, rows: Array) -> ByAgent:
        return dict(zip(self.agents, rows, strict=True))
