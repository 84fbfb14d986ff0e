"""pgx: its own `api_test`, and a jitted rollout through its `auto_reset`."""

import typing
from unittest import mock

import jax
import pgx
from pgx.experimental import auto_reset
from task import GAME, RULES

import dicegym
from dicegym.envs.functional.pgx_env import PgxState


@jax.jit
def act_randomly(key, masks):
    """Stand in for pgx 2.6.0's, which under JAX 0.10 fails on any single game."""
    return jax.random.categorical(key, jax.numpy.log(masks))


if "max_cycles" in RULES:  # The test plays on until a game is terminated, not truncated.
    RULES["max_cycles"] = 10**6
for players in (2, 3):
    env = dicegym.make_jax(GAME, api="pgx", num_players=players, **RULES)
    # The test accepts only pgx's own ids, and draws each state with pgx's own pictures.
    with (
        mock.patch("pgx._src.api_test.EnvId", typing.Literal[env.id]),
        mock.patch("pgx._src.api_test.act_randomly", act_randomly),
        mock.patch.object(PgxState, "save_svg", create=True),
    ):
        pgx.api_test(env, 3, use_key=True)

step, key = jax.jit(jax.vmap(auto_reset(env.step, env.init))), jax.random.key(0)
state, ended = jax.vmap(env.init)(jax.random.split(key, 256)), 0
for key in jax.random.split(key, 400):  # noqa: B020
    keys = jax.random.split(key, 257)
    state = step(state, act_randomly(keys[0], state.legal_action_mask), keys[1:])
    assert not state.illegal.any() and abs(state.rewards.sum(1)).max() < 1e-6
    ended += int((state.terminated | state.truncated).sum())
assert ended > 100
print(f"{GAME}: pgx's api_test passed, and {ended} games ended under its auto_reset")
