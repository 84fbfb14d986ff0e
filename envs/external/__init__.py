"""Third-party PettingZoo games. Only `envs/backends/open_envs.py` imports these modules."""
