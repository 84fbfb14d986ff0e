"""Whatever plays: scripted bots, exact solvers, trained networks."""
