"""Agents and solvers for Qwixx."""
