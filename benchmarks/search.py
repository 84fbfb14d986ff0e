"""The simulator beside a batch's step: two players, one core. `make bench` runs it."""

import numpy as np

import dicegym
from paths import BATCH, GAMES, batch, medians, print_table, random_actions, rng, timed

POSITION = {"sheets": [{"rows": [[2, 3], [], [12], []]}, {}], "dice": [3, 4, 1, 6, 2, 5]}


def calls_a_second(function, calls):
    return lambda: calls / timed(lambda: [function() is None for _ in range(calls)])


def measure(game):
    simulator = dicegym.make_simulator(game)
    parts = [simulator.initial(1024, rng=rng)]
    for _ in range(20):
        actions = random_actions(simulator.observe(parts[-1])[1])
        parts.append(simulator.step(parts[-1], actions, rng=rng)[0])
    tree = simulator.concatenate(parts)
    tree = tree[~tree.terminated]
    picks = [rng.integers(len(tree), size=BATCH) for _ in range(40)]
    moves = [random_actions(simulator.observe(tree[rows])[1]) for rows in picks]

    def expand():
        for rows, actions in zip(picks, moves, strict=True):
            simulator.observe(simulator.step(tree[rows], actions, rng=rng)[0])

    one, its_move, some = tree[picks[0][:1]], moves[0][:1], tree[picks[0]]
    rates = {
        "batch": batch(game),
        "expand": lambda: BATCH * len(picks) / timed(expand),
        "step": calls_a_second(lambda: simulator.step(one, its_move, rng=rng), 2000),
        "observe": calls_a_second(lambda: simulator.observe(one), 2000),
    }
    if game == "qwixx":
        count = len(simulator.afterstates(some, 0)[2])
        many = calls_a_second(lambda: simulator.observe(simulator.afterstates(some, 0)[2]), 20)
        rates["afterstates"] = lambda: count * many()
        rates["of one"] = calls_a_second(lambda: simulator.afterstates(one, 0), 2000)
        rates["positions"] = calls_a_second(lambda: dicegym.afterstates(POSITION), 50)
    r = medians(rates)
    singles = np.array([r[name] for name in ("step", "observe", "of one") if name in r])
    rows = {
        "select, step and observe 4,096 states, million a second": f"{r['expand'] / 1e6:.2f}",
        "its time over that of a batch's step": f"{r['batch'] / r['expand']:.2f}",
        "µs for one state: `step`, `observe`, `afterstates`": ", ".join(
            f"{time:.0f}" for time in 1e6 / singles
        ),
    }
    if game == "qwixx":
        rows["afterstates with observations, million a second"] = f"{r['afterstates'] / 1e6:.2f}"
        rows["their share of a batch's rate"] = f"{r['afterstates'] / r['batch']:.0%}"
        rows["`dicegym.afterstates`, calls a second"] = f"{r['positions']:,.0f}"
    return rows


if __name__ == "__main__":
    print_table({game: measure(game) for game in GAMES})
