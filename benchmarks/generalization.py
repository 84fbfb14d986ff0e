"""Does an agent learn the game, or its sheets? Solitaire Qwixx on few sheets, tested on others.

    python benchmarks/generalization.py

It keeps its runs in runs/generalization, goes on where it was stopped, and writes
docs/pictures/generalization.png.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import dicegym
from dicegym.common.compiled.parallel import core_count

SEEDS = (1, 2, 3)
NUM_ENVS, STEPS, GAMES = 1024, 3_000_000, 3000
HELD_OUT = [{"sheet": dicegym.random_sheet(10**6 + i)} for i in range(6)]
ARMS = {  # How many sheets it trains on, and whether it sees them.
    "1": (1, True),
    "8": (8, True),
    "64": (64, True),
    "unlimited": (None, True),
    "1,024, without observe_rules": (1024, False),
}
PICTURE = Path(__file__).parents[1] / "docs" / "pictures" / "generalization.png"


def training_sheets(seed, count):
    """Give each seed its own training sheets, so that the intervals cover the choice of sheets."""
    return [{"sheet": dicegym.random_sheet(10_000 * seed + i)} for i in range(count)]


def train(arm, seed):
    """The agent's shares of the optimum: on the held-out sheets, and on its seed's first sheet."""
    count, observed = ARMS[arm]
    tests = {"held-out": HELD_OUT, "first": training_sheets(seed, 1)}
    extra = {name: {"rule_variations": sheets, "regret": True} for name, sheets in tests.items()}
    config = {
        "game": "qwixx",
        "algorithm": "ippo",
        "rules": {"num_players": 1, "observe_rules": observed},
        # The settings of the preset `qwixx-solo`.
        "hyperparameters": {"gae_lambda": 0.5, "ent_coef": 0.07, "n_steps": 32, "n_epochs": 1},
        "num_envs": NUM_ENVS,
        "steps": STEPS,
        "seed": seed,
        "evaluation": {"games": GAMES, "times": 1, "regret": False, "extra": extra},
    }
    if count:
        config["rule_variations"] = training_sheets(seed, count)
    else:
        config["rules"]["variant"] = "shuffled"
    folder = Path("runs", "generalization", f"{count or arm}-sheets", f"seed-{seed}")
    results = dicegym.train.run(config, folder, resume=True)["evaluation"]["extra"]
    return [100 * results[name]["share_of_optimum"] for name in tests]


def summary(shares):
    """The mean over the seeds, and half of Student's 95% interval."""
    return shares.mean(), stats.t.ppf(0.975, len(shares) - 1) * stats.sem(shares)


def draw(shares):
    figure, axes = plt.subplots(figsize=(6.5, 3.8), layout="constrained")
    for test, label in enumerate(("6 held-out sheets", "the first training sheet")):
        # With unlimited sheets, no sheet is met twice, so none counts as a training sheet.
        places = [x for x, (count, _) in enumerate(ARMS.values()) if count or not test]
        rows = np.array([each[:, test] for each in shares.values()])[places]
        x, style = (
            np.array(places) + 0.16 * test - 0.08,
            {"color": f"C{test}", "marker": "os"[test]},
        )
        means, halves = zip(*map(summary, rows), strict=True)
        axes.errorbar(x, means, halves, linestyle="", capsize=3, label=label, **style)
    axes.axvline(len(ARMS) - 1.5, color="gray", linewidth=0.8)
    axes.set_xticks(range(len(ARMS)), [arm.replace("without ", "without\n") for arm in ARMS])
    axes.set(xlabel="sheets in training", ylabel="share of the exact optimum (%)")
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(PICTURE, dpi=120)


if __name__ == "__main__":
    for rules in HELD_OUT + [training_sheets(seed, 1)[0] for seed in SEEDS]:
        dicegym.solve("qwixx", progress=True, **rules)  # Once, and not in every process.
    with ProcessPoolExecutor(
        mp_context=multiprocessing.get_context("spawn"), max_workers=core_count()
    ) as pool:
        runs = {arm: [pool.submit(train, arm, seed) for seed in SEEDS] for arm in ARMS}
        shares = {arm: np.array([run.result() for run in each]) for arm, each in runs.items()}
    print("| sheets in training | held-out sheets | the first training sheet |\n|---|---|---|")
    for arm, each in shares.items():
        cells = ["{:.1f}% ± {:.1f}".format(*summary(column)) for column in each.T]
        print(f"| {arm} | {cells[0]} | {cells[1] if ARMS[arm][0] else ''} |")
    draw(shares)
