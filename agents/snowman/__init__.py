"""Agents for Snowman Dice."""
