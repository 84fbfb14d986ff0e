"""JaxMARL: jitted rollouts through its `LogWrapper` and its `CTRolloutManager`."""

import jax
import jax.numpy as jnp
from jaxmarl.wrappers.baselines import CTRolloutManager, LogWrapper
from task import GAME, RULES

import dicegym

GAMES, STEPS = 64, 300
plain = dicegym.make_jax(GAME, api="jaxmarl", reward="score", **RULES)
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
