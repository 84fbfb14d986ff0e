"""Finished runs as tables and plots. Nothing here needs torch."""
