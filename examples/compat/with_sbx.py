"""SBX's PPO, which is written in JAX, as a config's algorithm."""

import csv
import tempfile
import warnings
from pathlib import Path

from task import GAME, RULES

import dicegym

# SBX takes no masks, and no agent file can hold its networks.
warnings.filterwarnings("ignore", ".*(illegal|no agent file|trained further|started again)")

config = {
    "game": GAME,
    "rules": RULES,
    "algorithm": "sbx:PPO",
    "opponents": "random",
    "steps": 100_000,
    "num_envs": 64,
    "hyperparameters": {"n_steps": 32, "batch_size": 512, "n_epochs": 4, "learning_rate": 3e-3},
    "evaluation": {"opponent": "random", "times": 2},
}
with tempfile.TemporaryDirectory() as folder:
    dicegym.train.run(config, folder)
    first, *_, last = csv.DictReader(Path(folder, "metrics.csv").read_text().splitlines())
    print(f"{GAME}: SBX's win share went from {first['win_share']} to {last['win_share']}")
    assert float(last["win_share_low"]) > float(first["win_share_high"])

    # A checkpoint cannot restore JAX weights, so training further starts again and keeps a backup.
    dicegym.train.run(config | {"steps": 110_000}, folder, resume=True)
    assert [*Path(folder).glob("backup-*/metrics.csv")]
