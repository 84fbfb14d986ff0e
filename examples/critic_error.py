"""Plot how far a critic is from the true values: python examples/critic_error.py [UPDATES]

Two critics learn the points still to come in perfect solitaire Qwixx, from the same 2,000 games:
one from their returns, and one by TD(0). The solution knows what they should say.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn

import dicegym

updates = int(sys.argv[1]) if len(sys.argv) > 1 else 4000
solution, optimal = dicegym.solve("qwixx"), dicegym.load_agent("optimal", "qwixx", num_players=1)


def play(games, seed):
    """For each step: the observation, the next, the reward, the end, the return, its true mean."""
    batch = dicegym.make_batch("qwixx", games, num_players=1, autoreset=False)
    steps = [batch.reset(seed=seed)]
    while not (step := steps[-1]).terminated.all():
        steps.append(batch.step(optimal.act(step.observations[:, 0], step.masks[:, 0])[:, None]))
    seen = np.stack([step.observations[:, 0] for step in steps])
    scores = np.stack([step.scores[:, 0] for step in steps])
    ended = np.stack([step.terminated for step in steps])
    now, then = np.nonzero(~ended), np.nonzero(np.roll(~ended, 1, axis=0))
    truth = solution.state_values(seen[now]) - scores[now]  # Values include the points so far.
    rewards, returns = scores[then] - scores[now], (scores[-1] - scores)[now]
    columns = seen[now], seen[then], rewards, ended[then], returns, truth
    return [torch.tensor(column).float() for column in columns]


seen, after, rewards, ended, returns, _ = play(2000, seed=0)
held_out, *_, truth = play(200, seed=1)
for name in ("Monte Carlo", "TD(0)"):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(seen.shape[1], 128), nn.ReLU(), nn.Linear(128, 1), nn.Flatten(0))
    optimizer, errors = torch.optim.Adam(net.parameters(), 0.003), {}
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, updates)
    for update in range(1, updates + 1):
        rows = torch.randint(len(seen), (256,))
        bootstrapped = rewards[rows] + (1 - ended[rows]) * 100 * net(after[rows]).detach()
        targets = bootstrapped if name == "TD(0)" else returns[rows]
        optimizer.zero_grad()
        nn.functional.mse_loss(net(seen[rows]), targets / 100).backward()
        optimizer.step()
        schedule.step()
        if update % 100 == 0 or update == updates:
            errors[update] = (100 * net(held_out) - truth).square().mean().sqrt().item()
    plt.plot(errors.keys(), errors.values(), label=name)
    print(f"{name}: {errors[updates]:.1f} points from the true values")
plt.gca().set(xlabel="updates", ylabel="root mean square error, in points", ylim=0)
plt.legend()
plt.savefig("critic_error.png")
