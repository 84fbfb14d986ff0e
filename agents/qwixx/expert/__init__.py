"""The `expert` agent: a value network, and a search through one turn."""
