"""Training several runs at once, in local processes or on Ray."""
