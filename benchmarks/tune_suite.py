"""The searches that gave the published suites their settings: one budget for every algorithm.

    python benchmarks/tune_suite.py SUITE [TASK/ALGORITHM ...]

SUITE is `standard-v1` or `equilibrium-v0`. The script keeps its studies in runs/tune-SUITE, and
goes on where it was stopped. It prints each winner in the form of the suite's file. With arguments
such as `snowman-3p/ippo`, it runs only those studies.
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import dicegym
from dicegym.common import checks
from dicegym.common.compiled.parallel import core_count
from dicegym.experiments.suites.suite import load_suite


class Search(NamedTuple):
    trials: int
    settings: dict
    """The config keys in which a trial differs from a run of the suite."""
    hyperparameters: dict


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


def standard_searches():
    # Each task has its number of evaluations in a trial. Computing the exploitability takes a third
    # of a trial's time, so snowman-self-play is evaluated only once.
    tasks = {"snowman-self-play": 1, "qwixx-solitaire": 5, "qwixx-self-play": 5, "snowman-3p": 5}
    for task, times in tasks.items():
        settings = {"steps": 500_000, "evaluation.times": times, "evaluation.games": 2000}
        for algorithm, search in SEARCHES.items():
            discounts = OWN_DISCOUNTS.get((task, algorithm), DISCOUNTS[task.partition("-")[0]])
            yield f"{task}/{algorithm}", Search(24, settings, {"gamma": discounts, **search})


def equilibrium_searches():
    shared = {
        "gamma": [0.995, 0.999],
        "learning_rate": log_range(7e-3, 2e-2),
        "gae_lambda": {"low": 0.3, "high": 0.7},
        "vf_coef": log_range(1.0, 8.0),
        "final_ent_share": log_range(0.05, 0.3),
    }
    # ema-magnet needs less entropy than the others, since its barrier explores too.
    own = {
        "ippo": {"ent_coef": log_range(0.01, 0.08)},
        "mmd": {"ent_coef": log_range(0.01, 0.08), "kl_coef": log_range(0.01, 1.0)},
        "ema-magnet": {
            "ent_coef": log_range(0.004, 0.03),
            "kl_coef": log_range(0.05, 0.4),
            "magnet_rate": log_range(0.05, 0.3),
            "barrier_coef": log_range(0.005, 0.05),
        },
    }
    small = {"steps": 5_000_000, "evaluation.times": 1, "evaluation.games": 200}
    # A grade of the full game takes as long as a trial, so its trials are scored by a match.
    full = {
        "steps": 12_500_000,
        "evaluation.times": 1,
        "evaluation.exploitability": False,
        "evaluation.tolerance": 1e-4,  # The default, since an unused key must not be changed.
        "evaluation.opponent": "equilibrium",
        "evaluation.games": 50_000,
    }
    for task, trials, settings in (("snowman-small", 8, small), ("snowman-full", 5, full)):
        for algorithm, search in own.items():
            yield f"{task}/{algorithm}", Search(trials, settings, shared | search)


SUITES = {"standard-v1": standard_searches, "equilibrium-v0": equilibrium_searches}


def tune(suite, name, search):
    config = load_suite(suite)[Path(name, "seed-0")]
    result = dicegym.tune(
        config.with_settings(search.settings),
        Path("runs", f"tune-{suite}", name),
        trials=search.trials,
        search={f"hyperparameters.{key}": values for key, values in search.hyperparameters.items()},
    )
    best = {key: result.best_settings[f"hyperparameters.{key}"] for key in search.hyperparameters}
    listed = ", ".join(f"{key}: {float(f'{value:.3g}'):g}" for key, value in best.items())
    print(f"{name}, {result.best_value:.3f}: {{{listed}}}", flush=True)


if __name__ == "__main__":
    suite = checks.choice("the suite", sys.argv[1] if sys.argv[1:] else None, SUITES)
    searches = dict(SUITES[suite]())
    names = [checks.choice("a study", name, searches) for name in sys.argv[2:] or searches]
    with ProcessPoolExecutor(core_count(), multiprocessing.get_context("spawn")) as pool:
        for study in [pool.submit(tune, suite, name, searches[name]) for name in names]:
            study.result()
