"""Train OpenSpiel's NFSP on small Snowman, and grade it exactly: openspiel_nfsp.py [SECONDS]"""

import sys
import time

import numpy as np
import pyspiel
import torch
from open_spiel.python import observation, rl_environment
from open_spiel.python.pytorch import nfsp

import dicegym.openspiel

SECONDS = float(sys.argv[1]) if len(sys.argv) > 1 else 180  # Of processor time.
SMALL, SEED, GAMMA = {"distance": 2, "points_to_win": 1}, 0, 0.95
torch.set_num_threads(1)
# NFSP picks its best response or its average policy once a game, so games must not drag on.
game = pyspiel.load_game("dicegym_snowman", {**SMALL, "max_cycles": 100})
env = rl_environment.Environment(game)
env.seed(SEED)
settings = {
    "hidden_layers_sizes": [128],
    "anticipatory_param": 0.5,
    "reservoir_buffer_capacity": 200_000,
    "replay_buffer_capacity": 50_000,
    "optimizer_str": "adam",
    "rl_learning_rate": 1e-3,
    "sl_learning_rate": 3e-3,
    "learn_every": 16,
    "update_target_network_every": 250,
    "discount_factor": GAMMA,
    "epsilon_start": 0.3,
    "epsilon_end": 0.01,
    "epsilon_decay_duration": 30_000,
    "epsilon_decay_schedule_str": "linear",
}
sizes = game.observation_tensor_size(), game.num_distinct_actions()
agents = [nfsp.NFSP(player, *sizes, seed=SEED + player, **settings) for player in range(2)]

# Beginners hardly ever win, so rewards are shaped by a player's lead, as with `shaping: 1`.
worth = observation.make_observation(game)
worth.dict["height"][:] = [0.05] * 3 + [-0.05] * 3
worth.dict["progress"][:] = 0.3, -0.3

ticks, end = 0, time.process_time() + SECONDS
while time.process_time() < end:
    step, before = env.reset(), np.zeros(2)
    while not step.last():
        step = env.step([agent.step(step).action for agent in agents])
        lead = np.zeros(2) if step.last() else step.observations["info_state"] @ worth.tensor
        step, before = step._replace(rewards=step.rewards + GAMMA * lead - before), lead
        ticks += 1
    for agent in agents:
        agent.step(step)

print(f"Trained for {ticks:,} ticks")
agent = dicegym.openspiel.to_agent(agents[0], game)
result = dicegym.match("snowman", [agent, "heuristic"], seed=2026, **SMALL).agents[0]
low, high = result.win_share_ci
print(f"Win share against heuristic: {result.win_share:.1%} [{low:.1%}, {high:.1%}]")
print(f"Exploitability: {dicegym.grade('snowman', agent, **SMALL).exploitability:.3f}")
