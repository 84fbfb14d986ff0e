"""The paths that users take, with default arguments, each beside its peer. Two players.

Run it on an idle machine, with `make bench`. A figure is the median of interleaved rounds.
`--json` prints the rates alone, and needs nothing but the package.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np

import dicegym
from dicegym.envs import qwixx_v0, snowman_v0

GAMES = {"qwixx": qwixx_v0, "snowman": snowman_v0}
BATCH, REPEATS = 4096, 7
rng = np.random.default_rng(0)


def timed(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def random_actions(masks):
    return (rng.random(masks.shape, np.float32) + masks).argmax(-1)


def single(env_id, steps=10_000, **keywords):
    """Time the steps of one env, including resets. A first run computes the actions."""
    env, actions = gymnasium.make(env_id, **keywords), []
    _, info = env.reset(seed=0)
    for _ in range(steps):
        actions.append(random_actions(info.get("action_mask", np.ones(2))))
        *_, terminated, truncated, info = env.step(actions[-1])
        if terminated or truncated:
            _, info = env.reset()

    def play():
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()

    return lambda: steps / timed(play)


def replayed(reset, step, masks, size, steps):
    """Time the steps of many games, after a warm-up that puts them at different stages."""
    actions = []
    reset()
    for _ in range(30 + steps):
        actions.append(random_actions(masks()))
        step(actions[-1])

    def prepare():
        reset()
        for each in actions[:30]:
            step(each)

    def play():
        for each in actions[30:]:
            step(each)

    def rate():
        prepare()
        return size * steps / timed(play)

    rate.prepare, rate.play, rate.total = prepare, play, size * steps
    return rate


def vector(game):
    envs = gymnasium.make_vec(f"dicegym/{game.title()}-v0", num_envs=BATCH)
    return replayed(lambda: envs.reset(seed=0), envs.step, envs.action_masks, BATCH, 40)


def sb3(game):
    venv = dicegym.to_sb3(GAMES[game].parallel_env)
    return replayed(lambda: (venv.seed(0), venv.reset()), venv.step, venv.action_masks, 256, 300)


def batch(game, size=BATCH, **threads):
    games, last = dicegym.make_batch(game, size, **threads), {}

    def step(actions):
        last["step"] = games.step(actions)

    def reset():
        last["step"] = games.reset(seed=0)

    return replayed(reset, step, lambda: last["step"].masks, size, 100 * BATCH // size)


def two_batches(game, size):
    pair = [batch(game, size // 2) for _ in range(2)]

    def rate():
        for each in pair:
            each.prepare()
        with ThreadPoolExecutor(2) as pool:
            return 2 * pair[0].total / timed(lambda: list(pool.map(lambda b: b.play(), pair)))

    return rate


def match(game, games=4096):
    return lambda: games / timed(lambda: dicegym.match(game, ["ippo", "ppo"], games))


def first_step(code):
    def starts_a_second():
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-c", f"import gymnasium\n{code}"]
            return 1 / timed(lambda: subprocess.run(command, check=True, cwd=folder))

    return starts_a_second


def common_paths(game):
    env_id = f"dicegym/{game.title()}-v0"
    start = "env = gymnasium.make('{}'); _, info = env.reset(); env.step({})"
    return {
        "cartpole": single("CartPole-v1"),
        "single": single(env_id),
        "vector": vector(game),
        "sb3": sb3(game),
        "batch": batch(game),
        "match": match(game),
        "start": first_step(start.format(f"dicegym:{env_id}", "info['action_mask'].argmax()")),
        "cartpole start": first_step(start.format("CartPole-v1", 0)),
    }


def medians(rates):
    """Measure in interleaved rounds, so that a busy machine slows all contestants alike."""
    for rate in rates.values():  # This compiles.
        rate()
    rounds = [{name: rate() for name, rate in rates.items()} for _ in range(REPEATS)]
    return {name: statistics.median(one[name] for one in rounds) for name in rates}


def measure(game):
    cartpoles = gymnasium.make_vec("CartPole-v1", num_envs=BATCH)
    masks = np.ones((BATCH, 2))
    rates = common_paths(game)
    rates["cartpoles"] = replayed(cartpoles.reset, cartpoles.step, lambda: masks, BATCH, 40)
    for size in (2 * BATCH, 16 * BATCH):
        rates |= {size: batch(game, size, threads=2), -size: two_batches(game, size)}
    r = medians(rates)
    return {
        "`gymnasium.make`, steps a second": f"{r['single']:,.0f}",
        "times `CartPole-v1`": f"{r['single'] / r['cartpole']:.2f}",
        "`gymnasium.make_vec`, million steps a second": f"{r['vector'] / 1e6:.2f}",
        "times `CartPole-v1`'s NumPy vector env": f"{r['vector'] / r['cartpoles']:.2f}",
        "`to_sb3`, million steps a second": f"{r['sb3'] / 1e6:.2f}",
        "`make_batch`, million game steps a second": f"{r['batch'] / 1e6:.2f}",
        **{
            f"`threads=2` at {size:,} games, and its share of two batches' rate": (
                f"{r[size] / 1e6:.2f}, {r[size] / r[-size]:.0%}"
            )
            for size in (2 * BATCH, 16 * BATCH)
        },
        "`match` of `ippo` and `ppo`, games a second": f"{r['match']:,.0f}",
        "seconds to a new process's first step, and `CartPole-v1`'s": (
            f"{1 / r['start']:.2f}, {1 / r['cartpole start']:.2f}"
        ),
    }


def print_table(columns):
    print(f"| | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for row in next(iter(columns.values())):
        print(f"| {row} | {' | '.join(column.get(row, '') for column in columns.values())} |")


if __name__ == "__main__":
    if "--json" in sys.argv:
        print(json.dumps({game: medians(common_paths(game)) for game in GAMES}))
    else:
        print_table({game: measure(game) for game in GAMES})
