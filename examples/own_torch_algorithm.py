"""A one-step actor-critic in torch: benchmarked, reported beside the published runs, and rated."""

import torch
from torch import nn

import dicegym


class Net(nn.Module):
    def __init__(self, features, actions):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(features, 128), nn.ReLU(), nn.Linear(128, actions + 1))

    def forward(self, observations, masks):
        out = self.body(observations)
        return out[..., 1:].masked_fill(~masks, -1e8), out[..., 0]  # Logits first, then anything.


def actor_critic(task, seed, steps, report):
    torch.manual_seed(seed)
    batch = task.make_batch(task.num_envs)  # Self-play: one network learns in every seat.
    step, taken, reported = batch.reset(), 0, 0
    net = Net(step.observations.shape[2], step.masks.shape[2])
    optimizer = torch.optim.Adam(net.parameters(), task.hyperparameters["learning_rate"])
    while taken < steps:
        logits, values = net(torch.tensor(step.observations), masks := torch.tensor(step.masks))
        policy, chooses = torch.distributions.Categorical(logits=logits), masks.sum(2) > 1
        step = batch.step((actions := policy.sample()).numpy())
        with torch.no_grad():
            _, ahead = net(torch.tensor(step.observations), torch.tensor(step.masks))
            ahead[step.terminated] = 0
        errors = torch.tensor(step.rewards * task.reward_scale).float() + ahead - values
        gain = policy.log_prob(actions) * errors.detach() + 0.003 * policy.entropy()
        optimizer.zero_grad()
        (errors.square().mean() - gain[chooses].mean()).backward()
        optimizer.step()
        taken += int(chooses.sum())  # A step is one decision.
        if taken >= steps or taken - reported >= steps / task.evaluations:
            report(net, reported := taken, td_error=errors.square().mean())  # This saves it too.


mine = {"algorithm": actor_critic, "num_envs": 128, "hyperparameters": {"learning_rate": 3e-3}}
suite = {"tasks": ["standard-v0/qwixx-self-play"], "algorithms": {"mine": mine}, "seeds": 2}
runs = dicegym.benchmark(suite, "runs/actor-critic").out
for row in dicegym.report([runs, "standard-v0"], tasks=["qwixx-self-play"]).rows:
    print("{algorithm:14} {mean:.1%} [{low:.1%}, {high:.1%}]".format_map(row))

agents = {"mine": runs / "qwixx-self-play/mine/seed-0", "ppo": "ppo", "random": "random"}
for agent in dicegym.tournament("qwixx", agents, games=2000).agents:
    print(f"{agent.name}: Elo {agent.rating:.0f}")
