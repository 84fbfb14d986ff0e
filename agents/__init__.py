"""Whatever plays: scripted bots, solved policies and trained networks."""
