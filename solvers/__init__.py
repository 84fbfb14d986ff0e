"""Solvers that compute exact values and strategies, from which `agents` builds optimal players."""
