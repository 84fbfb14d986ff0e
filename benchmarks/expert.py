"""The figures of `expert`, and the trials of the grade that rests on it.

Usage: python benchmarks/expert.py speed      games a second at each table, and a grade's time
       python benchmarks/expert.py trust      each agent's grade beside a long match
       python benchmarks/expert.py deeper     the network beside a search one roll deeper

`trust` trains its agents against `expert` first, and takes about twenty minutes on one core.
"""

import sys

import numpy as np

import dicegym
from paths import medians, timed

TABLES, SEED = (2, 3, 4, 5), 2026
LADDER = ("ippo", "ppo", "heuristic", "genetic", "optimal", "random")


def speed():
    def rate(players):
        return lambda: 600 / timed(lambda: dicegym.match("qwixx", ["expert"] * players, 600))

    rates = medians({players: rate(players) for players in TABLES})
    print("| players | games a second among experts | seconds to grade `ippo` on 500 games |")
    for players in TABLES:
        seconds = timed(lambda n=players: dicegym.grade("qwixx", "ippo", 500, num_players=n))
        print(f"| {players} | {rates[players]:,.0f} | {seconds:.1f} |")


def with_margin(mean, interval):
    return f"{100 * mean:.1f} ± {50 * np.ptp(interval):.1f}"


def trust(*tables):
    print("| players | agent | an even share less its grade | its win share in the match |")
    for players in map(int, tables or TABLES):
        found = dicegym.exploit("qwixx", "expert", 1_000_000, 10, num_players=players)
        for name, agent in [
            ("trained against it", found.trained),
            *zip(LADDER, LADDER, strict=True),
        ]:
            grade = dicegym.grade("qwixx", agent, 2000, SEED, num_players=players)
            seated = [agent, *["expert"] * (players - 1)]
            match = dicegym.match("qwixx", seated, 20_000, SEED + 1).agents[0]
            foretold = with_margin(1 / players - grade.share_lost, grade.share_lost_ci)
            won = with_margin(match.win_share, match.win_share_ci)
            print(f"| {players} | {name} | {foretold} | {won} |", flush=True)


def deeper(positions=200, rolls=1500):
    """Compare the network's action values in the color phase with a search one turn deeper.

    Every action is played on with the same rolls. The figures are how far the values move, and
    what choosing by the deeper values gains.
    """
    print("| players | root mean square difference | win share that it gains in a decision |")
    rng = np.random.default_rng(SEED)
    for players in TABLES:
        simulator = dicegym.make_simulator("qwixx", num_players=players)
        expert = dicegym.load_agent("expert", "qwixx", num_players=players, seed=SEED)
        at, seen, states = simulator.observation_layout, [], simulator.initial(100, rng=rng)
        while not states.terminated.all():
            observations, masks = (x.reshape(100 * players, -1) for x in simulator.observe(states))
            seen.append(
                observations[(masks.sum(1) > 1) & observations[:, at["color_phase"]].any(1)]
            )
            actions = expert.act(observations, masks).reshape(100, players)
            states, _ = simulator.step(states, actions, rng=rng)
        errors, gains = [], []
        for observation in rng.choice(np.concatenate(seen), positions, replace=False):
            state = simulator.from_observations(observation[None])
            _, actions, after = simulator.afterstates(state, 0)
            values = expert.action_values(*(x[:, 0] for x in simulator.observe(state)))[0, actions]
            best_two = np.argsort(-values)[:2]
            if after.terminated[best_two].any():
                continue
            dice = np.tile(rng.integers(1, 7, (rolls, 6)), (2, 1))
            rolled = simulator.roll(after[best_two.repeat(rolls)], chance=dice)
            later = np.nanmax(
                expert.action_values(*(x[:, 0] for x in simulator.observe(rolled))), 1
            )
            later = later.reshape(2, rolls)
            noise = later.var(1, ddof=1).mean() / rolls
            errors.append(((later.mean(1) - values[best_two]) ** 2).mean() - noise)
            # Choose by one half of the rolls and measure on the other, to avoid selection bias.
            first, second = (half.mean() for half in np.split(later[1] - later[0], 2))
            gains.append(((first > 0) * second + (second > 0) * first) / 2)
        margin = 1.96 * np.std(gains) / len(gains) ** 0.5
        print(f"| {players} | {np.mean(errors) ** 0.5:.4f} | {np.mean(gains):.5f} ± {margin:.5f} |")


if __name__ == "__main__":
    {"speed": speed, "trust": trust, "deeper": deeper}[sys.argv[1]](*sys.argv[2:])
