"""A game as text, with a reward for each move, for training language models."""
