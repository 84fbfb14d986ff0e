"""A JAX env in the shape of JaxMARL's `MultiAgentEnv`. It needs no JaxMARL."""

import sys
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from .env import JaxEnv, JaxState
from .rules import choose

ByAgent = dict[str, Array]
Step = tuple[ByAgent, JaxState, ByAgent, ByAgent, ByAgent]


class Discrete(NamedTuple):
    n: int
    shape: tuple[int, ...] = ()

    def sample(self, key: Array) -> Array:
        return jax.random.randint(key, (), 0, self.n)


class Box(NamedTuple):
    low: float
    high: float
    shape: tuple[int, ...]


def _spaces() -> Any:
    """JaxMARL's wrappers ask for its own classes of spaces, so a program that has it gets those."""
    return sys.modules.get("jaxmarl.environments.spaces", sys.modules[__name__])


class JaxMarlEnv:
    """Observations, actions, rewards and dones are dicts by agent, and `step` restarts a game."""

    def __init__(self, env: JaxEnv) -> None:
        self.env, self.num_agents = env, env.num_players
        self.agents = [f"player_{seat}" for seat in range(env.num_players)]
        self.agent_classes = {"players": self.agents}
        self.name = env._config.game.spec.id

    def observation_space(self, agent: str | None = None) -> Any:
        box = self.env._config.game.space(self.env._config.features)
        return _spaces().Box(float(box.low.min()), float(box.high.max()), box.shape)

    def action_space(self, agent: str | None = None) -> Any:
        return _spaces().Discrete(self.env.num_actions)

    @property
    def observation_spaces(self) -> dict[str, Any]:
        return {agent: self.observation_space(agent) for agent in self.agents}

    @property
    def action_spaces(self) -> dict[str, Any]:
        return {agent: self.action_space(agent) for agent in self.agents}

    def world_state_size(self) -> int:
        return self.env.observation_size

    def reset(self, key: Array) -> tuple[ByAgent, JaxState]:
        state = self.env.init(key)
        return self.get_obs(state), state

    def step(
        self, key: Array, state: JaxState, actions: ByAgent, reset_state: JaxState | None = None
    ) -> Step:
        """Play one step. A game that ends gives way to `reset_state`, or else to a new one."""
        key, reset_key = jax.random.split(key)
        _, state, rewards, dones, infos = self.step_env(key, state, actions)
        first = self.env.init(reset_key) if reset_state is None else reset_state
        state = choose(dones["__all__"], first, state)
        return self.get_obs(state), state, rewards, dones, infos

    def step_env(self, key: Array, state: JaxState, actions: ByAgent) -> Step:
        """Play one step without a restart. Each info has an entry for each agent."""
        joint = jnp.stack([jnp.reshape(actions[agent], ()) for agent in self.agents])
        state = self.env.step(state, joint, key)
        dones = dict.fromkeys([*self.agents, "__all__"], state.terminated | state.truncated)
        infos = {"score": state.scores, "win_share": state.win_shares, "illegal": state.illegal}
        infos["truncated"] = jnp.full(self.num_agents, state.truncated)
        return self.get_obs(state), state, self._by_agent(state.rewards), dones, infos

    def get_obs(self, state: JaxState) -> ByAgent:
        """`world_state` is the first agent's observation, which leaves nothing out."""
        return self._by_agent(state.observations) | {"world_state": state.observations[0]}

    def get_avail_actions(self, state: JaxState) -> ByAgent:
        return self._by_agent(state.masks)

    get_legal_moves = get_avail_actions

    def _by_agent(self, rows: Array) -> ByAgent:
        return dict(zip(self.agents, rows, strict=True))
