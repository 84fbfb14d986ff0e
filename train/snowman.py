"""An example script to copy and change: Snowman Dice against a bot, with plain Stable-Baselines3.

Run it as `python -m dicegym.train.snowman [STEPS]`.
"""

import sys
from functools import partial

from sb3_contrib import MaskablePPO
from torch import nn

import dicegym
from dicegym.envs import snowman_v0


def main(steps: int = 1_000_000) -> None:
    # An untrained agent wins too rarely to learn from wins, so reward it for its points.
    make_env = partial(snowman_v0.parallel_env, reward="score")
    venv = dicegym.to_sb3(make_env, num_envs=512, opponents="heuristic")
    model = MaskablePPO(
        "MlpPolicy",
        venv,
        learning_rate=2e-3,
        n_steps=32,
        batch_size=1024,
        n_epochs=2,
        gamma=0.97,
        gae_lambda=0.8,
        policy_kwargs={"net_arch": [128, 128], "activation_fn": nn.ReLU},
        seed=1,
        verbose=1,
    )
    model.learn(steps, log_interval=20)

    # Evaluate on a seed that training did not use.
    for opponent in ("heuristic", "random"):
        result = dicegym.match("snowman", [model, opponent], games=2000, seed=0)
        print(f"Won {result.agents[0].win_rate:.1%} of {result.games} games against {opponent}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
