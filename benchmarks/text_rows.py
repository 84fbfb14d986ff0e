"""Rows per second of a text game's `dataset` and `reward`, in processor time on one core.

    python benchmarks/text_rows.py [NAME ...]

`reward` gets rows that went through JSON, and labelled replies, of which one in ten has no move.
Each call has rows of its own. The figures are medians of five rounds. Solving is not timed.
"""

import json
import statistics
import sys
import time

import dicegym

GAMES = {
    "solitaire": {"num_players": 1},
    # This variant's prompts have more to say. With one penalty, it is solved much sooner.
    "bonus-b": {"num_players": 1, "variant": "bonus-b", "penalties_to_end": 1},
    "two-players": {"num_players": 2},
    "five-players": {"num_players": 5},
}
ROUNDS, SIZES = 5, (16, 256, 10_000)
FEWEST_ROWS = 500
"""A round repeats a small call until it has this many rows."""


def as_batch(rows):
    rows = json.loads(json.dumps(rows))
    replies = [
        f"I choose as follows.\nMove: {row['moves'][i % len(row['moves'])] if i % 10 else 'none'}"
        for i, row in enumerate(rows)
    ]
    return {"completions": replies, **{key: [row[key] for row in rows] for key in rows[0]}}


def seconds_per_row(text, size, seeds):
    start = time.process_time()
    datasets = [text.dataset(size, seed) for seed in seeds]
    making = time.process_time() - start
    batches = [as_batch(rows) for rows in datasets]
    start = time.process_time()
    for batch in batches:
        text.reward(**batch)
    return making / (size * len(seeds)), (time.process_time() - start) / (size * len(seeds))


if __name__ == "__main__":
    print("| game | rows in a call | `dataset` | `reward` |")
    print("|---|---|---|---|")
    for name in sys.argv[1:] or GAMES:
        text = dicegym.make_text_game("qwixx", **GAMES[name])
        seconds_per_row(text, 100, [0])  # The first calls solve and compile.
        for size in SIZES:
            calls = -(-FEWEST_ROWS // size)
            seeds = [range(calls * each, calls * (each + 1)) for each in range(ROUNDS)]
            rounds = [seconds_per_row(text, size, each) for each in seeds]
            rates = [1 / statistics.median(times) for times in zip(*rounds, strict=True)]
            figures = " | ".join(f"{float(f'{rate:.2g}'):,.0f}" for rate in rates)
            print(f"| `{name}` | {size:,} | {figures} |", flush=True)
