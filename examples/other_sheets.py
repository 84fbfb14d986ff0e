"""A test of generalisation: an agent trained on the classic sheet plays the Mixx sheets."""

import dicegym

for sheet in ("classic", "mixx-a", "mixx-b"):
    for agent in ("ppo", "heuristic"):
        # Without transfer=True, an agent refuses rules that it was not trained with.
        result = dicegym.match("qwixx", [agent], games=5000, sheet=sheet, transfer=True).agents[0]
        low, high = result.mean_score_ci
        print(f"{sheet:8} {agent:10} {result.mean_score:6.1f} [{low:.1f}, {high:.1f}]")
