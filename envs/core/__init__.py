"""What defines a game: the `Game` class, its rules and options, the step kernel and the RNG."""
