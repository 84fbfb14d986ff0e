"""What 1,000 `rule_variations` cost: a batch with them beside a plain one, on one core.

The rounds of the two are interleaved and timed in processor time, so a busy machine slows both
alike. Only `step` is timed. The variations change what the rules record holds, but hardly the
length of a game, so both batches have the same work to do.
"""

import statistics
import time

import numpy as np

import dicegym

GAMES, VARIATIONS, ROUNDS, STEPS = 4096, 1000, 15, 40
RULES = {
    "qwixx": lambda index: {"sheet": dicegym.random_sheet(index)},
    "snowman": lambda index: {"fumble": 0.02 + index * 1e-6},
}
rng = np.random.default_rng(0)


def rounds_of(batch):
    """Yields the steps per processor second of each round of random legal actions."""
    step = batch.reset(seed=0)
    while True:
        seconds = 0.0
        for _ in range(STEPS):
            actions = np.where(step.masks, rng.random(step.masks.shape, np.float32), -1).argmax(2)
            start = time.process_time()
            step = batch.step(actions)
            seconds += time.process_time() - start
        yield GAMES * STEPS / seconds


def compare(game, **keywords):
    variations = [RULES[game](index) for index in range(VARIATIONS)]
    plain = dicegym.make_batch(game, GAMES, copy=False, **keywords)
    start = time.process_time()
    varied = dicegym.make_batch(game, GAMES, copy=False, rule_variations=variations, **keywords)
    building = time.process_time() - start
    both = zip(range(ROUNDS + 1), rounds_of(plain), rounds_of(varied), strict=False)
    _, plains, varieds = zip(*list(both)[1:], strict=True)  # The first round compiles.
    low, middle, high = statistics.quantiles(np.divide(varieds, plains), n=4)
    rates = [f"{statistics.median(each) / 1e6:.2f}M" for each in (plains, varieds)]
    share = f"{middle:.0%} ({low:.0%} to {high:.0%})"
    print(f"| {game} | {keywords} | {' | '.join(rates)} | {share} | {building:.2f} |")


if __name__ == "__main__":
    print("| game | keywords | plain, steps/s | varied | share (quartiles) | seconds to build |")
    print("|---|---|---|---|---|---|")
    for game in RULES:
        compare(game, num_players=2)
        compare(game, num_players=2, observe_rules=True)
    compare("qwixx", num_players=1)
