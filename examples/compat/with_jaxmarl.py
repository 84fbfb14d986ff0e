"""JaxMARL: its base API, and jitted rollouts through its `LogWrapper` and `CTRolloutManager`."""

import jax
import jax.numpy as jnp
from flax import serialization
from jaxmarl.environments.spaces import Space
from jaxmarl.wrappers.baselines import CTRolloutManager, LogWrapper
from task import GAME, RULES

import dicegym

GAMES, STEPS = 64, 300
plain = dicegym.make_jax(GAME, api="jaxmarl", reward="score", **RULES)

observations, first = jax.jit(plain.reset)(key := jax.random.key(0))
for agent in plain.agents:
    assert plain.observation_space(agent) == plain.observation_spaces[agent]
    assert plain.action_space(agent) == plain.action_spaces[agent]
    assert isinstance(plain.action_space(agent), Space)
    assert plain.observation_space(agent).contains(observations[agent])
assert observations["world_state"].shape == (plain.num_agents, plain.world_state_size())

# A game at its time limit restarts from the given state, here one that flax has stored.
restored = serialization.from_bytes(first, serialization.to_bytes(first))
actions = {agent: plain.action_space(agent).sample(key) for agent in plain.agents}
late = restored.replace(step=plain.max_steps)
_, restarted, _, dones, _ = jax.jit(plain.step)(key, late, actions, restored)
assert dones["__all__"] and jax.tree.all(jax.tree.map(jnp.array_equal, restarted, first))

env = CTRolloutManager(LogWrapper(plain), GAMES)
# The manager knows the masks of JaxMARL's own games only, by their names.
env.get_valid_actions = lambda state: jax.vmap(plain.get_avail_actions)(state.env_state)


def step(state, key):
    masks, (key, *keys) = env.get_valid_actions(state), jax.random.split(key, 1 + env.num_agents)
    actions = {
        agent: jax.random.categorical(own, jnp.where(masks[agent], 0, -jnp.inf))
        for agent, own in zip(env.agents, keys, strict=True)
    }
    observations, state, _, dones, infos = env.batch_step(key, state, actions)
    assert observations["player_0"].shape == (GAMES, env.obs_size)
    return state, (dones["__all__"], infos)


_, state = env.batch_reset(jax.random.key(0))
_, (ended, infos) = jax.lax.scan(step, state, jax.random.split(jax.random.key(1), STEPS))
assert ended.sum() > GAMES and not infos["illegal"].any()
assert (infos["returned_episode_returns"][ended] == infos["score"][ended]).all()
print(f"{GAME}: {ended.sum()} games ended, and JaxMARL's log has their scores")
