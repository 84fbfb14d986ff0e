"""The variants of Qwixx, and random sheets."""
