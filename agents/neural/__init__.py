"""Neural-network agents: agent files, SB3 models, torch modules and JAX functions."""
