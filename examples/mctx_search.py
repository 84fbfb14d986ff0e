"""mctx's Stochastic MuZero search on the true rules of two-player Qwixx, against its own guide.

The guide is a policy that dislikes skipping cells, and a value network for that policy. A decision
node is a move of seat 0. A chance node is the guide's move for seat 1, with one of a few rolls.

Usage: python examples/mctx_search.py [GAMES]
"""

import sys

import jax
import jax.numpy as jnp
import mctx
import optax

import dicegym

SIMULATIONS, ROLLS, UPDATES, POINTS = 48, 3, 3000, 20
env = dicegym.make_jax("qwixx", reward="margin")
at, init, step = env.observation_layout, jax.vmap(env.init), jax.vmap(env.step)


def guide(states):
    """Return each seat's logits. A pass counts as 1.5 skipped cells, or as 3.5 with a penalty."""
    seen = states.observations
    skips = (jnp.arange(11) - 11 * seen[..., at["used"]][..., :4, None]).reshape(-1, 2, 44)
    is_penalized = seen[..., at["color_phase"]] * (1 - seen[..., at["active_marked"]])
    return jnp.where(states.masks, -jnp.concatenate([skips, 1.5 + 2 * is_penalized], -1), -1e9)


def value(weights, states):
    """Estimate the margin that seat 0 has yet to gain. The same network sees both sheets."""
    seen = states.observations
    counts = jnp.stack([11 * seen[..., at["used"]], 12 * seen[..., at["crosses"]]], -1)
    rows = (counts[..., :4, :, None] - jnp.arange(11)).clip(0, 1).reshape(-1, 2, 4, 22)
    rows = jax.nn.relu(rows @ weights["row"]) * (1 - seen[..., at["closed"], None])
    names = "used", "penalties", "active", "color_phase", "active_marked"
    x = jnp.concatenate([rows.sum(2), *(seen[..., at[name]] for name in names)], -1)
    prospects = jax.nn.relu(x @ weights["hidden"]) @ weights["out"]
    return (prospects[:, 0, 0] - prospects[:, 1, 0]) * ~states.terminated


@jax.jit
def fit_value(key, games=512):
    """Learn the guide's values by TD(0)."""
    shapes = {"row": (22, 24), "hidden": (24 + 14, 48), "out": (48, 1)}
    weights = {
        name: 0.1 * jax.random.normal(own, shape)
        for (name, shape), own in zip(shapes.items(), jax.random.split(key, 3), strict=True)
    }
    optimizer = optax.adam(optax.linear_schedule(5e-3, 0, UPDATES))
    restart = jax.vmap(lambda old, new: jax.lax.cond(old.terminated, lambda: new, lambda: old))

    def update(carry, key):
        (weights, state, now), keys = carry, jax.random.split(key, (3, games))
        after = step(now, jax.random.categorical(keys[0, 0], 2 * guide(now)), keys[1])
        targets = after.rewards[:, 0] / POINTS + value(weights, after)
        gradients = jax.grad(lambda w: ((value(w, now) - targets) ** 2).mean())(weights)
        updates, state = optimizer.update(gradients, state)
        return (optax.apply_updates(weights, updates), state, restart(after, init(keys[2]))), None

    start = weights, optimizer.init(weights), init(jax.random.split(key, games))
    return jax.lax.scan(update, start, jax.random.split(jax.random.fold_in(key, 1), UPDATES))[0][0]


def search(weights, key, root):
    """Choose seat 0's actions. `key` draws the search's own dice, which are not the game's."""

    def decide(weights, _, actions, states):
        equal_odds = jnp.zeros((len(actions), ROLLS))
        after = roll(states, actions, jnp.zeros_like(actions))
        estimate = after.rewards[:, 0] / POINTS + value(weights, after)
        node = mctx.DecisionRecurrentFnOutput(chance_logits=equal_odds, afterstate_value=estimate)
        return node, (states, actions)

    def roll(states, actions, outcomes):
        # Common random numbers: all moves at one depth get the same rolls, so none is luckier.
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, ROLLS * states.steps + outcomes)
        return step(states, jnp.stack([actions, guide(states)[:, 1].argmax(1)], 1), keys)

    def chance(weights, _, outcomes, afterstate):
        after = roll(*afterstate, outcomes)
        node = mctx.ChanceRecurrentFnOutput(
            action_logits=guide(after)[:, 0],
            value=value(weights, after),
            reward=after.rewards[:, 0] / POINTS,
            discount=1.0 - after.terminated,
        )
        return node, after

    start = mctx.RootFnOutput(
        prior_logits=guide(root)[:, 0], value=value(weights, root), embedding=root
    )
    return mctx.stochastic_muzero_policy(
        *(weights, key, start, decide, chance, SIMULATIONS, ~root.masks[:, 0]),
        max_depth=4,
        dirichlet_fraction=0.0,
        temperature=0.0,
    ).action


@jax.jit
def play_one_step(weights, key, states):
    search_key, dice_key = jax.random.split(key)
    actions = jnp.stack([search(weights, search_key, states), guide(states)[:, 1].argmax(1)], 1)
    return step(states, actions, jax.random.split(dice_key, len(actions)))


if __name__ == "__main__":
    games = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    weights, key = fit_value(jax.random.key(0)), jax.random.key(2026)
    states = init(jax.random.split(key, games))
    while not states.terminated.all():
        key, own = jax.random.split(jax.random.fold_in(key, games))
        states = play_one_step(weights, own, states)
    shares = 100 * states.win_shares[:, 0]
    mean, margin = shares.mean(), 1.96 * shares.std() / games**0.5
    print(f"Win share against its guide: {mean:.1f}% [{mean - margin:.1f}, {mean + margin:.1f}]")
