"""Measuring agents: matches, grades and ratings."""
