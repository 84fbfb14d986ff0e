"""Third-party PettingZoo games. `adapters/backends.py` is the only module that imports these."""
