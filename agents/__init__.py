"""The agents: scripted bots, solved policies and trained networks."""
