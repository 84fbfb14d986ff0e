"""An example script to copy and change: Qwixx by self-play, with plain Stable-Baselines3.

Run it as `python -m dicegym.train.qwixx [STEPS]`.
"""

import sys

from sb3_contrib import MaskablePPO
from torch import nn

import dicegym
from dicegym.envs import qwixx_v0
from dicegym.train import SelfPlay


def main(steps: int = 500_000) -> None:
    # The `margin` reward is the change in a player's lead. It is denser than the final win, so
    # learning is faster.
    venv = dicegym.to_sb3(lambda: qwixx_v0.parallel_env(reward="margin"), 512, opponents="self")
    model = MaskablePPO(
        "MlpPolicy",
        venv,
        learning_rate=2e-3,
        n_steps=16,
        batch_size=1024,
        n_epochs=2,
        gamma=1.0,
        gae_lambda=0.8,
        policy_kwargs={"net_arch": [128, 128], "activation_fn": nn.ReLU},
        seed=1,
        verbose=1,
    )
    model.learn(steps, callback=SelfPlay(), log_interval=20)

    # Evaluate on a seed that training did not use.
    for opponent in ("genetic", "random"):
        result = dicegym.match("qwixx", [model, opponent], games=2000, seed=0)
        print(f"Won {result.agents[0].win_rate:.1%} of {result.games} games against {opponent}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
