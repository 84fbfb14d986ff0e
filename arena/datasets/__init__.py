"""Records as datasets for offline RL."""
