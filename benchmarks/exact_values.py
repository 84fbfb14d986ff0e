"""Rows per second of `state_values` and `q_values`, in processor time on one core.

    python benchmarks/exact_values.py [NAME ...]

The rows are all seats' observations from games of `heuristic`, shuffled, with full features. Each
call gets rows of its own. The figures are medians of five rounds.
"""

import statistics
import sys
import time

import numpy as np

import dicegym

GAMES = {
    "qwixx": ("qwixx", {"num_players": 1}),
    "qwixx-observe-rules": ("qwixx", {"num_players": 1, "observe_rules": True}),
    "small-snowman": ("snowman", {"distance": 2, "points_to_win": 1}),
    "snowman": ("snowman", {}),
}
ROWS, ROUNDS, BATCH_SIZES = 32_768, 5, (512, 16_384)


def seen_in_play(game, rules):
    batch = dicegym.make_batch(game, 2048, **rules)
    agent, step, seen = dicegym.load_agent("heuristic", game, **rules), batch.reset(seed=0), []
    for _ in range(200):
        seen.append([np.concatenate(each) for each in (step.observations, step.masks)])
        step = batch.step(agent.act(*seen[-1]).reshape(batch.num_games, -1))
    observations, masks = map(np.concatenate, zip(*seen, strict=True))
    rows = np.random.default_rng(0).choice(len(masks), (ROUNDS, ROWS), replace=False)
    return observations[rows], masks[rows]


def rate(function, size, *arrays):
    function(*(array[0] for array in arrays))  # The first call compiles.
    seconds = []
    for rows in zip(*arrays, strict=True):
        start = time.process_time()
        for first in range(0, ROWS, size):
            function(*(array[first : first + size] for array in rows))
        seconds.append(time.process_time() - start)
    return f"{float(f'{ROWS / statistics.median(seconds):.2g}'):,.0f}"


if __name__ == "__main__":
    print("| game | rows in a call | `state_values` | `q_values` |")
    print("|---|---|---|---|")
    for name in sys.argv[1:] or GAMES:
        game, rules = GAMES[name]
        solution, (observations, masks) = dicegym.solve(game, **rules), seen_in_play(game, rules)
        for size in BATCH_SIZES:
            states = rate(solution.state_values, size, observations)
            actions = rate(solution.q_values, size, observations, masks)
            print(f"| `{name}` | {size:,} | {states} | {actions} |", flush=True)
