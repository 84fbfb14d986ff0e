"""A run's config: reading it, upgrading it, and filling in its defaults."""
