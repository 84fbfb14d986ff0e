"""Recorded games: their files, interactive play, and datasets for offline RL."""
