"""The JAX envs beside pgx's Connect Four: jitted steps of 4,096 games, with all observations.

`make bench` runs it on one core, or on the GPU if JAX finds one. Restarts are not timed.
"""

import os

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])  # Before JAX sizes its thread pool.

import time

import jax
import numpy as np
import pgx

import dicegym
from paths import GAMES, medians, print_table, random_actions, timed

ON_GPU = jax.default_backend() != "cpu"
BATCH, STEPS = 2**18 if ON_GPU else 4096, 20


def stepping(env, masks_of):
    """Return the seconds that `step` takes to compile, and a function that measures its rate."""
    keys = jax.random.split(jax.random.key(0), (31 + STEPS, BATCH))
    state = fresh = jax.jit(jax.vmap(env.init))(keys[0])
    inputs, start = [], time.perf_counter()
    actions = random_actions(np.asarray(masks_of(state))).astype(np.int32)
    step = jax.jit(jax.vmap(env.step)).lower(state, actions, keys[0]).compile()
    seconds = time.perf_counter() - start
    restart = jax.jit(
        jax.vmap(lambda new, old: jax.lax.cond(old.terminated, lambda: new, lambda: old))
    )
    for key in keys[1:]:
        actions = jax.numpy.asarray(random_actions(np.asarray(masks_of(state))), np.int32)
        inputs = [*inputs, (state, actions, key)][-STEPS:]
        state = restart(fresh, step(state, actions, key))

    def play():
        for arguments in inputs:
            jax.block_until_ready(step(*arguments))

    return seconds, lambda: BATCH * STEPS / timed(play)


def measure(game, connect_four):
    seconds, rate = stepping(dicegym.make_jax(game), lambda state: state.masks)
    r = medians({"ours": rate, "pgx": connect_four})
    return {
        "million steps a second": f"{r['ours'] / 1e6:.2f}",
        "times pgx": f"{r['ours'] / r['pgx']:.2f}",
        "seconds to compile `step`": f"{seconds:.1f}",
    }


if __name__ == "__main__":
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}, {BATCH:,} games\n")
    _, peer = stepping(pgx.make("connect_four"), lambda state: state.legal_action_mask)
    print_table({game: measure(game, peer) for game in GAMES})
