"""What 1,000 `rule_variations` and 10,000 `start_states` cost a batch, on one core.

Each such batch runs beside a plain batch. Their rounds are interleaved and timed in processor time,
so a busy machine slows both alike. Only `step` is timed. The variations hardly change the length of
a game. The start states are from all through random games, so episodes from them are about half as
long and restart twice as often. Snowman is the small game there, so that random play ends it.
"""

import statistics
import time

import numpy as np

import dicegym

GAMES, VARIATIONS, START_STATES, ROUNDS, STEPS = 4096, 1000, 10_000, 15, 40
SMALL = {"distance": 2, "points_to_win": 1}
RULES = {
    "qwixx": lambda index: {"sheet": dicegym.random_sheet(index)},
    "snowman": lambda index: {"fumble": 0.02 + index * 1e-6},
}
rng = np.random.default_rng(0)


def random_actions(masks):
    return np.where(masks, rng.random(masks.shape, np.float32), -1).argmax(2)


def rounds_of(batch):
    """Yields the steps per processor second of each round of random legal actions."""
    step = batch.reset(seed=0)
    while True:
        seconds = 0.0
        for _ in range(STEPS):
            actions = random_actions(step.masks)
            start = time.process_time()
            step = batch.step(actions)
            seconds += time.process_time() - start
        yield GAMES * STEPS / seconds


def variations(game, keywords):
    return {"rule_variations": [RULES[game](index) for index in range(VARIATIONS)]}


def start_states(game, keywords):
    """Draws evenly from all states of some random games."""
    simulator = dicegym.make_simulator(game, **keywords)
    parts = [simulator.initial(1000, rng=rng)]
    while len(parts[-1]):
        after, _ = simulator.step(
            parts[-1], random_actions(simulator.observe(parts[-1])[1]), rng=rng
        )
        parts.append(after[~(after.terminated | after.truncated)])
    states = simulator.concatenate(parts)
    return {"start_states": states[rng.choice(len(states), START_STATES, replace=False)]}


def compare(game, feature, **keywords):
    added = feature(game, keywords)
    plain = dicegym.make_batch(game, GAMES, copy=False, **keywords)
    start = time.process_time()
    varied = dicegym.make_batch(game, GAMES, copy=False, **added, **keywords)
    building = time.process_time() - start
    both = zip(range(ROUNDS + 1), rounds_of(plain), rounds_of(varied), strict=False)
    _, plains, varieds = zip(*list(both)[1:], strict=True)  # The first round compiles.
    low, middle, high = statistics.quantiles(np.divide(varieds, plains), n=4)
    rates = [f"{statistics.median(each) / 1e6:.2f}M" for each in (plains, varieds)]
    share = f"{middle:.0%} ({low:.0%} to {high:.0%})"
    cells = game, feature.__name__, str(keywords), *rates, share, f"{building:.2f}"
    print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    print("| game | with | keywords | plain, steps/s | with it | share (quartiles) | build, s |")
    print("|---|---|---|---|---|---|---|")
    for game in RULES:
        compare(game, variations, num_players=2)
        compare(game, variations, num_players=2, observe_rules=True)
    compare("qwixx", variations, num_players=1)
    compare("qwixx", start_states, num_players=2)
    compare("qwixx", start_states, num_players=1)
    compare("snowman", start_states, **SMALL)
