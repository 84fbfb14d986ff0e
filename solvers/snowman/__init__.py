"""Two-player Snowman Dice: Shapley iteration, and best responses."""
