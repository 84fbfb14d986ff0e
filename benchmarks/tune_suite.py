"""The searches that gave `standard-v1` its settings: one budget for every algorithm.

    python benchmarks/tune_standard.py [TASK/ALGORITHM ...]

It keeps its studies in runs/tune-standard-v1, and goes on where it was stopped. It prints each
winner in the form of the suite's file. With arguments such as `snowman-3p/ippo`, it runs only those
studies.
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dicegym
from dicegym.common import checks
from dicegym.common.compiled.parallel import core_count
from dicegym.experiments.suites.suite import load_suite

TRIALS, STEPS = 24, 500_000
# Each task with its number of evaluations in a trial. Computing the exploitability takes a third of
# a trial's time, so snowman-self-play is evaluated only once.
TASKS = {"snowman-self-play": 1, "qwixx-solitaire": 5, "qwixx-self-play": 5, "snowman-3p": 5}


def log_range(low, high):
    return {"low": low, "high": high, "log": True}


ON_POLICY = {
    "learning_rate": log_range(7e-4, 1.5e-2),
    "gae_lambda": {"low": 0.3, "high": 1.0},
    "ent_coef": log_range(5e-3, 0.3),
}
PPO = {**ON_POLICY, "n_steps": [4, 8, 16, 32], "n_epochs": [1, 2, 4]}
# Muon takes larger steps than Adam.
IPPO = {**PPO, "learning_rate": log_range(2e-3, 4e-2), "final_ent_share": log_range(0.05, 1.0)}
SEARCHES = {
    "ippo": IPPO,
    "mmd": {**IPPO, "kl_coef": log_range(0.01, 1.0)},
    "maskable-ppo": PPO,
    "maskable-a2c": {**ON_POLICY, "n_steps": [2, 4, 8]},
    "maskable-dqn": {
        "learning_rate": log_range(3e-4, 5e-3),
        "gradient_steps": [1, 2, 4],
        "target_update_interval": [512, 2000, 8000],  # 512 is one step of all envs.
        "exploration_fraction": {"low": 0.05, "high": 0.9},
    },
}
DISCOUNTS = {"qwixx": [1.0], "snowman": [0.98, 0.995, 1.0]}  # Only Snowman can go on for ever.
# With a discount of 0.995 or 1, no trial of this study learnt anything. In the tasks against
# `heuristic`, lower discounts do worse.
OWN_DISCOUNTS = {("snowman-self-play", "maskable-dqn"): [0.9, 0.95, 0.98]}


def tune(task, algorithm):
    config = load_suite("standard-v1")[Path(task, algorithm, "seed-0")]
    settings = {"steps": STEPS, "evaluation.times": TASKS[task], "evaluation.games": 2000}
    discounts = OWN_DISCOUNTS.get((task, algorithm), DISCOUNTS[config.game])
    search = {"gamma": discounts, **SEARCHES[algorithm]}
    result = dicegym.tune(
        config.with_settings(settings),
        Path("runs", "tune-standard-v1", task, algorithm),
        trials=TRIALS,
        search={f"hyperparameters.{key}": values for key, values in search.items()},
    )
    best = {key: result.best_settings[f"hyperparameters.{key}"] for key in search}
    listed = ", ".join(f"{key}: {float(f'{value:.3g}'):g}" for key, value in best.items())
    print(f"{algorithm} on {task}, {result.best_value:.3f}: {{{listed}}}", flush=True)


if __name__ == "__main__":
    known = [f"{task}/{algorithm}" for task in TASKS for algorithm in SEARCHES]
    names = [checks.choice("a study", name, known) for name in sys.argv[1:] or known]
    with ProcessPoolExecutor(core_count(), multiprocessing.get_context("spawn")) as pool:
        for study in [pool.submit(tune, *name.split("/")) for name in names]:
            study.result()
