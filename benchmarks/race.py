"""The race: processor time until two-player Qwixx is played at a given strength, from self-play.

Run it on an idle machine, with `make bench`. Each run has one core, and its clock stops while it
is evaluated. It writes docs/pictures/race.png.
"""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

import dicegym
from dicegym.envs import qwixx_v0
from dicegym.train.config.loading import load

SEEDS = (201, 202, 203)
GAMES = 10_000
STRENGTHS = (0.3, 0.5, 0.535, 0.56)
FIRST_SECONDS, GROWTH = 0.5, 1.4  # Evaluations follow each other in a geometric series.
PICTURE = Path(__file__).parents[1] / "docs" / "pictures" / "race.png"


class Stopwatch(BaseCallback):
    def __init__(self, seed):
        super().__init__()
        self.seed, self.curve, self.due = seed, [], FIRST_SECONDS

    def _on_training_start(self):
        self.started = time.process_time()

    def _on_step(self):
        return True

    def _on_rollout_start(self):
        if time.process_time() - self.started >= self.due:
            self.evaluate()
            self.due *= GROWTH

    def evaluate(self):
        now = time.process_time()
        result = dicegym.match("qwixx", [self.model, "genetic"], GAMES, seed=self.seed)
        self.curve.append((now - self.started, result.agents[0].win_rate))
        self.started += time.process_time() - now

    _on_training_end = evaluate


class PlainVecEnv(VecEnv):
    """What one writes for SB3 without `to_sb3`: each agent of each PettingZoo env is a row."""

    def __init__(self, games):
        self.envs = [qwixx_v0.parallel_env(reward="margin") for _ in range(games)]
        space = self.envs[0].observation_space("player_0")["observation"]
        super().__init__(2 * games, space, self.envs[0].action_space("player_0"))

    def reset(self):
        pairs = zip(self.envs, self._seeds[::2], strict=True)
        self.seen = [o for env, seed in pairs for o in env.reset(seed=seed)[0].values()]
        return np.stack([o["observation"] for o in self.seen])

    def step_async(self, actions):
        self.actions = actions.reshape(-1, 2).tolist()

    def step_wait(self):
        self.seen, rewards, dones = [], [], []
        for env, actions in zip(self.envs, self.actions, strict=True):
            seen, paid, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
            rewards += [0.05 * reward for reward in paid.values()]
            dones += [not env.agents] * 2
            self.seen += (seen if env.agents else env.reset()[0]).values()
        observations = np.stack([o["observation"] for o in self.seen])
        return observations, np.float32(rewards), np.array(dones), [{} for _ in dones]

    def env_method(self, name, *_, **__):
        return [o[name.removesuffix("s")] for o in self.seen]  # MaskablePPO asks for action_masks.

    def get_attr(self, name, indices=None):
        return [None] * self.num_envs

    close = set_attr = env_is_wrapped = None


def stock(seed, callback):
    """Its settings are the best of seven, each tried for a million steps on a held-out seed."""
    MaskablePPO(
        "MlpPolicy",
        PlainVecEnv(128),
        LinearSchedule(3e-3, 0, 1),
        n_steps=32,
        batch_size=1024,
        n_epochs=4,
        gamma=1.0,
        gae_lambda=0.8,
        ent_coef=0.02,
        policy_kwargs={"net_arch": [128, 128], "activation_fn": torch.nn.ReLU},
        seed=seed,
    ).learn(3_000_000, callback)


def preset(name, seed, callback):
    config = load(name, [f"seed={seed}", "evaluation.games=2", "evaluation.times=1"])
    with tempfile.TemporaryDirectory() as folder:
        dicegym.train.run(config, folder, callback=callback)


CONTESTANTS = {
    "ippo": lambda *arguments: preset("qwixx", *arguments),
    "maskable-ppo": lambda *arguments: preset("qwixx-maskable-ppo", *arguments),
    "stock MaskablePPO, plain wrapper": stock,
}


def race(name, seed):
    torch.set_num_threads(1)
    CONTESTANTS[name](seed, stopwatch := Stopwatch(seed))
    return np.array(stopwatch.curve)


def seconds_to(strength, curve):
    """Return when the curve first reaches the target, interpolated between two evaluations."""
    points = np.vstack([[0, 0], curve])
    reached = np.flatnonzero(points[:, 1] >= strength)
    if not len(reached):
        return np.nan
    seconds, rates = points[reached[0] - 1 : reached[0] + 1].T
    return np.interp(strength, rates, seconds)


def draw(curves):
    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    for index, (name, runs) in enumerate(curves.items()):
        for run, curve in enumerate(runs):
            style = {"color": f"C{index}", "marker": "os^"[index], "markersize": 3, "linewidth": 1}
            axes.plot(curve[:, 0], 100 * curve[:, 1], label=None if run else name, **style)
    axes.axhline(53.5, color="gray", linestyle=":", linewidth=1, label="53.5%")
    axes.set(xscale="log", xlabel="processor seconds", ylabel="outright wins against genetic (%)")
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20, 50, 100], [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize="small")
    figure.savefig(PICTURE, dpi=120)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as warm_up:  # Compile before any clock runs.
        dicegym.train.run(load("qwixx", ["steps=1", "evaluation.games=2"]), warm_up)
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        runs = {name: [pool.submit(race, name, seed) for seed in SEEDS] for name in CONTESTANTS}
        curves = {name: [run.result() for run in each] for name, each in runs.items()}
    print(f"| seconds until | {' | '.join(f'{s:.1%}' for s in STRENGTHS)} | in the end |")
    print("|---" * (len(STRENGTHS) + 2) + "|")
    for name, each in curves.items():
        times = ([seconds_to(strength, curve) for curve in each] for strength in STRENGTHS)
        cells = [", ".join("never" if np.isnan(t) else f"{t:.1f}" for t in row) for row in times]
        seconds, rate = np.mean([curve[-1] for curve in each], axis=0)
        print(f"| {name} | {' | '.join(cells)} | {rate:.1%} after {seconds:.0f} s |")
    draw(curves)
