"""pgx: its own `api_test`, a jitted rollout through its `auto_reset`, and flax's serialization."""

import typing
from unittest import mock

import jax
import pgx
from flax import serialization
from pgx.experimental import auto_reset
from task import GAME, RULES

import dicegym
from dicegym.envs.functional.pgx_env import PgxState


@jax.jit
def act_randomly(key, masks):
    """Replace pgx 2.6.0's function of this name, which fails on a single game under JAX 0.10."""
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

restored = serialization.from_bytes(jax.vmap(env.init)(keys[1:]), serialization.to_bytes(state))
assert jax.tree.all(jax.tree.map(jax.numpy.array_equal, restored, state))
print(f"{GAME}: pgx's api_test passed, and {ended} games ended under its auto_reset")
