"""TD(lambda) on afterstates in three-player Qwixx, in the manner of TD-Gammon.

One network values a seat's afterstate as its share of the win. Every seat plays its best
afterstate, and the dice do all the exploring.

Usage: python examples/td_afterstates.py [PROCESSOR SECONDS]
"""

import sys
import time

import numpy as np
import torch
from torch import nn

import dicegym

PLAYERS, GAMES, STEPS, BATCH = 3, 512, 24, 1024
LAMBDA, LEARNING_RATE = 0.6, 3e-3
simulator = dicegym.make_simulator("qwixx", num_players=PLAYERS)
at = simulator.observation_layout


class Value(nn.Module):
    """Sees the four rows with the same weights, and each count as a thermometer code."""

    def __init__(self):
        super().__init__()
        self.register_buffer("steps", torch.arange(10.0))
        self.row = nn.Sequential(nn.Linear(20 * PLAYERS + 7, 64), nn.ReLU())
        self.head = nn.Sequential(nn.Linear(64 + 3 * PLAYERS + 1, 64), nn.ReLU(), nn.Linear(64, 2))

    def forward(self, x):
        counts = torch.cat([11 * x[:, at["used"]], 12 * x[:, at["crosses"]]], 1)
        codes = (counts.view(-1, 2 * PLAYERS, 4).mT[..., None] - self.steps).clamp(0, 1)
        # The dice matter only to a roller who may still cross a color.
        may_cross = x[:, at["color_phase"]] * x[:, at["active"]][:, :1]
        options = [(may_cross * x[:, at[name]]).view(-1, 4, 3) for name in ("legal", "skips")]
        rows = self.row(torch.cat([codes.flatten(2), x[:, at["closed"], None], *options], 2))
        leads = 5 * (x[:, at["scores"]][:, :1] - x[:, at["scores"]][:, 1:])
        turn = [x[:, at[name]] for name in ("penalties", "active", "color_phase", "active_marked")]
        base, slope = self.head(torch.cat([rows.mean(1), leads, *turn], 1)).unbind(1)
        return base - (1 + slope) * torch.logsumexp(-leads, 1)  # The logit of the share.


class Greedy:
    def __init__(self, value):
        self.value = value

    @torch.no_grad()
    def best(self, states, seats):
        """Return each state's best action for its seat, and that afterstate as seen, and valued."""
        parents, actions, after = simulator.afterstates(states, seats)
        rows = np.arange(len(after))
        seen = torch.from_numpy(simulator.observe(after)[0][rows, seats[parents]])
        results = after.win_shares[rows, seats[parents]]
        values = np.where(after.terminated, results, self.value(seen).sigmoid().numpy())
        table = np.full((len(states), simulator.num_actions), -1.0)
        table[parents, actions] = values
        chosen = actions == table.argmax(1)[parents]
        return actions[chosen], seen[chosen], values[chosen]

    def act(self, observations, masks):
        return self.best(simulator.from_observations(observations), np.zeros(len(masks), int))[0]


def self_play(agent, states, rng):
    """Play `STEPS` steps. Return the states then, the afterstates chosen, and their returns."""
    history = []
    for _ in range(STEPS):
        games, seats = np.nonzero(simulator.observe(states)[1].sum(2) > 1)
        actions = np.full((GAMES, PLAYERS), simulator.num_actions - 1)  # The others pass.
        actions[games, seats], seen, values = agent.best(states[games], seats)
        states, _ = simulator.step(states, actions, rng=rng)
        history.append((games, seats, seen, values, states.terminated, states.win_shares))
        pool = simulator.concatenate([states, simulator.initial(GAMES, rng=rng)])
        states = pool[np.arange(GAMES) + GAMES * states.terminated]
    returns, inputs, targets = np.full((GAMES, PLAYERS), np.nan), [], []
    for games, seats, seen, values, ended, shares in reversed(history):
        returns[ended] = shares[ended]
        later = returns[games, seats]
        known = ~np.isnan(later)
        inputs.append(seen[known])
        targets.append(torch.tensor(later[known], dtype=torch.float32))
        returns[games, seats] = np.where(known, (1 - LAMBDA) * values + LAMBDA * later, values)
    return states, torch.cat(inputs), torch.cat(targets)


def train(seconds):
    torch.manual_seed(0)
    rng, agent = np.random.default_rng(0), Greedy(Value())
    optimizer = torch.optim.Adam(agent.value.parameters(), LEARNING_RATE)
    states, start = simulator.initial(GAMES, rng=rng), time.process_time()
    while (left := 1 - (time.process_time() - start) / seconds) > 0:
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * left
        states, inputs, targets = self_play(agent, states, rng)
        for rows in torch.randperm(len(targets)).tensor_split(len(targets) // BATCH + 1):
            logits = agent.value(inputs[rows])
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(logits, targets[rows]).backward()
            optimizer.step()
    return agent


if __name__ == "__main__":
    torch.set_num_threads(1)  # At these sizes a second thread gains little.
    agent = train(float(sys.argv[1]) if len(sys.argv) > 1 else 300)
    mine = dicegym.match("qwixx", [agent, "heuristic", "heuristic"], 12_000, seed=2026).agents[0]
    low, high = mine.win_share_ci
    print(f"Win share against heuristic: {mine.win_share:.1%} [{100 * low:.1f}, {100 * high:.1f}]")
    print(f"Mean score: {mine.mean_score:.1f}")
