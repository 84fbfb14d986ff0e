"""Digests that tell whether a user's code or agent files have changed since a run."""
