"""Agents and solvers for Snowman Dice."""
