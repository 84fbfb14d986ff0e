"""The games, and the standard faces that they wear."""

__all__ = ["qwixx_v0", "snowman_v0"]
