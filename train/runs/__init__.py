"""One training run, from its resolved config to its finished folder."""
