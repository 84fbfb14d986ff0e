"""dicegym and its peers side by side: one core each, two players, random legal actions.

Run it on an idle machine, with `make bench`. Each figure is the median of several repeats.
"""

import os

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])  # Before JAX counts its threads.

import json
import platform
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc

import jax
import numpy as np
import pgx
from pettingzoo.classic.tictactoe import tictactoe

import dicegym
from paths import BATCH, GAMES, batch, medians, print_table, random_actions, rng, timed

LARGE_BATCH = 409_600


def aec_rate(env, steps=10_000):
    """Measure moves a second in PettingZoo's loop, not counting resets or dead agents' steps."""
    noise = rng.random(steps).tolist()
    env.reset(seed=0)
    start = time.perf_counter()
    while noise:
        for _ in env.agent_iter():
            observation, _, terminated, truncated, _ = env.last()
            if terminated or truncated:
                env.step(None)
            elif noise:
                legal = observation["action_mask"].nonzero()[0]
                env.step(int(legal[int(noise.pop() * len(legal))]))
            else:
                break
        env.reset()
    return steps / (time.perf_counter() - start)


class Recorded:
    """A batch whose actions are computed in advance, so that only `step` is timed."""

    def __init__(self, game, size, steps):
        self.batch = dicegym.make_batch(game, size, copy=False)
        self.outputs = self.batch.reset(seed=0)
        for _ in range(30):  # Play until the games are at different stages.
            self.batch.step(random_actions(self.outputs.masks))
        self.start, self.actions = self.batch.snapshot(), []
        for _ in range(steps):
            self.actions.append(random_actions(self.outputs.masks))
            self.batch.step(self.actions[-1])
        self.total = size * steps

    def play(self):
        for actions in self.actions:
            self.batch.step(actions)

    def rate(self):
        self.batch.restore(self.start)
        return self.total / timed(self.play)

    def fill_rate(self):
        arrays = self.outputs[:-1]  # Final observations are written for ended games only.
        return self.total / timed(lambda: [a.fill(0) for _ in self.actions for a in arrays])


class ConnectFour:
    """Time pgx's jitted step on games in play. Restarting the ended games is not timed."""

    def __init__(self, steps=40):
        env = pgx.make("connect_four")
        self.step = jax.jit(jax.vmap(env.step))
        state = fresh = jax.vmap(env.init)(jax.random.split(jax.random.PRNGKey(0), BATCH))
        self.inputs = []
        for _ in range(30 + steps):
            actions = jax.numpy.asarray(random_actions(np.asarray(state.legal_action_mask)))
            self.inputs = [*self.inputs, (state, actions)][-steps:]
            state = self.step(state, actions)
            over = np.asarray(state.terminated)
            state = jax.tree.map(
                lambda new, old, over=over: jax.numpy.where(over, new.T, old.T).T, fresh, state
            )

    def rate(self):
        def play():
            for state, actions in self.inputs:
                jax.block_until_ready(self.step(state, actions))

        return BATCH * len(self.inputs) / timed(play)


def bytes_per_game(game, size):
    tracemalloc.start()
    batch = dicegym.make_batch(game, size, copy=False)
    batch.step(batch.reset(seed=0).masks.argmax(2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / size


def first_step_seconds(game):
    """Time a new process's first step: with an empty compile cache, and then with a full one."""
    code = f"""from dicegym.envs import {game}_v0
env = {game}_v0.env()
env.reset(seed=0)
env.step(env.last()[4]["action_mask"].argmax())"""
    with tempfile.TemporaryDirectory() as cache:
        keywords = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "check": True, "cwd": cache}
        runs = [
            timed(lambda: subprocess.run([sys.executable, "-c", code], **keywords))
            for _ in range(6)
        ]
    return runs[0], statistics.median(runs[1:])


def env_share(preset):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "dicegym", "train", preset, "--out", folder, "--json"]
        shortened = ["--set", "steps=500_000", "--set", "evaluation.times=1"]
        run = json.loads(
            subprocess.run(command + shortened, capture_output=True, check=True).stdout
        )
    return run["env_seconds"] / run["seconds"]


def measure(game, module):
    small, large = Recorded(game, BATCH, 200), Recorded(game, LARGE_BATCH, 4)
    rates = {
        "tictactoe": lambda: aec_rate(tictactoe.env()),
        "aec": lambda: aec_rate(module.env()),
        "pgx": ConnectFour().rate,
        "batch": small.rate,
        "large": large.rate,
        "fill": small.fill_rate,
        "default": batch(game),
    }
    r = medians(rates)
    cold, warm = first_step_seconds(game)
    return {
        "tictactoe_v3, AEC steps a second": f"{r['tictactoe']:,.0f}",
        "pgx connect_four, million steps a second": f"{r['pgx'] / 1e6:.2f}",
        "AEC steps a second": f"{r['aec']:,.0f}",
        "times tictactoe_v3": f"{r['aec'] / r['tictactoe']:.1f}",
        "`make_batch`, million game steps a second": f"{r['default'] / 1e6:.2f}",
        "`make_batch`, times pgx": f"{r['default'] / r['pgx']:.2f}",
        "with `copy=False`, million game steps a second": f"{r['batch'] / 1e6:.2f}",
        "with `copy=False`, times pgx": f"{r['batch'] / r['pgx']:.2f}",
        "its time over that of only filling its outputs": f"{r['fill'] / r['batch']:.1f}",
        "time a game, 409,600 over 4,096 games": f"{r['batch'] / r['large']:.2f}",
        "bytes a game, at 4,096 and 409,600 games": " and ".join(
            f"{bytes_per_game(game, size):,.0f}" for size in (BATCH, LARGE_BATCH)
        ),
        "seconds to the first step, warm": f"{warm:.2f}",
        "seconds to the first step, first compile": f"{cold:.1f}",
        "env's share of the preset's time": f"{env_share(game):.1%}",
    }


if __name__ == "__main__":
    print(f"Python {platform.python_version()}, JAX {jax.__version__}, pgx {pgx.__version__}\n")
    print_table({game: measure(game, module) for game, module in GAMES.items()})
