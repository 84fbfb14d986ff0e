"""Monte Carlo rollouts on top of `heuristic`, as an ordinary agent for the small game of Snowman.

Usage: python examples/rollout_agent.py [GAMES]
"""

import sys

import numpy as np

import dicegym

RULES = {"distance": 2, "points_to_win": 1}
ROLLOUTS, MOST_TICKS, GAMES_AT_A_TIME = 96, 40, 32
REROLLS = slice(1, 32)


class Rollouts:
    """Tries each candidate move in many games that `heuristic` then plays out for both seats."""

    def __init__(self):
        self.simulator = dicegym.make_simulator("snowman", features="raw", **RULES)
        self.heuristic = dicegym.load_agent("heuristic", "snowman", **RULES)
        self.seed(0)

    def seed(self, number):
        self.rng = np.random.default_rng(number)

    def act(self, observations, masks):
        actions = self.heuristic.act(observations, masks)
        candidates = masks.copy()
        candidates[:, REROLLS] = candidates[:, 0] = False  # It leaves rerolls to the heuristic.
        candidates[np.arange(len(masks)), actions] = True
        rows = np.flatnonzero(candidates.sum(1) > 1)
        for start in range(0, len(rows), GAMES_AT_A_TIME):
            part = rows[start : start + GAMES_AT_A_TIME]
            states = self.simulator.from_observations(observations[part])  # We are in seat 0.
            games, moves = np.nonzero(candidates[part])
            values = np.full(candidates[part].shape, -np.inf)
            values[games, moves] = self.mean_results(states[games], moves)
            values[np.arange(len(part)), actions[part]] += 0.05  # A smaller gain may be noise.
            actions[part] = values.argmax(1)
        return actions

    def mean_results(self, states, moves):
        rows = np.arange(len(states) * ROLLOUTS)
        results, states = np.zeros(len(rows)), states[rows // ROLLOUTS]
        for tick in range(MOST_TICKS):
            observations, masks = self.simulator.observe(states)
            flat = (array.reshape(2 * len(states), -1) for array in (observations, masks))
            actions = self.heuristic.act(*flat).reshape(-1, 2)
            if tick == 0:
                actions[:, 0] = moves.repeat(ROLLOUTS)
            # All moves meet the same luck, which takes much noise out of their differences.
            faces = self.rng.integers(6, size=(ROLLOUTS, 2, 5))
            chance = np.concatenate([faces, self.rng.random((ROLLOUTS, 2, 2))], axis=2)
            states, rewards = self.simulator.step(states, actions, chance=chance[rows % ROLLOUTS])
            results[rows] += rewards[:, 0]
            rows, states = rows[~states.terminated], states[~states.terminated]
            if not len(rows):
                break
        return results.reshape(-1, ROLLOUTS).mean(1)


if __name__ == "__main__":
    games = int(sys.argv[1]) if len(sys.argv) > 1 else 4000
    result = dicegym.match("snowman", [Rollouts(), "heuristic"], games, seed=2026, **RULES)
    mine = result.agents[0]
    low, high = mine.win_share_ci
    print(f"Win share against heuristic: {mine.win_share:.1%} [{100 * low:.1f}, {100 * high:.1f}]")
