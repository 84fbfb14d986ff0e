"""Clone a behavior from a Minari dataset: python examples/behavior_cloning.py [GAMES]

The data are games of `optimal`, so the clone's regret is all that the cloning lost.
"""

import subprocess
import sys
import tempfile

import minari
import numpy as np
import torch
from torch import nn

import dicegym

games = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
name = f"qwixx/optimal-{games}-v0"
if name not in minari.list_local_datasets():
    with tempfile.TemporaryDirectory() as folder:
        dicegym.match("qwixx", ["optimal"], games, seed=0, record=f"{folder}/games.jsonl")
        export = ["dicegym", "export", f"{folder}/games.jsonl", "--minari", name]
        subprocess.run([sys.executable, "-m", *export], check=True)

dataset = minari.load_dataset(name)
steps = [(e.observations[:-1], e.infos["action_mask"][:-1], e.actions) for e in dataset]
observations, masks, actions = (torch.tensor(np.concatenate(c)) for c in zip(*steps, strict=True))

torch.manual_seed(0)
sizes = dataset.observation_space.shape[0], dataset.action_space.n
net = nn.Sequential(
    nn.Linear(sizes[0], 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, sizes[1])
)
minibatches = [rows for _ in range(10) for rows in torch.randperm(len(actions)).split(256)]
optimizer = torch.optim.Adam(net.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, total_steps=len(minibatches))
for rows in minibatches:
    logits = net(observations[rows]).masked_fill(masks[rows] == 0, -1e8)
    optimizer.zero_grad()
    nn.functional.cross_entropy(logits, actions[rows]).backward()
    optimizer.step()
    schedule.step()

grade = dicegym.grade("qwixx", net, seed=1)
low, high = grade.regret_ci
print(f"Regret: {grade.regret:.2f} [{low:.2f}, {high:.2f}], from {dataset.total_steps:,} steps")
