"""A few rounds of PSRO in small Snowman, with OpenSpiel's alpha-Rank as the meta-solver.

Usage: python examples/psro.py [ROUNDS] [STEPS A ROUND]
"""

import sys

from open_spiel.python.egt import alpharank

import dicegym

RULES = {"distance": 2, "points_to_win": 1}


def psro(rounds=4, steps=2_000_000):
    population, weights = {"heuristic": "heuristic"}, [1.0]
    for number in range(1, rounds + 1):
        mixture = dicegym.Mixture(dict(zip(population.values(), weights, strict=True)))
        found = dicegym.exploit("snowman", mixture, steps, 10_000, seed=number, **RULES)
        print(f"Round {number}: the new agent gains {found.candidates['trained']:.3f}")
        population[f"round {number}"] = found.trained
        table = dicegym.payoff_table("snowman", population, 10_000, **RULES)
        # The game is symmetric, so alpha-Rank needs the first player's payoffs only.
        weights = alpharank.compute([table.payoffs[0]], alpha=5, m=20)[2].clip(0)
        print(", ".join(f"{name} {w:.0%}" for name, w in zip(population, weights, strict=True)))


if __name__ == "__main__":
    psro(*map(int, sys.argv[1:]))
