"""Neural-network agents: agent files, and SB3 models."""
