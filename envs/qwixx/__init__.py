"""Qwixx: its rules, observation, positions and pictures."""
