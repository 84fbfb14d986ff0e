"""The simulator, which steps any given states, with sampled, given or listed chance outcomes."""
