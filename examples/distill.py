"""Distill perfect solitaire Qwixx into a network: python examples/distill.py [UPDATES]

The network plays, and the solution says what each of its options is worth. So it learns in the
positions that it really meets, as in DAgger.
"""

import sys

import torch
from torch import nn

import dicegym

updates = int(sys.argv[1]) if len(sys.argv) > 1 else 3000
torch.manual_seed(0)
solution = dicegym.solve("qwixx")
batch = dicegym.make_batch("qwixx", 512, num_players=1)
step = batch.reset(seed=0)
features, actions = step.observations.shape[2], batch.num_actions
net = nn.Sequential(
    nn.Linear(features, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, actions)
)
optimizer = torch.optim.Adam(net.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, total_steps=updates)

for _ in range(updates):
    observations, masks = step.observations[:, 0], step.masks[:, 0]
    values = torch.tensor(solution.q_values(observations, masks)).float()  # NaN where illegal.
    targets = values.nan_to_num(-torch.inf).softmax(1)  # A point less is e times less likely.
    logits = net(torch.tensor(observations)).masked_fill(values.isnan(), -1e8)
    optimizer.zero_grad()
    nn.functional.cross_entropy(logits, targets).backward()
    optimizer.step()
    schedule.step()
    step = batch.step(logits.argmax(1, keepdim=True).numpy())

grade = dicegym.grade("qwixx", net, seed=1)
low, high = grade.regret_ci
print(f"Regret: {grade.regret:.2f} [{low:.2f}, {high:.2f}] of {grade.optimum:.2f} points")
