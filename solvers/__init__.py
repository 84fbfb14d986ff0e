"""Solvers that compute exact values and strategies. The `agents` layer turns those into players."""
