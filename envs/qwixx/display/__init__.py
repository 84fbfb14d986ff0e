"""Qwixx as a picture, as text for a terminal, and in words for a language model."""
