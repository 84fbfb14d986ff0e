"""Backends, which step the envs of a user's function as one batch or one by one."""
