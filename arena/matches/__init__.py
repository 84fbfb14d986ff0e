"""Matches, and what is built from them: tournaments, paired comparisons and payoff tables."""
