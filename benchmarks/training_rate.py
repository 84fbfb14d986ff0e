"""Training rates on one core: `ippo` beside stock `MaskablePPO` and the JAX example.

Run it on an idle machine, with `make bench`. All contestants learn two-player games by self-play.
A decision is a step at which a seat has several legal actions, so forced moves take time but do
not count. A rate is in processor time, and is the median of interleaved rounds. Each round is the
first seconds of a new run, without its first two updates, which hold all compiling. The time of
those updates is printed for the first round.

`--presets` measures only `ippo`, and needs nothing but the package.
"""

import os
import statistics
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import yaml
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from threadpoolctl import threadpool_limits

import dicegym
import dicegym.train
from dicegym.envs import qwixx_v0

ROUNDS, SECONDS, WARM_UP = 3, 3, 2


class Round(NamedTuple):
    rate: float
    warm_up_seconds: float
    widths: list
    parameters: int
    minibatch: int
    epochs: float
    """The rows that gradient steps use, over the rows that a rollout stores."""


class Clock:
    """Is told the number of decisions after each update, until it has measured for long enough."""

    def __init__(self):
        self.marks = [(time.process_time(), 0)]

    def mark(self, decisions):
        self.marks.append((time.process_time(), decisions))

    def is_running(self):
        return len(self.marks) <= WARM_UP or self.marks[-1][0] - self.marks[WARM_UP][0] < SECONDS

    def result(self, *network):
        seconds, decisions = np.subtract(self.marks[-1], self.marks[WARM_UP])
        return Round(decisions / seconds, self.marks[WARM_UP][0] - self.marks[0][0], *network)


class Timer(BaseCallback):
    def _on_training_start(self):
        self.clock, self.decisions = Clock(), 0

    def _on_rollout_start(self):
        if self.decisions:
            self.clock.mark(self.decisions)

    def _on_step(self):
        if isinstance(self.model, dicegym.train.IPPO):  # Its steps are decisions.
            self.decisions = self.num_timesteps
        else:
            self.decisions += np.count_nonzero(self.locals["action_masks"].sum(1) > 1)
        return self.clock.is_running()

    def result(self):
        model, policy = self.model, self.model.policy
        widths = policy.widths if isinstance(model, dicegym.train.IPPO) else policy.net_arch
        parameters = sum(weights.numel() for weights in policy.parameters())
        return self.clock.result(widths, parameters, model.batch_size, model.n_epochs)


def preset(name):
    config = yaml.safe_load((files("dicegym") / "configs" / f"{name}.yaml").read_text("utf-8"))
    config["evaluation"] = {"opponent": "random", "games": 2, "times": 1}
    with tempfile.TemporaryDirectory() as folder:
        dicegym.train.run(config, folder, callback=(timer := Timer()))
    return timer.result()


def stock_on_to_sb3():
    """Give stock `MaskablePPO` the env, the rollouts and the single epoch of the `qwixx` preset."""
    venv = dicegym.to_sb3(qwixx_v0.parallel_env, 1024, learners="all")
    network = {"net_arch": [64, 64], "activation_fn": torch.nn.ReLU}
    model = MaskablePPO(
        "MlpPolicy", venv, n_steps=32, batch_size=2048, n_epochs=1, policy_kwargs=network, seed=0
    )
    model.learn(10**9, timer := Timer())
    return timer.result()


def stock_on_a_plain_wrapper():
    import race

    race.stock(0, timer := Timer())
    return timer.result()


@cache
def jitted_example():
    import jax

    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    import jax_ppo

    ppo = jax_ppo.PPO(dicegym.make_jax("qwixx"), 20_000_000)
    return jax_ppo, ppo, jax.jit(ppo.train)


def jax_example():
    import jax

    (example, ppo, train), clock = jitted_example(), Clock()
    run = ppo.start(jax.random.key(0))
    while clock.is_running():
        run = train(run, int(run[-1]) + 1)  # This is one update.
        clock.mark(int(run[-1]))
    parameters = sum(weights.size for weights in jax.tree.leaves(run[0]))
    count, size = example.MINIBATCHES
    epochs = count * size / (example.GAMES * example.ROLLOUT * ppo.env.num_players)
    return clock.result(example.WIDTHS, parameters, size, epochs)


PRESETS = {f"`ippo`, the `{name}` preset": partial(preset, name) for name in ("qwixx", "snowman")}
OTHERS = {
    "stock `MaskablePPO` on `to_sb3`, Qwixx": stock_on_to_sb3,
    "stock `MaskablePPO` behind a plain wrapper, Qwixx": stock_on_a_plain_wrapper,
    "`examples/jax_ppo.py`, Qwixx": jax_example,
}

if __name__ == "__main__":
    os.environ["JAX_PLATFORMS"] = "cpu"
    if hasattr(os, "sched_setaffinity"):  # XLA starts a thread for each core that it may use.
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "a callback ended the run")
    contestants = PRESETS if "--presets" in sys.argv else PRESETS | OTHERS
    with threadpool_limits(1):
        rounds = [{name: run() for name, run in contestants.items()} for _ in range(ROUNDS)]
    print("| | decisions a second | widths | parameters | minibatch | epochs | seconds left out |")
    print("|---" * 7 + "|")
    for name, first in rounds[0].items():
        rate = statistics.median(each[name].rate for each in rounds)
        print(
            f"| {name} | {round(rate, -3):,.0f} | {', '.join(map(str, first.widths))} "
            f"| {first.parameters:,} | {first.minibatch:,} | {first.epochs:g} "
            f"| {first.warm_up_seconds:.1f} |"
        )
