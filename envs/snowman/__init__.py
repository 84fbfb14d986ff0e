"""Snowman Dice: its rules, observation, positions and pictures."""
