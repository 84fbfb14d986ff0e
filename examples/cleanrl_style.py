"""Masked PPO in one loop, in the style of CleanRL, on the native vector env."""

import sys

import gymnasium
import numpy as np
import torch
from torch import nn

import dicegym  # noqa: F401 (registers the envs)

game = sys.argv[1] if len(sys.argv) > 1 else "qwixx"
env_id, rules = {
    "qwixx": ("dicegym/Qwixx-v0", {}),
    "snowman": ("dicegym/Snowman-v0", {"distance": 2, "points_to_win": 1}),
}[game]
ENVS, STEPS, UPDATES, GAMMA, LAMBDA = 256, 16, 50, 0.97, 0.8
envs = gymnasium.make_vec(env_id, ENVS, opponents="random", autoreset_mode="SameStep", **rules)
torch.manual_seed(0)
size, actions = envs.single_observation_space.shape[0], int(envs.single_action_space.n)
net = nn.Sequential(nn.Linear(size, 128), nn.ReLU(), nn.Linear(128, actions + 1))
optimiser = torch.optim.Adam(net.parameters(), 5e-3)


def policy(observations, masks):
    out = net(observations)
    return out[:, 1:].masked_fill(~masks, -1e8).log_softmax(1), out[:, 0]


seen, info = envs.reset(seed=0)
for update in range(UPDATES):
    rollout, shares = [], []
    for _ in range(STEPS + 1):  # The last step only lends its value.
        x, masks = torch.tensor(seen), torch.tensor(info["action_mask"]).bool()
        with torch.no_grad():
            log_probs, values = policy(x, masks)
        chosen = log_probs.exp().multinomial(1)
        seen, rewards, terminated, truncated, info = envs.step(chosen[:, 0].numpy())
        goes_on = torch.tensor(~(terminated | truncated))
        old = log_probs.gather(1, chosen)[:, 0]
        rollout.append((x, masks, chosen, old, values, torch.tensor(rewards).float(), goes_on))
        if "final_info" in info:
            shares += list(info["final_info"]["win_share"][info["_final_info"]])
    x, masks, chosen, old, values, rewards, goes_on = map(torch.stack, zip(*rollout, strict=True))
    advantages = torch.zeros_like(values)
    for t in reversed(range(STEPS)):
        ahead = values[t + 1] + LAMBDA * advantages[t + 1]
        advantages[t] = rewards[t] + GAMMA * goes_on[t] * ahead - values[t]
    data = [d[:STEPS].flatten(0, 1) for d in (x, masks, chosen, old, advantages, values)]
    for rows in torch.cat([torch.randperm(ENVS * STEPS) for _ in range(3)]).split(1024):
        x, masks, chosen, old, advantages, values = (d[rows] for d in data)
        log_probs, predicted = policy(x, masks)
        ratio = (log_probs.gather(1, chosen)[:, 0] - old).exp()
        gain = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        loss = -torch.min(ratio * gain, ratio.clip(0.8, 1.2) * gain).mean()
        optimiser.zero_grad()
        (loss + 0.5 * (predicted - values - advantages).square().mean()).backward()
        optimiser.step()
    if update % 10 == 9:
        print(f"Update {update + 1}: won {np.mean(shares or 0):.0%} of {len(shares)} games")
