"""General utilities that do not depend on any game."""
